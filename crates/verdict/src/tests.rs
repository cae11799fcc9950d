//! The rules by themselves, on calls whose verdict follows from a formula.

use super::Verdict::{Fail, Inconclusive, Pass};
use super::deadline::{self, BareFigures, Evidence, Judgement};
use super::search::{Bracket, LimitOutcome, of_tuning};
use super::watch::Watch;
use super::*;
use crate::search::TrialResult;

const CRITERIA: Criteria = Criteria {
    budget_ms: 100.0,
    interval_ms: 100.0,
    overhead_ms: 0.0,
    variants: 1,
    max_miss_rate: 0.05,
    max_latency_ms: None,
    max_consecutive_misses: None,
    max_action_age_ms: None,
    fixed_inputs: false,
    allows_slow_after_idle: false,
};

/// Each has an input of its own, and the misses are spread evenly.
fn calls(count: usize, misses: usize) -> Calls {
    let is_miss = |call: usize| (call + 1) * misses / count > call * misses / count;
    let response_ms = (0..count).map(|call| if is_miss(call) { 150.0 } else { 10.0 }).collect();
    Calls::new(response_ms, &Vec::from_iter(0..count as u32), 0)
}

fn judged(calls: &Calls, doubts: &[Doubt], criteria: Criteria) -> Judgement {
    deadline::judge(Evidence { calls, doubts, is_scheduled: false, miss_run_in_loop: None }, &criteria)
}

#[test]
fn a_pass_takes_59_calls_without_a_miss() {
    // 0.95^58 is 0.051, and 0.95^59 is 0.048.
    let too_few = judged(&calls(58, 0), &[], CRITERIA);
    assert_eq!((too_few.ruling.verdict, too_few.more_samples_needed), (Inconclusive, Some(1)));
    let enough = judged(&calls(59, 0), &[], CRITERIA);
    assert_eq!(enough.ruling.verdict, Pass);
    assert!((enough.misses.bounds().high - (1.0 - 0.05f64.powf(1.0 / 59.0))).abs() < 1e-9);
}

#[test]
fn a_fail_takes_more_misses_than_chance_explains() {
    // Of 100 calls at 5%, 9 or more miss with a chance of 6.3%, and 10 or more with 2.8%.
    let verdicts = [9, 10].map(|misses| judged(&calls(100, misses), &[], CRITERIA).ruling.verdict);
    assert_eq!(verdicts, [Inconclusive, Fail]);
}

#[test]
fn calls_that_were_never_made_are_misses() {
    let calls = Calls::new(vec![10.0; 100], &Vec::from_iter(0..100), 30);
    let Judgement { ruling, misses, .. } = judged(&calls, &[], CRITERIA);
    assert_eq!((ruling.verdict, misses.count, misses.calls), (Fail, 30, 130));
}

#[test]
fn a_doubt_withholds_a_pass_but_not_a_fail() {
    let doubts = [Doubt {
        reason: "they may be pops".into(),
        at_best: Verdict::Inconclusive,
        at_worst: Verdict::Fail,
    }];
    let withheld = judged(&calls(100, 0), &doubts, CRITERIA).ruling;
    assert_eq!((withheld.verdict, withheld.reason.as_str()), (Inconclusive, "they may be pops"));
    assert_eq!(judged(&calls(100, 50), &doubts, CRITERIA).ruling.verdict, Fail);
    let voiding = [Doubt { at_worst: Verdict::Inconclusive, ..doubts[0].clone() }];
    assert_eq!(judged(&calls(100, 50), &voiding, CRITERIA).ruling.verdict, Inconclusive);
}

#[test]
fn one_call_beyond_a_gate_fails() {
    let verdict = |criteria| judged(&calls(1000, 1), &[], criteria).ruling.verdict;
    assert_eq!(
        verdict(Criteria { max_latency_ms: Some(150.0), max_consecutive_misses: Some(1), ..CRITERIA }),
        Pass
    );
    assert_eq!(verdict(Criteria { max_latency_ms: Some(149.0), ..CRITERIA }), Fail);
    assert_eq!(verdict(Criteria { max_consecutive_misses: Some(0), ..CRITERIA }), Fail);
}

#[test]
fn missing_evidence_is_never_a_pass() {
    assert_eq!(worst([]), Inconclusive);
    assert_eq!(
        gate::judge(
            &[],
            &[],
            &[],
            &gate::GateCriteria {
                max_slowdown: 0.05,
                judges_medians: true,
                max_action_error: None,
                noise_floor: 0.1,
                is_trend: false
            }
        )
        .verdict,
        Inconclusive
    );
    let of_median = |ms| {
        deadline::judge_bare_figures(
            &BareFigures { median_low_ms: Some(ms), slowest_known_ms: None },
            &CRITERIA,
        )
        .verdict
    };
    assert_eq!([of_median(1.0), of_median(101.0)], [Inconclusive, Fail]);
}

#[test]
fn a_run_stops_early_only_at_long_odds() {
    assert!(!settling::is_clear_fail(&calls(2, 2), &CRITERIA));
    assert!(settling::is_clear_fail(&calls(3, 3), &CRITERIA));
}

