//! Soaks and paced runs.

use crate::python::with_policy;
use crate::support::{Scratch, TINY, number, warning_codes};

#[test]
fn a_soak_counts_the_ticks_that_a_stall_swallowed() {
    let source = "def infer(observation):\n    global calls\n    calls += 1\n    time.sleep(1.05 if calls == 15 \
         else 0)\n    return [0]";
    let (scratch, model) = with_policy(source);
    let found = scratch
        .run(&format!("soak {model} --duration 3s --lengths 8 --warmup 0 --out soak --json"))
        .exits(1)
        .json();
    assert_eq!(found["calls_due"], 30);
    assert!(
        number(&found["longest_miss_run"]) >= 10.0 && number(&found["largest_gap_ms"]) >= 1050.0,
        "{found}"
    );
    assert!(
        scratch.path("soak/plots/timeline.png").exists() && !scratch.table("soak/resources.csv").is_empty()
    );
    assert_eq!(scratch.run("check soak --json").exits(1).json(), found);

    let stopped = scratch
        .run(&format!(
            "soak {model} --duration 10m --lengths 8 --warmup 0 --min-free-memory-mb 1e9 --out short --json"
        ))
        .json();
    assert!(
        stopped["safeguard_triggered"] == true
            && stopped["verdict"] != "pass"
            && scratch.path("short/reports/report.html").exists()
    );
}

#[test]
fn a_failed_soak_names_the_stage_behind_its_misses() {
    let source = "import vlaprof\ndef infer(observation):\n    global calls\n    calls += 1\n    with \
        vlaprof.stage('backbone'):\n        time.sleep(0.02)\n    with vlaprof.stage('head'):\n        \
        time.sleep(0.15 if calls % 3 == 0 else 0.005)\n    return [0]";
    let (scratch, model) = with_policy(source);
    let ran = scratch.run(&format!("soak {model} --duration 3s --lengths 8 --out soak")).exits(1);
    assert!(ran.stdout.contains("The stage that causes the misses is head."), "{}", ran.stdout);
    assert!(scratch.path("soak/plots/stages.svg").exists());
}

#[test]
fn a_soak_whose_calls_fail_leads_with_their_error() {
    let source = "def infer(observation):\n    global calls\n    calls += 1\n    assert calls < 5 or calls % 4 == 0, \
        'no gripper'\n    return [0]";
    let (scratch, model) = with_policy(source);
    let printed = scratch.run(&format!("soak {model} --duration 3s --lengths 8 --out soak")).exits(1).stdout;
    let cause = printed.lines().nth(1).unwrap();
    assert!(cause.starts_with("Main cause [failed_calls]") && cause.contains("no gripper"), "{printed}");
}

#[test]
fn a_soak_of_queue_pops_does_not_pass() {
    let scratch = Scratch::new();
    let header = "step,phase,status,error,sample_id,variant_id,scheduled_ms,start_ms,e2e_ms";
    let row = |call: u32| {
        let ms = if call % 20 == 19 { 15.0 } else { 0.1 };
        format!("{call},measure,ok,,{call},L016,{0},{0},{ms}", 20 * call)
    };
    let settings = serde_json::json!({"lengths": 16, "target_hz": 50});
    scratch.forge_run("soak", "soak", settings, header, &(0..100).map(row).collect::<Vec<_>>());
    assert!(warning_codes(&scratch.run("check soak --json").exits(3).json()).contains(&"queue_pops"));
    scratch.run("check soak --accept queue_pops").exits(0);
}

#[test]
fn a_paced_run_keeps_an_absolute_schedule() {
    let (scratch, model) = with_policy("def infer(observation): return [0]");
    scratch.run(&format!("run {model} {TINY} --paced --target-hz 20 --out run")).exits(0);
    let times = |name: &str| {
        scratch.table("run/samples.csv")[2..]
            .iter()
            .map(|row| row[name].parse().unwrap())
            .collect::<Vec<f64>>()
    };
    assert!(times("scheduled_ms").windows(2).all(|pair| (pair[1] - pair[0] - 50.0).abs() < 1e-3));
    assert!(times("start_ms").iter().zip(times("scheduled_ms")).all(|(start, due)| *start >= due));
}
