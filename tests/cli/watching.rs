//! What a run does before it passes: it watches for a minute, goes on while a pass is near, and pauses as a robot does.

use serde_json::Value;

use crate::python::{SCRIPTED_CLOCK, scripted_policy, with_policy};
use crate::support::{Scratch, assert_near, can_run, items, number, wait_until, warning_codes};

fn run(scratch: &Scratch, flags: &str) -> Value {
    scratch.run(&format!("run {flags} --out run --json")).exits(0).json()
}

fn calls_in_phase(scratch: &Scratch, folder: &str, phase: &str) -> usize {
    scratch.table(&format!("{folder}/samples.csv")).iter().filter(|row| row["phase"] == phase).count()
}

/// Its calls take `slow_ms` after a real pause of 0.3 s, and otherwise 8 ms. The warm-up and the 192 measured calls
/// come first, and a pause among them is only a busy machine.
fn slow_after_a_pause(slow_ms: u32, chunk: usize) -> (Scratch, String) {
    with_policy(&format!(
        "{SCRIPTED_CLOCK}
last = time.monotonic()
def infer(observation):
    global calls, last
    calls += 1
    spend({slow_ms} if calls > 1 + 192 and time.monotonic() - last > 0.3 else 8)
    last = time.monotonic()
    return [[0]] * {chunk}"
    ))
}

#[test]
fn a_run_is_watched_for_a_minute_unless_its_samples_are_given() {
    let (scratch, model) = scripted_policy("50", 1);
    let found = run(&scratch, &format!("{model} --lengths 16"));
    // Three calls of 50.05 ms make a sample.
    assert_eq!(found["verdict"], "pass");
    assert!(
        (390.0..=400.0).contains(&number(&found["summary"][0]["n_samples"]))
            && number(&found["watched_s"]) >= 60.0
    );
    assert_eq!(calls_in_phase(&scratch, "run", "paced"), 12);
    assert_eq!(found["summary"][0]["n_steps"], calls_in_phase(&scratch, "run", "measure"));
    assert!(scratch.json_lines("run/variants/L016.jsonl").len() >= 390);

    let before = scratch.read("run/samples.csv");
    assert_eq!(run(&scratch, "--resume")["verdict"], "pass");
    assert_eq!(scratch.read("run/samples.csv"), before);
    let given = scratch.run(&format!("run {model} --lengths 16 --samples 64 --json")).json();
    assert_eq!(given["summary"][0]["n_samples"], 64);
}

#[test]
fn only_a_promising_run_doubles_its_samples() {
    // A minute is 64 samples. The first has one slow input, which is 1.6%; the second has two.
    for (slow_calls, samples, verdict) in
        [("(31, 32, 33)", 128, "pass"), ("(31, 32, 33, 91, 92, 93)", 64, "inconclusive")]
    {
        let (scratch, model) = scripted_policy(&format!("(510 if calls in {slow_calls} else 320)"), 1);
        let found = run(&scratch, &format!("{model} --lengths 16 --warmup 0 --target-hz 2"));
        assert_eq!(
            (&found["summary"][0]["n_samples"], &found["verdict"]),
            (&samples.into(), &verdict.into())
        );
    }
}

#[test]
fn a_datasets_frames_are_measured_again_and_do_not_count_as_new_inputs() {
    if !can_run("ffmpeg", &["-version"]) {
        return;
    }
    let (scratch, model) = scripted_policy("150", 1);
    let row = &run(&scratch, &format!("{model} --lengths 16 --dataset @lerobot-dataset"))["summary"][0];
    assert!(row["n_samples"] == 64 && number(&row["n_steps"]) > 390.0, "{row}");
}

#[test]
fn a_run_that_is_cut_short_passes_only_with_its_paced_calls_and_can_be_resumed() {
    let (scratch, model) =
        scripted_policy("50 + (time.sleep(3600) if calls == 400 and os.path.exists('stop') else 0)", 1);
    scratch.write("stop", "");
    let mut child = scratch.command(&format!("run {model} --lengths 16 --out run")).spawn().unwrap();
    wait_until(|| scratch.read_so_far("run/samples.csv").lines().count() == 400);
    child.kill().and_then(|()| child.wait()).unwrap();
    std::fs::remove_file(scratch.path("stop")).unwrap();
    scratch.write("run/run.json", scratch.read("run/run.json").replace("\"running\"", "\"interrupted\""));
    assert!(scratch.run("check run").exits(3).stdout.contains("calls after a pause"));
    let found = run(&scratch, "--resume");
    assert!(
        found["status"] == "complete" && (60.0..61.0).contains(&number(&found["watched_s"])),
        "{}",
        found["watched_s"]
    );
}

#[test]
fn a_time_limit_leaves_room_for_the_paced_calls() {
    let (scratch, model) =
        with_policy(&format!("{SCRIPTED_CLOCK}def infer(_):\n    time.sleep(0.002)\n    return [0]"));
    // With so many misses allowed, the few samples of a slow machine are enough.
    let found =
        run(&scratch, &format!("{model} --lengths 16 --target-hz 5 --time-limit 8s --max-miss-rate 90%"));
    assert_eq!([&found["verdict"], &found["status"]], ["pass", "time_limit"]);
}

#[test]
fn the_forecast_includes_the_minute_and_the_paced_calls() {
    let (scratch, model) = with_policy("def infer(observation):\n    return [0]");
    let plan =
        scratch.run(&format!("run {model} --lengths 16 --target-hz 1 --dry-run --json")).exits(0).json();
    assert_near(&plan["expected_s"], 60.0 + 12.0, 3.0);
    assert_near(&plan["longest_s"], 240.0 + 12.0, 6.0);
}

