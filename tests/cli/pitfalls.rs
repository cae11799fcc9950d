//! Ways in which latency figures go wrong, each with its right answer.

use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::{Scratch, assert_near, items, number, read_json, warning_codes};

/// A sweep's rows, sample by sample; `latency` gets the step's number, its length and its repeat.
fn sweep(lengths: &[usize], latency: impl Fn(usize, usize, usize) -> f64) -> Vec<String> {
    let (mut rows, mut order) = (Vec::new(), lengths.repeat(3));
    for sample in 0..64 {
        order.shuffle(&mut vlaprof::internals::stream(sample, &[]));
        for (slot, &length) in order.iter().enumerate() {
            let repeat = order[..slot].iter().filter(|&&earlier| earlier == length).count();
            rows.push(format!("{sample},{length},{}", latency(rows.len(), length, repeat)));
        }
    }
    rows
}

fn report(header: &str, rows: Vec<String>) -> Value {
    let scratch = Scratch::new();
    scratch.write("times.csv", format!("{header}\n{}", rows.join("\n")));
    scratch.run("report times.csv --json").exits(0).json()
}

const HEADER: &str = "sample_id,L_input,e2e_ms";

#[test]
fn a_cold_start_is_shown_on_its_own() {
    let found = report(
        "phase,e2e_ms",
        (0..70).map(|row| if row == 0 { "warmup,10000" } else { "measure,70" }.into()).collect(),
    );
    assert_eq!((&found["cold_start_ms"], &found["summary"][0]["e2e_ms_max"]), (&10000.into(), &70.into()));
    assert_eq!(warning_codes(&found), ["cold_start"]);
}

#[test]
fn a_stall_on_each_new_length_is_no_slope() {
    let found = report(
        HEADER,
        sweep(&[16, 32, 64], |step, _, repeat| if step < 9 && repeat == 0 { 2050.0 } else { 50.0 }),
    );
    assert_eq!(found["slopes"][1]["per_token"], 0);
    assert!(warning_codes(&found).contains(&"new_length_stall"));
}

#[test]
fn drift_cancels_in_deltas_and_is_flagged() {
    let found = report(HEADER, sweep(&[16, 32, 64], |step, _, _| 50.0 + 10.0 * step as f64 / 576.0));
    let (row, slope) = (&found["summary"][2], &found["slopes"][1]);
    assert!(number(&row["delta_e2e_ms_ci95_low"]) <= 0.0 && number(&row["delta_e2e_ms_ci95_high"]) >= 0.0);
    assert!(number(&slope["ci95_low"]) <= 0.0 && number(&slope["ci95_high"]) >= 0.0);
    assert_eq!(warning_codes(&found), ["drift"]);
}

#[test]
fn calls_and_actions_are_rates_of_their_own() {
    let row =
        &Scratch::new().check("e2e_ms", vec!["72.9".into(); 10], "--mode sync --chunk 8")["variants"][0];
    assert_near(&row["calls_per_sec"], 13.7, 0.05);
    assert_near(&row["actions_per_sec"], 109.7, 0.05);
    assert_near(&row["effective_hz"], 8000.0 / 872.9, 1e-9);
}

#[test]
fn queue_pops_and_cached_repeats_do_not_pass() {
    let pops =
        report("e2e_ms", (1..=1000).map(|call| if call % 50 == 0 { "150" } else { "1" }.into()).collect());
    let cached = report(HEADER, sweep(&[16, 32], |_, _, repeat| if repeat == 0 { 80.0 } else { 2.0 }));
    for (found, code, real) in [(pops, "queue_pops", "150.0 ms"), (cached, "cached_repeats", "80.0 ms")] {
        let warning = items(&found["warnings"]).iter().find(|warning| warning["code"] == code).unwrap();
        assert!(warning["message"].as_str().unwrap().contains(real));
        assert_eq!((&found["verdict"], &found["max_hz"]), (&"inconclusive".into(), &Value::Null));
    }
}

#[test]
fn truncated_lengths_are_marked_and_left_out_of_the_fit() {
    let row = |(sample, length): (usize, usize)| {
        format!("{sample},{length},{},{},{}", length.min(48), length > 48, 10 + length.min(32))
    };
    let rows = (0..64).flat_map(|sample| [16, 32, 64, 128].map(|length| (sample, length))).map(row).collect();
    let found = report("sample_id,target_L_instr,L_input,truncated,e2e_ms", rows);
    let verdicts: Vec<_> = items(&found["summary"]).iter().map(|row| row["verdict"].clone()).collect();
    assert_eq!(verdicts, ["pass", "pass", "inconclusive", "inconclusive"]);
    assert_eq!((&found["slopes"][1]["per_token"], &found["slopes"][1]["n"]), (&1.into(), &128.into()));
    assert_eq!(warning_codes(&found), ["truncation"]);
}

