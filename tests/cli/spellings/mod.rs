//! Loops of known health, each written in one of many ways. `VLAPROF_TEST_SPELLINGS` sets the number of files.

mod loops;
mod user;
mod vocabulary;
mod writers;

use std::path::Path;

use clap::Parser;
use vlaprof::Verdict;
use vlaprof::internals::{Depth, Silent, TableOptions, review, stream};

use self::loops::{FAULTS, Health, Loop};
use self::writers::Knowledge;
use crate::support::Scratch;

const FILES: u64 = 2400;
const MOST_ROUNDS_OF_ADVICE: usize = 3;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    table: TableOptions,
    #[arg(long)]
    accept: Vec<String>,
}

struct Answer {
    /// `None` for a refusal.
    verdict: Option<Verdict>,
    message: String,
    explanation: String,
}

fn check(path: &Path, rate_hz: f64, flags: &[(String, String)]) -> Answer {
    let word = |(name, value): &(String, String)| {
        if value.is_empty() { format!("--{name}") } else { format!("--{name}={value}") }
    };
    let words = ["check".into(), "--explain".into()].into_iter().chain(flags.iter().map(word));
    let Flags { table, accept } = match Flags::try_parse_from(words) {
        Ok(flags) => flags,
        Err(error) => panic!("{flags:?} cannot be pasted: {error}"),
    };
    let settings =
        serde_json::from_value(serde_json::json!({"target_hz": rate_hz, "accept": accept})).unwrap();
    match review(path, &table, &settings, Depth::Verdicts, &Silent) {
        Ok(review) => {
            let summary = review.analysis.summary;
            let warnings =
                summary.warnings.iter().map(|warning| format!("{} {} ", warning.message, warning.advice));
            Answer {
                verdict: Some(summary.verdict),
                message: warnings.collect(),
                explanation: review.timings.unwrap().explanation,
            }
        }
        Err(error) => Answer { verdict: None, message: format!("{error:#}"), explanation: String::new() },
    }
}

#[derive(Default)]
struct Tally {
    healthy: usize,
    healthy_unaided: usize,
    followed: usize,
    settled_by_advice: usize,
    wrong: Vec<String>,
}

/// Checks a file, then follows every piece of advice that it gets. Returns the verdict with these flags.
fn try_out(
    path: &Path,
    of: &Loop,
    known: &Knowledge,
    flags: &[(String, String)],
    round: usize,
    tally: &mut Tally,
) -> Option<Verdict> {
    let answer = check(path, of.rate_hz, flags);
    let mut complain = |what: &str| {
        tally.wrong.push(format!(
            "{}: {what}: {:?} at {} Hz, {flags:?}. {}",
            path.display(),
            of.health,
            of.rate_hz,
            answer.message
        ));
    };
    let wrong_verdict = if of.health == Health::Healthy { Verdict::Fail } else { Verdict::Pass };
    if answer.verdict == Some(wrong_verdict) {
        complain("the verdict is wrong");
    }
    if matches!(answer.verdict, Some(Verdict::Pass | Verdict::Fail)) {
        let as_flags = answer.explanation.lines().find(|line| line.contains("As flags:")).unwrap();
        let accepted = flags.iter().filter(|(name, _)| name == "accept").cloned();
        let explained: Vec<(String, String)> = user::flags_in(as_flags).into_iter().chain(accepted).collect();
        let again = check(path, of.rate_hz, &explained);
        if again.verdict != answer.verdict {
            complain(&format!(
                "--explain's flags {explained:?} give {:?} ({})",
                again.verdict, again.message
            ));
        }
    } else if round < MOST_ROUNDS_OF_ADVICE {
        for way in user::ways_to_follow(&answer.message, known) {
            let is_new = |(name, value): &(String, String)| {
                flags.iter().all(|own| {
                    own.0 != *name || (own.1 != *value && !["unit", "pattern"].contains(&name.as_str()))
                })
            };
            if way.iter().all(is_new) {
                let verdict = try_out(path, of, known, &[flags, &way].concat(), round + 1, tally);
                tally.followed += 1;
                tally.settled_by_advice +=
                    usize::from(matches!(verdict, Some(Verdict::Pass | Verdict::Fail)));
            }
        }
    }
    answer.verdict
}

#[test]
fn no_spelling_passes_a_faulty_loop_or_fails_a_healthy_one() {
    let files = std::env::var("VLAPROF_TEST_SPELLINGS").map_or(FILES, |count| count.parse().unwrap());
    let (scratch, mut tally) = (Scratch::new(), Tally::default());
    for seed in 0..files {
        let mut random = stream(seed, &["spellings"]);
        let health = if seed % 3 == 0 { Health::Healthy } else { vocabulary::pick(&FAULTS, &mut random) };
        let of = Loop::new(health, &mut random);
        let log = writers::write(&of, &mut random);
        let (path, complaints) = (scratch.path(&format!("seed-{seed}")), tally.wrong.len());
        std::fs::write(&path, &log.bytes).unwrap();
        let verdict = try_out(&path, &of, &log.known, &[], 0, &mut tally);
        tally.healthy += usize::from(health == Health::Healthy);
        tally.healthy_unaided += usize::from(health == Health::Healthy && verdict == Some(Verdict::Pass));
        if tally.wrong.len() == complaints {
            std::fs::remove_file(&path).unwrap();
        }
    }
    let Tally { healthy, healthy_unaided, followed, settled_by_advice, wrong } = tally;
    println!(
        "{healthy_unaided} of {healthy} healthy loops pass unaided. {settled_by_advice} of {followed} suggestions settle the verdict."
    );
    if !wrong.is_empty() {
        // The files that were misread stay, to be looked at.
        std::mem::forget(scratch);
        panic!("{} wrong answers:\n{}", wrong.len(), wrong.join("\n"));
    }
    assert!(5 * healthy_unaided >= 4 * healthy);
    assert!(2 * settled_by_advice > followed);
}
