//! Verdicts in LeRobot's own terms, on runs with made-up times.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_near, items, read_json, warning_codes};

const TYPES: [&str; 4] = ["sync", "rtc", "rtc-unguided", "remote"];
const GUIDED: &str = "has_rtc_guidance";

/// 128 calls of a policy that predicts 50 actions, at 30 Hz. Of `traits`, each is a refused type or `GUIDED`.
fn run_of(latency_ms: impl Fn(u32) -> u32, played_actions: u32, traits: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let row = |call: u32| format!("L016,{call},0,measure,ok,{}.{},50", latency_ms(call), call * 37 % 10);
    let header = "variant_id,sample_id,repeat,phase,status,e2e_ms,action_rows";
    let settings = json!({"target_hz": 30, "lengths": [16], "samples": 128, "repeats": 1});
    scratch.forge_run("sweep", "run", settings, header, &(0..128).map(row).collect::<Vec<_>>());
    let supported = TYPES.map(|name| {
        json!({"inference_type": name, "flags": [], "refusal": traits.contains(&name).then_some("it has a history")})
    });
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest["policy"]["lerobot"] = json!({
        "played_actions": played_actions, "runs_in_lerobot": true, "supported": supported, GUIDED: traits.contains(&GUIDED)
    });
    scratch.write("run/run.json", manifest.to_string());
    scratch
}

fn lerobot_run(latency_ms: u32, played_actions: u32, traits: &[&str]) -> Scratch {
    run_of(|_| latency_ms, played_actions, traits)
}

fn column<'a>(checked: &'a Value, key: &str) -> Vec<&'a Value> {
    items(&checked["under_lerobot"]).iter().map(|row| &row[key]).collect()
}

#[test]
fn the_headline_and_the_exit_status_are_those_of_the_chosen_row() {
    let diffusion = &TYPES[1..];
    for (latency_ms, played, traits, verdicts) in [
        (20, 50, diffusion, ["pass", "fail", "fail", "fail"]),
        (300, 50, &["rtc"][..], ["fail", "fail", "pass", "pass"]),
        (300, 10, &[], ["fail", "inconclusive", "pass", "fail"]),
        (400, 50, &[GUIDED], ["inconclusive", "pass", "pass", "pass"]),
        (1000, 50, &[GUIDED], ["inconclusive", "fail", "pass", "inconclusive"]),
        (5, 1, &["rtc"], ["pass", "fail", "pass", "fail"]),
    ] {
        let scratch = lerobot_run(latency_ms, played, traits);
        let by_type = TYPES.iter().enumerate().map(|(row, name)| (row, format!("--inference-type {name}")));
        let by_mode = [(0, ""), (0, "--mode sync"), (1, "--mode rtc"), (3, "--mode lerobot")];
        for (row, flags) in by_type.chain(by_mode.map(|(row, flags)| (row, flags.to_owned()))) {
            let code = match verdicts[row] {
                "pass" => 0,
                "fail" => 1,
                _ => 3,
            };
            let checked = scratch.run(&format!("check run --json {flags}")).exits(code).json();
            assert_eq!(column(&checked, "verdict"), verdicts, "{latency_ms} ms {flags}");
        }
    }
}

#[test]
fn a_refused_type_says_why_and_other_modes_are_vlaprofs_own() {
    let scratch = lerobot_run(100, 50, &TYPES[1..]);
    assert!(scratch.run("check run --mode lerobot").exits(1).stdout.contains("remote: it has a history"));
    scratch.run("check run --mode async").exits(0);
    assert_eq!(scratch.run("check run --mode step --json").json()["control_loop"]["mode"], "step");
    scratch.run("check run --mode async --inference-type rtc").refuses(&["drop --mode"]);
    scratch.run("run --inference-type rtc").refuses(&["--model lerobot:PATH"]);
}

#[test]
fn a_remote_pass_with_a_shorter_chunk_names_the_servers_flag() {
    let printed =
        lerobot_run(20, 50, &[]).run("check run --inference-type remote --chunk 10").exits(0).stdout;
    assert!(printed.lines().last().unwrap().contains("--execution.n_action_steps=10"), "{printed}");
}