#[test]
fn variants_share_the_chance_of_a_false_fail() {
    // Of 100 calls at 5%, 11 or more miss with a chance of 1.1%, and 12 or more with 0.43%. An eighth of 5% is 0.63%.
    let of_eight = Criteria { variants: 8, ..CRITERIA };
    assert_eq!(
        [11, 12].map(|misses| judged(&calls(100, misses), &[], of_eight).ruling.verdict),
        [Inconclusive, Fail]
    );
}

/// Back to back, each with an input of its own.
fn blocking_calls(count: usize, latency_ms: impl Fn(usize) -> f64) -> Calls {
    let latencies_ms: Vec<f64> = (0..count).map(latency_ms).collect();
    let mut calls = Calls::new(latencies_ms.clone(), &Vec::from_iter(0..count as u32), 0);
    calls.busy_ms = latencies_ms;
    calls
}

#[test]
fn a_call_misses_a_deadline_for_each_whole_period() {
    for (long_ms, missed) in [(101.0, 1), (199.0, 1), (200.0, 2), (1550.0, 15)] {
        let calls = blocking_calls(100, |call| if call == 50 { long_ms } else { 10.0 });
        let Misses { count, deadlines, longest_run, .. } = calls.misses(&CRITERIA);
        assert_eq!((count, deadlines, longest_run), (missed, 99 + missed, missed), "{long_ms}");
    }
}

#[test]
fn one_long_call_is_no_fail_and_hides_none() {
    let verdict = |calls: Calls| judged(&calls, &[], CRITERIA).ruling.verdict;
    assert_eq!(verdict(blocking_calls(1000, |call| if call == 500 { 60_000.0 } else { 10.0 })), Inconclusive);
    assert_eq!(verdict(blocking_calls(1000, |call| if call % 50 == 0 { 1500.0 } else { 10.0 })), Fail);
    let often_late = |call: usize| if call.is_multiple_of(5) { 150.0 } else { 10.0 };
    assert_eq!(
        verdict(blocking_calls(1000, |call| if call == 501 { 60_000.0 } else { often_late(call) })),
        Fail
    );
}

#[test]
fn a_pass_survives_six_more_stalls() {
    // One call of 10 periods among 2,991 makes 300 independent events. scipy.stats.beta.ppf(0.95, 7.4, 293.6)
    let calls = blocking_calls(2991, |call| if call == 1500 { 1000.0 } else { 10.0 });
    assert!((calls.misses(&CRITERIA).bounds().high - 0.0408149).abs() < 1e-6);
}

#[test]
fn samples_are_doubled_at_most_twice_and_for_at_most_five_minutes() {
    let end_of_run = |sample_s: f64, miss_rate: f64| {
        let (mut samples, mut watch) = (100, Watch::default());
        let so_far = |samples: usize| watch::SoFar { samples, watched_s: samples as f64 * sample_s };
        while let Some(more) = so_far(samples).to_double(&mut watch, watch::is_promising(miss_rate, 0.05)) {
            samples += more.samples.min((more.most_s / sample_s).ceil() as usize);
        }
        samples
    };
    assert_eq!([end_of_run(0.6, 0.025), end_of_run(0.6, 0.026), end_of_run(2.0, 0.0)], [400, 100, 249]);
}

fn trial(value: u32, verdict: Verdict) -> TrialResult {
    TrialResult { flags: format!("--cameras {value}"), value: Some(value), verdict, ..TrialResult::default() }
}

fn confirmation(value: u32, verdict: Verdict) -> TrialResult {
    TrialResult { is_confirmation: true, is_full_length: true, ..trial(value, verdict) }
}

#[test]
fn a_limit_rests_on_a_run_of_full_length() {
    let mut tried = vec![trial(8, Pass), trial(64, Fail), trial(36, Pass)];
    let found = |tried: &[TrialResult]| (Bracket::of(tried).confirmed, Bracket::of(tried).conclusion(64).0);
    assert_eq!(found(&tried), (None, LimitOutcome::Inconclusive));
    tried.push(confirmation(36, Inconclusive));
    assert_eq!(
        Bracket::of(&tried),
        Bracket { passing: Some(8), confirmed: None, not_passing: Some(36), failing: Some(64) }
    );
    tried.push(confirmation(8, Pass));
    assert_eq!(found(&tried), (Some(8), LimitOutcome::Found));
    assert_eq!(found(&[trial(8, Fail)]), (None, LimitOutcome::None));
    assert_eq!(
        found(&[trial(8, Pass), trial(64, Fail), confirmation(8, Inconclusive)]).1,
        LimitOutcome::Inconclusive
    );
}

#[test]
fn a_tuning_passes_only_with_every_nearer_set_up_measured() {
    let unmeasured = TrialResult { error: Some("it was in use".into()), ..trial(3, Inconclusive) };
    let verdict =
        |first: TrialResult| of_tuning(&[first, trial(2, Pass), confirmation(2, Pass)], false).verdict;
    assert_eq!([verdict(trial(3, Fail)), verdict(unmeasured)], [Pass, Inconclusive]);
    assert_eq!(of_tuning(&[trial(2, Pass)], true).verdict, Inconclusive);
    assert_eq!(
        [false, true].map(|stopped_early| of_tuning(&[trial(2, Fail)], stopped_early).verdict),
        [Fail, Inconclusive]
    );
}
