//! Verdicts in LeRobot's own terms, on runs with made-up times.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_near, items, read_json, warning_codes};

/// 128 calls of a policy that predicts 50 actions, at 30 Hz.
fn lerobot_run(latency_ms: u32, played_actions: u32, types: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let row = |call: u32| format!("L016,{call},0,measure,ok,{latency_ms}.{},50", call * 37 % 10);
    let header = "variant_id,sample_id,repeat,phase,status,e2e_ms,action_rows";
    let settings = json!({"target_hz": 30, "lengths": [16], "samples": 128, "repeats": 1});
    scratch.forge_run("sweep", "run", settings, header, &(0..128).map(row).collect::<Vec<_>>());
    let supported: Vec<Value> =
        types.iter().map(|name| json!({"inference_type": name, "flags": []})).collect();
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest["policy"]["lerobot"] =
        json!({"played_actions": played_actions, "runs_in_lerobot": true, "supported": supported});
    scratch.write("run/run.json", manifest.to_string());
    scratch
}

fn column<'a>(checked: &'a Value, key: &str) -> Vec<&'a Value> {
    items(&checked["under_lerobot"]).iter().map(|row| &row[key]).collect()
}

#[test]
fn the_budget_is_of_the_actions_that_lerobot_plays() {
    let scratch = lerobot_run(300, 10, &["sync", "rtc", "remote"]);
    let checked = scratch.run("check run --mode lerobot --json").exits(1).json();
    assert_near(&checked["budget_ms"], 4000.0 / 30.0, 1e-9);
    assert_eq!(column(&checked, "verdict"), ["fail", "inconclusive", "fail"]);
    assert_eq!(column(&checked, "budget_ms")[1], 800);
    assert!(column(&checked, "note")[2].as_str().unwrap().contains("n_action_steps=50"));

    scratch.run("check run --mode lerobot --chunk 50").exits(3);
    scratch.run("check run --mode lerobot --chunk 50 --accept chunk_mismatch").exits(0);
    let guided = scratch.run("check run --mode rtc --horizon 25 --json").exits(3).json();
    assert!(warning_codes(&guided).contains(&"untimed_guidance"));
}

#[test]
fn act_is_advised_only_what_lerobot_can_run() {
    let scratch = lerobot_run(300, 50, &["sync", "remote"]);
    let page = scratch.run("check run").exits(1).stdout;
    assert!(page.contains("--fps=30 --inference.type=remote --inference.refill_seconds=0.5"), "{page}");
    assert!(!page.contains("async") && !page.contains("rtc"), "{page}");
    assert_eq!(column(&scratch.run("check run --json").json(), "verdict"), ["fail", "pass"]);
    // 50 actions last 5 s at 10 Hz, and the call before them up to 2.4 s.
    assert!(scratch.run("check run --target-hz 10").stdout.contains("--inference.max_observation_age_s=8"));
}

#[test]
fn a_chunk_of_one_leaves_remote_inference_no_time() {
    let checked = lerobot_run(5, 1, &["sync", "remote"]).run("check run --json").exits(0).json();
    assert_eq!(column(&checked, "verdict"), ["pass", "fail"]);
}

#[test]
fn the_engines_times_give_no_verdict_for_lerobot() {
    let scratch = Scratch::new();
    scratch.copy("pi0", "policy");
    let mut config = read_json(scratch.path("policy/config.json"));
    config["n_action_steps"] = 3.into();
    scratch.write("policy/config.json", config.to_string());
    let flags = "--lengths 8 --samples 1 --repeats 1 --warmup 0 --mode lerobot --out run --json";
    let summary = scratch.run(&format!("run --model policy {flags}")).exits(0).json();
    assert_eq!(summary["control_loop"]["chunk"], 3);
    assert_eq!(column(&summary, "verdict"), ["inconclusive"; 3]);
}

#[test]
fn lerobots_server_needs_its_own_address_and_a_deployment() {
    let scratch = Scratch::new();
    scratch.run("act --model lerobot-server:tcp://127.0.0.1 --deployment arm").refuses(&["tcp/HOST:7447"]);
    scratch.run("act --model lerobot-server:tcp/127.0.0.1:1").refuses(&["--deployment NAME"]);
    scratch.run("act --deployment arm").refuses(&["--deployment has no effect"]);
}

#[test]
fn slow_calls_get_more_patience_up_to_lerobots_timeout() {
    let checked = |ms: u32| lerobot_run(ms, 50, &["remote"]).run("check run --target-hz 2 --json").json();
    let (slow, too_slow) = (checked(1200), checked(5600));
    assert_eq!([column(&slow, "verdict"), column(&too_slow, "verdict")], [["pass"], ["fail"]]);
    assert!(column(&slow, "flags")[0].as_str().unwrap().contains("action_starvation_grace_s=3"));
    assert!(column(&too_slow, "note")[0].as_str().unwrap().contains("5000 ms"));
}

#[test]
fn a_fail_points_to_the_inference_type_that_passes() {
    let advice = "Next: run LeRobot with the inference type that passes";
    let printed =
        |latency_ms| lerobot_run(latency_ms, 50, &["sync", "remote"]).run("check run").exits(1).stdout;
    assert!(printed(100).contains(advice) && !printed(3000).contains(advice));
}