#[test]
fn the_budget_is_of_the_actions_that_lerobot_plays() {
    let scratch = lerobot_run(300, 10, &[]);
    let checked = scratch.run("check run --mode lerobot --json").exits(1).json();
    for (budget_ms, ticks) in column(&checked, "budget_ms").into_iter().zip([1.0, 25.0, 9.7, 4.0]) {
        assert_near(budget_ms, ticks * 1000.0 / 30.0, 1e-9);
    }
    assert!(column(&checked, "note")[3].as_str().unwrap().contains("n_action_steps=50"));

    scratch.run("check run --mode lerobot --chunk 50").exits(3);
    scratch.run("check run --mode lerobot --chunk 50 --accept chunk_mismatch").exits(0);
    let guided = scratch.run("check run --mode rtc --horizon 25 --json").exits(3).json();
    assert!(warning_codes(&guided).contains(&"untimed_guidance"));
    assert_eq!(column(&guided, "flags")[1], "--fps=30 --inference.type=rtc --inference.queue_threshold=25");
}

#[test]
fn a_failing_sync_tells_its_pauses_and_the_next_line_the_flags_that_pass() {
    let page = lerobot_run(300, 50, &["rtc"]).run("check run").exits(1).stdout;
    // 49 periods and one call.
    assert!(page.contains("pause every 1.93 s, after 50 actions, usually for 300.4 ms"), "{page}");
    let [.., verdict, next] = page.lines().collect::<Vec<_>>()[..] else { panic!("{page}") };
    assert!(verdict.starts_with("FAIL") && !page.contains("async"), "{page}");
    assert!(next.ends_with("--fps=30 --inference.type=rtc --inference.rtc.enabled=false"), "{page}");
    assert!(!lerobot_run(3000, 50, &[]).run("check run").exits(1).stdout.contains("It passes with"));
}

#[test]
fn a_row_leaves_lerobots_defaults_only_where_they_do_not_pass() {
    let flags = |scratch: &Scratch, more: &str| {
        let checked = scratch.run(&format!("check run --json {more}")).json();
        [2, 3].map(|row| column(&checked, "flags")[row].as_str().unwrap().to_owned())
    };
    let steady = lerobot_run(300, 50, &[]);
    assert_eq!(flags(&steady, "")[1], "--fps=30 --inference.type=remote");
    // An observation waits for 30 queued actions and then for its own 50, at 10 Hz.
    assert!(flags(&steady, "--target-hz 10")[0].ends_with("--inference.max_observation_age_s=9"));

    // LeRobot does not learn from a call that starved it, so these spikes starve it each time.
    let spiky = run_of(|call| if call % 7 == 6 { 600 } else { 100 }, 50, &[]);
    assert!(flags(&spiky, "")[1].contains("--inference.refill_seconds=0.67"), "{:?}", flags(&spiky, ""));
    spiky.run("check run --inference-type remote --refill-s 0.5").exits(1);
}

#[test]
fn the_age_of_actions_is_a_gate_in_every_row() {
    let scratch = lerobot_run(300, 50, &[]);
    // Unguided, a chunk's last action is sent 30 + 50 ticks after its observation. Remote drops what is old.
    let checked = scratch
        .run("check run --inference-type rtc-unguided --max-action-age-ms 2600 --json")
        .exits(1)
        .json();
    assert_near(&checked["action_age_ms_max"], 80_000.0 / 30.0, 1e-9);
    assert_eq!(column(&checked, "verdict")[2..], ["fail", "pass"]);
    scratch.run("check run --inference-type rtc-unguided --max-action-age-ms 2700").exits(0);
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
    assert_eq!(column(&summary, "verdict"), ["inconclusive"; 4]);
}

#[test]
fn lerobots_server_needs_its_own_address_and_a_deployment() {
    let scratch = Scratch::new();
    scratch.run("act --model lerobot-server:tcp://127.0.0.1 --deployment arm").refuses(&["tcp/HOST:7447"]);
    scratch.run("act --model lerobot-server:tcp/127.0.0.1:1").refuses(&["--deployment NAME"]);
    scratch.run("act --deployment arm").refuses(&["--deployment has no effect"]);
}

#[test]
fn a_call_beyond_lerobots_timeout_fails_its_row() {
    let checked = |ms: u32| lerobot_run(ms, 50, &[]).run("check run --target-hz 2 --json").json();
    assert_eq!(column(&checked(4900), "verdict")[2..], ["pass", "pass"]);
    let too_slow = checked(5600);
    assert_eq!(column(&too_slow, "verdict")[2..], ["pass", "fail"]);
    assert!(column(&too_slow, "note")[3].as_str().unwrap().contains("5000 ms"));
}

#[test]
fn an_estimate_takes_the_folder_that_a_run_would_load() {
    let scratch = Scratch::new();
    scratch.copy("pi0", "smolvla");
    let memory = |model: &str| {
        scratch.run(&format!("estimate --model {model} --json")).json()["needed_memory_gb"].clone()
    };
    assert_eq!(memory("lerobot:smolvla"), memory("./smolvla"));
}