#[test]
fn a_padded_prompt_has_no_slope() {
    let found = report(
        "sample_id,L_instr,e2e_ms,L_input",
        sweep(&[8, 16, 32], |_, _, _| 50.0).into_iter().map(|row| row + ",48").collect(),
    );
    assert_eq!(
        (found["slopes"][1].get("per_token"), warning_codes(&found)),
        (Some(&Value::Null), vec!["padding"])
    );
}

#[test]
fn the_verdict_uses_the_wall_time() {
    let found =
        Scratch::new().check("prefill_ms,decode_ms,e2e_ms", vec!["100,120,338".into(); 64], "--target-hz 4");
    assert_eq!(
        (&found["verdict"], &found["variants"][0]["unaccounted_ms_median"]),
        (&"fail".into(), &118.into())
    );
    assert_eq!(warning_codes(&found), ["unaccounted_time"]);
}

#[test]
fn thirty_steps_on_time_prove_nothing() {
    let found = Scratch::new().check("e2e_ms", vec!["50".into(); 30], "");
    assert_eq!(
        (&found["verdict"], &found["variants"][0]["more_samples_needed"]),
        (&"inconclusive".into(), &29.into())
    );
}

#[test]
fn a_burst_is_flagged_and_a_slow_input_is_not_one() {
    let burst =
        report(HEADER, sweep(&[16, 32], |step, _, _| if (100..111).contains(&step) { 150.0 } else { 50.0 }));
    let slow_input = report(HEADER, sweep(&[16, 32], |step, _, _| if step / 6 == 20 { 150.0 } else { 50.0 }));
    assert_eq!(
        (warning_codes(&burst), warning_codes(&slow_input)),
        (vec!["bursty", "outliers"], vec!["outliers"])
    );
}

#[test]
fn a_cliff_is_found_with_the_slope_before_it() {
    let found = report(
        HEADER,
        sweep(&[16, 32, 48, 64, 80], |_, length, _| {
            50.0 + length as f64 / 16.0 + if length > 64 { 17.0 } else { 0.0 }
        }),
    );
    let cliffs: Vec<_> = items(&found["cliffs"])
        .iter()
        .map(|cliff| (cliff["from_variant"].as_str().unwrap(), number(&cliff["excess_ms"])))
        .collect();
    assert_eq!(cliffs, [("L064", 17.0)]);
    assert_eq!(found["slopes_between_cliffs"][0]["per_token"], 0.0625);
}

#[test]
fn a_smooth_curve_or_a_drop_is_no_cliff() {
    let curved = sweep(&[16, 32, 64, 128, 256, 512], |_, length, _| {
        100.0 + 0.06 * length as f64 + 5e-5 * (length * length) as f64
    });
    let dropping = sweep(&[16, 64, 128], |_, length, _| if length == 128 { 90.0 } else { 100.0 });
    assert!([curved, dropping].into_iter().all(|rows| items(&report(HEADER, rows)["cliffs"]).is_empty()));
}

#[test]
fn a_stall_cannot_hide_the_ticks_that_it_swallowed() {
    // The second call takes 350 ms, so the next three start 250, 160 and 70 ms late.
    let starts = [0, 100, 450, 460, 470, 500, 600];
    let rows = starts
        .iter()
        .enumerate()
        .map(|(tick, start)| format!("{},{start},{}", 100 * tick, if tick == 1 { 350 } else { 10 }));
    let row = &Scratch::new().check("scheduled_ms,start_ms,e2e_ms", rows, "")["variants"][0];
    assert_eq!((&row["deadline_misses"], &row["longest_miss_run"]), (&3.into(), &3.into()));
}

#[test]
fn a_debug_build_and_a_busy_machine_are_warned_of_everywhere() {
    let scratch = Scratch::new();
    scratch.copy("format-1/sweep", "run");
    let mut manifest = read_json(scratch.path("run/run.json"));
    (manifest["environment"]["build_profile"], manifest["other_busy_cores"]) = ("debug".into(), 1.5.into());
    scratch.write("run/run.json", manifest.to_string());
    let ran = scratch.run("report run").exits(0);
    let markdown = scratch.read("run/reports/report.md");
    for text in [ran.stdout + &ran.stderr, markdown, scratch.read("run/reports/report.html")] {
        assert!(text.contains("debug_build") && text.contains("busy_machine"));
    }
}
