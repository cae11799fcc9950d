//! Files in the form of real ones, each with something that is easy to misread. Their true health is known.

use serde_json::Value;

use crate::support::{Ran, Scratch, assert_near, number};

/// `line` is a file and its flags. The rate is 30 Hz unless they give one.
fn check(line: &str) -> Ran {
    let rate = if line.contains("--target-hz") { "" } else { "--target-hz 30" };
    Scratch::new().run(&format!("check @cases/{line} {rate} --json"))
}

fn figures(ran: Ran) -> Value {
    ran.json()["variants"][0].take()
}

#[test]
fn a_stalling_loop_fails_however_its_clock_is_written() {
    for file in [
        "newest-first.csv",
        "sec-nanosec.csv",
        "clock-by-another-name.csv",
        "german-dates.csv",
        "two-times-on-a-line.log",
        "ros-launch.log",
    ] {
        let found = figures(check(file).exits(1));
        assert_eq!(found["n_steps"], 900, "{file}");
        // Some stamps of this file are a second too late, which opens three more gaps.
        assert_near(&found["calls_never_started"], 480.0, if file == "sec-nanosec.csv" { 3.0 } else { 0.0 });
    }
}

#[test]
fn a_faulty_loop_does_not_pass_and_the_cause_is_named() {
    for (line, code, cause) in [
        ("dragging-loop.csv", 1, "never came"),
        ("slow-loop.csv --target-hz 100", 3, "never came"),
        ("much-slower-loop.csv", 3, "--calls-only"),
        ("fast-loop-stalls.csv", 1, "never came"),
        ("one-bad-stamp.csv", 1, "never came"),
        ("whole-seconds.csv", 3, "would have lost 899 ticks"),
        ("success-words.csv", 1, "failed"),
        ("result-words.csv", 1, "failed"),
        ("many-error-codes.csv", 1, "187 of 600"),
        ("status-on-the-line.log", 1, "225"),
        ("error-list.jsonl", 1, "225"),
        ("dataset-episode.parquet --unit s", 2, "never measured"),
        ("late-start.mcap --topic /act --from-topic /cam", 3, "before the first message of /act"),
        (
            "camera-gaps.mcap --topic /action --from-topic /camera",
            1,
            "Every gap between actions is a gap of /camera",
        ),
    ] {
        let ran = check(line).exits(code);
        assert!(
            ran.stdout.contains(cause) || ran.stderr.contains(cause),
            "{line}: {}{}",
            ran.stdout,
            ran.stderr
        );
    }
    check("much-slower-loop.csv --calls-only").exits(0);
}

#[test]
fn a_healthy_loop_passes() {
    for line in ["stamped-at-the-end.log", "zero-dropped.log", "no-error.csv"] {
        assert_eq!(figures(check(line).exits(0))["deadline_misses"], 0, "{line}");
    }
    assert!(check("coarse-stamps.csv").exits(3).stderr.contains("rounded to 10.0 ms"));
    let reordered = check("recorded-out-of-order.mcap --topic /motor --from-topic /goal --target-hz 20");
    assert!(number(&figures(reordered.exits(0))["e2e_ms_max"]) < 1.0);
}

#[test]
fn the_calls_and_their_times_are_the_true_ones() {
    for (line, code, calls, misses, median_ms, tolerance_ms) in [
        ("operator-trace.json --unit us", 3, 1, 1, 48.0, 0.0),
        ("label-after-number.log --target-hz 60 --map e2e_ms=inference_ms", 1, 70, 70, 22.0, 1.0),
        ("two-lines-for-a-call.log --pattern Reply", 3, 70, 5, 26.2, 0.05),
        ("cut-and-appended.csv --target-hz 20", 0, 100, 0, 34.0, 0.5),
        ("openpi-timing.parquet --target-hz 10", 1, 70, 70, 113.9, 0.05),
        ("pytest-benchmark.json", 1, 70, 14, 11.955, 1e-6),
        ("lerobot-dt.log", 1, 70, 70, 50.0, 1.0),
        ("wall-column.csv --target-hz 10", 0, 70, 0, 62.975, 1e-6),
        ("value-and-unit.jsonl", 1, 10, 10, 80.0, 2.0),
    ] {
        let found = figures(check(line).exits(code));
        assert_eq!(found["n_steps"], calls, "{line}");
        assert_eq!(
            number(&found["deadline_misses"]) - found["calls_never_started"].as_f64().unwrap_or(0.0),
            misses as f64,
            "{line}"
        );
        assert_near(&found["e2e_ms_median"], median_ms, tolerance_ms);
    }
    let openpi = figures(check("openpi-timing.parquet --target-hz 10"));
    assert_near(&openpi["server_ms_median"], 70.0, 1.0);
    assert_near(&openpi["transport_ms_median"], 44.0, 1.0);
    assert_near(&figures(check("lerobot-dt.log"))["dt_rcam_ms_median"], 46.0, 1.0);
}

#[test]
fn a_file_without_every_calls_time_is_refused_with_the_reason() {
    for (line, words) in [
        ("two-lines-for-a-call.log", &["two timed lines", "--pattern"][..]),
        ("overruns-only.log --target-hz 200", &["only when a call overruns"]),
        ("topic-hz.txt --target-hz 50", &["running averages", "ros2 bag record"]),
        ("google-benchmark.json", &["only averages"]),
        ("lfs-pointer.parquet", &["Git LFS pointer", "git lfs pull"]),
    ] {
        check(line).refuses(words);
    }
}

#[test]
fn a_regular_stall_is_named_with_its_stage() {
    let ran = Scratch::new().run("check @cases/stall-every-second.csv --target-hz 50");
    let text = format!("{}{}", ran.stdout, ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["every 1.00 s (50 ticks)", "all in update"] {
        assert!(text.contains(words), "{words}: {text}");
    }
}