#[test]
fn scenarios_are_watched_for_a_minute_in_turns() {
    let (scratch, model) = scripted_policy("50", 1);
    scratch.write("two.toml", "[scenario.a]\n[scenario.b]\nthreads = 1");
    let found = run(&scratch, &format!("two.toml {model} --lengths 16"));
    for compared in items(&found["runs"]) {
        assert!(
            compared["verdict"] == "pass" && (60.0..62.0).contains(&number(&compared["watched_s"])),
            "{compared}"
        );
    }
    assert_eq!(found["runs"][1]["against"]["rounds"], 8);
}

#[test]
fn a_policy_that_is_slow_after_a_pause_does_not_pass() {
    let (scratch, model) = slow_after_a_pause(600, 1);
    let found = run(&scratch, &format!("{model} --lengths 16 --samples 64 --warmup 1 --target-hz 2"));
    assert!(
        found["verdict"] == "inconclusive"
            && found["max_hz"].is_null()
            && warning_codes(&found).contains(&"slow_after_idle")
    );
    assert_eq!(found["summary"][0]["e2e_ms_pooled_p99"], 8);
    assert!(scratch.run("check run").exits(3).stdout.contains("--paced"));
    scratch.run("check run --accept slow_after_idle").exits(0);
    scratch.write("copy.csv", scratch.read("run/samples.csv"));
    scratch.run("check copy.csv --target-hz 2").exits(3);
}

#[test]
fn the_highest_rate_allows_for_a_pause_that_the_target_can_afford() {
    let (scratch, model) = slow_after_a_pause(200, 1);
    let found = run(&scratch, &format!("{model} --lengths 16 --samples 64 --warmup 1 --target-hz 2"));
    assert_eq!((&found["verdict"], &found["slowdown_after_idle_ms"]), (&"pass".into(), &192.into()));
    assert_near(&found["max_hz"], 5.0, 0.02);
    assert!(scratch.run("check run --target-hz 0.5").exits(0).stdout.contains("as long a pause"));
}

#[test]
fn advice_to_use_a_queue_rests_on_the_pause_between_two_chunks() {
    let (scratch, model) = slow_after_a_pause(600, 200);
    let found = run(&scratch, &format!("{model} --lengths 16 --samples 64 --warmup 1 --target-hz 200"));
    assert_eq!([&found["verdict"], &found["under_async"]["verdict"]], ["fail", "inconclusive"]);
}

#[test]
fn a_run_does_not_pass_where_a_paced_one_would_fail() {
    for (ms, words) in [
        // Each slow call makes the next 17 late.
        ("(190 if calls % 100 == 50 else 95)", "fixed schedule"),
        // If these come every 5 s whatever the rate, they take a fifth of the robot's time.
        ("(1000 if calls in (1500, 4100) else 2)", "as often in time"),
        // A timer's stall of 150 ms in every second costs the robot a tenth of its deadlines.
        ("(150 if calls % 425 == 0 else 2)", "as often in time"),
        ("(400 if calls % 520 == 0 else 5)", "as often in time"),
    ] {
        let (scratch, model) = scripted_policy(ms, 1);
        let flags = "--lengths 16 --samples 1500 --accept queue_pops";
        let row = &run(&scratch, &format!("{model} {flags}"))["summary"][0];
        let reason = row["verdict_reason"].as_str().unwrap();
        assert!(
            row["verdict"] == "inconclusive" && reason.contains(words) && reason.contains("--paced"),
            "{reason}"
        );
    }
}

#[test]
fn a_slow_start_is_inconclusive_and_names_a_warm_up_that_passes() {
    let (scratch, model) = scripted_policy("(150 if calls <= 36 else 10)", 1);
    let flags = format!("{model} --lengths 16 --samples 64");
    let ran = scratch.run(&format!("run {flags}"));
    assert!(ran.stdout.contains("INCONCLUSIVE") && !ran.stdout.contains("retraining"), "{}", ran.stdout);
    assert!(ran.stderr.contains("[short_warmup]") && ran.stderr.contains("--warmup 45"), "{}", ran.stderr);
    assert_eq!(run(&scratch, &format!("{flags} --warmup 45"))["verdict"], "pass");
    for other in ["--warmup 0", "--repeats 2"] {
        assert!(
            scratch
                .run(&format!("run {flags} {other} --out other{other:.4}"))
                .stderr
                .contains("[short_warmup]")
        );
    }
    let searched = scratch.run(&format!("limit {model} --lengths 16,64 --samples 64")).exits(3);
    assert!(searched.stdout.contains("--warmup"), "{}", searched.stdout);
    let (scratch, model) = scripted_policy("(150 if calls <= 36 or calls == 150 else 10)", 1);
    assert_eq!(run(&scratch, &format!("{model} --lengths 16 --samples 64"))["verdict"], "inconclusive");

    let (scratch, model) = scripted_policy("(150 if calls <= 4 or calls in (100, 101) else 10)", 1);
    let mostly_later = scratch.run(&format!("run {model} --lengths 16 --samples 64"));
    assert!(!mostly_later.stderr.contains("[short_warmup]"), "{}", mostly_later.stderr);

    for still_a_fail in
        ["(150 if 3 < calls <= 36 else 10)", "(150 if calls <= 36 or calls % 9 == 0 else 10)", "150"]
    {
        let (scratch, model) = scripted_policy(still_a_fail, 1);
        assert_eq!(
            run(&scratch, &format!("{model} --lengths 16 --samples 64"))["verdict"],
            "fail",
            "{still_a_fail}"
        );
    }
}
