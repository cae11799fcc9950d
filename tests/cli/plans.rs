//! Getting to a verdict soon: the forecast, stopping when settled, and defaults from the model.

use serde_json::{Value, json};

use crate::python::{scripted_policy, with_policy};
use crate::support::{Scratch, items, number, warning_codes};

#[test]
fn a_dry_run_gives_the_steps_and_their_time_and_makes_no_folder() {
    let source = "def infer(observation):\n    time.sleep(0.5)\n    return [0]";
    let (scratch, model) = with_policy(source);
    let plan = scratch.run(&format!("run {model} --dry-run --json --out run")).exits(0).json();
    assert!((1560.0..1600.0).contains(&number(&plan["steps"])), "{plan}");
    assert!(number(&plan["expected_s"]) >= 0.5 * number(&plan["steps"]) && !scratch.path("run").exists());
    assert_eq!(plan["shortening_flags"][0], "--until-settled");

    let told = scratch.run(&format!("run {model} --time-limit 2s --out run")).stderr;
    assert!(
        told.contains(&format!("{} calls will take", plan["steps"])) && told.contains("--until-settled"),
        "{told}"
    );
    let short =
        scratch.run(&format!("run {model} --lengths 8 --samples 2 --repeats 1 --warmup 1")).exits(0).stderr;
    assert!(short.contains("will take about") && !short.contains("To shorten"), "{short}");
}

#[test]
fn a_run_stops_early_at_a_clear_fail_and_never_at_a_pass() {
    // One in twenty of the last one's steps misses, which is just the limit.
    for (ms, verdict, samples) in [
        ("150", "fail", 3),
        ("10", "pass", 150),
        ("(150 if calls * 7 % 20 == 3 else 10)", "inconclusive", 150),
    ] {
        let (scratch, model) = scripted_policy(ms, 1);
        let flags = "--lengths 8 --samples 150 --repeats 1 --until-settled --out run --json";
        let found = scratch.run(&format!("run {model} {flags}")).exits(0).json();
        let status = if samples < 150 { "settled" } else { "complete" };
        assert_eq!([&found["verdict"], &found["status"]], [verdict, status]);
        assert_eq!(found["summary"][0]["n_samples"], samples);
        assert_eq!(scratch.run("check run --json").json()["verdict"], verdict);
        assert_eq!(scratch.run("run --resume --out run --json").json()["summary"][0]["n_samples"], 150);
    }
    Scratch::new().run("run --until-settled --paced --dry-run").refuses(&["--paced"]);
    Scratch::new().run("run --until-settled --paced").refuses(&["--paced"]);
}

#[test]
fn default_lengths_leave_out_those_that_the_model_would_cut() {
    let scratch = Scratch::new();
    let lengths = |found: Value| -> Vec<Value> {
        items(&found["summary"]).iter().map(|row| row["axis_value"].clone()).collect()
    };
    let run = |flags: &str| {
        let small = "--model @smolvla --samples 1 --repeats 1 --warmup 0 --cameras 1 --denoise-steps 1";
        scratch.run(&format!("run {small} {flags} --json")).exits(0).json()
    };
    // It has room for 48 tokens, with a line break.
    let found = run("--out run");
    assert!(!warning_codes(&found).contains(&"truncation"));
    assert_eq!(lengths(found), [16, 32]);
    assert_eq!(lengths(run("--out run --resume")), [16, 32]);
    assert_eq!(lengths(run("--lengths 16,64")), [16, 64]);
    scratch.write("two.toml", "rounds = 2\n[[scenario]]\nname = 'a'");
    scratch.run("run two.toml --model @smolvla --cameras 1 --denoise-steps 1 --samples 2 --repeats 1 --warmup 0 --out two").exits(0);
    assert_eq!(scratch.table("two/a/samples.csv").len(), 4);
}

#[test]
fn a_chunked_mode_takes_the_chunk_that_the_policy_returns() {
    let (scratch, model) = scripted_policy("300", 50);
    let small = "--lengths 8 --repeats 1 --json";
    let in_steps = scratch.run(&format!("run {model} {small} --out run")).exits(0).json();
    assert_eq!(in_steps["verdict"], "fail");
    assert_eq!(in_steps["under_async"], json!({"chunk": 50, "budget_ms": 2500, "verdict": "pass"}));
    assert_eq!(scratch.run("check run --mode async --json").exits(0).json()["budget_ms"], 2500);
    for command in
        [format!("run {small}"), format!("limit {small}"), "soak --duration 1s --lengths 8 --json".into()]
    {
        assert_eq!(scratch.run(&format!("{command} {model} --mode async")).json()["budget_ms"], 2500);
    }
    scratch.run("run --mode async").refuses(&["the policy returns a chunk of 1"]);
}
