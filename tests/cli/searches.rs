//! What `limit`, `tune` and scenarios share: resuming, confirming, and trials that were not measured.

use std::fs::File;

use serde_json::{Value, json};

use crate::python::{SCRIPTED_CLOCK, scripted_policy, with_policy};
use crate::support::{Scratch, items, number, read_json, wait_until, warning_codes};

const ONE_LENGTH: &str = "--lengths 8 --repeats 1";

/// A policy whose step takes `ms`, a Python expression in the instruction's `tokens`.
fn policy_by_tokens(ms: &str) -> (Scratch, String) {
    with_policy(&format!(
        "{SCRIPTED_CLOCK}import re
def infer(observation):
    global calls
    calls += 1
    tokens = len(re.findall(r'\\w+|\\S', observation['instruction']))
    spend({ms} + calls * 37 % 11 / 100)
    return [0]"
    ))
}

fn status(scratch: &Scratch, folder: &str) -> Value {
    read_json(scratch.path(&format!("{folder}/run.json")))["status"].clone()
}

#[test]
fn a_tuning_that_is_resumed_at_once_after_a_kill_finds_the_same_winner() {
    let (scratch, model) = scripted_policy("40 * cameras + linger()", 1);
    // The first process to make a call keeps its trial's folder for two seconds.
    let linger = "def linger():\n    if not os.path.exists('began'):\n        open('began', 'w').close()\n        \
                  time.sleep(2)\n    return 0\n";
    scratch.write("policy.py", scratch.read("policy.py") + "\n" + linger);
    let mut first = scratch
        .command(&format!("tune {model} --try cameras=2,1 {ONE_LENGTH} --out tuning"))
        .spawn()
        .unwrap();
    wait_until(|| scratch.path("began").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(
        scratch.run("tune --resume --out tuning --json").exits(0).json()["best"],
        json!({"cameras": 2})
    );
}

#[test]
fn a_trial_that_was_not_measured_leaves_the_winner_unknown() {
    let (scratch, model) = scripted_policy("10 / (cameras == 1)", 1);
    let page =
        scratch.run(&format!("tune {model} --try cameras=2,1 {ONE_LENGTH} --out tuning")).exits(3).stdout;
    assert!(
        page.contains("INCONCLUSIVE: --cameras 1 meets") && !scratch.path("tuning/best.toml").exists(),
        "{page}"
    );
}

#[test]
fn a_scenario_waits_for_its_folder() {
    let (scratch, model) = scripted_policy("10", 1);
    scratch.write("two.toml", "rounds = 1\n[scenario.a]\n[scenario.b]");
    scratch.write("study/a/.lock", "");
    let lock = File::open(scratch.path("study/a/.lock")).unwrap();
    lock.lock().unwrap();
    let mut command = scratch.command(&format!("run two.toml {model} {ONE_LENGTH} --out study --json"));
    let study = command.stderr(File::create(scratch.path("said")).unwrap()).spawn().unwrap();
    wait_until(|| scratch.read("said").contains("Waiting"));
    drop(lock);
    let found: Value = serde_json::from_slice(&study.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!((items(&found["runs"]).len(), &found["skipped"]), (2, &json!([])));
}

#[test]
fn scenarios_share_the_time_limit() {
    let (scratch, model) = with_policy("def infer(observation):\n    time.sleep(0.05)\n    return [0]");
    scratch.write("two.toml", "[scenario.a]\n[scenario.b]");
    let flags = format!("{model} {ONE_LENGTH} --samples 1000 --time-limit 4s --json");
    let found = scratch.run(&format!("run two.toml {flags} --warmup 0")).exits(0).json();
    assert_eq!((items(&found["runs"]).len(), &found["skipped"]), (2, &json!([])));

    // The second one's warm-up outlasts any share.
    scratch.write("two.toml", "[scenario.a]\n[scenario.b]\nwarmup = 1000");
    assert!(scratch.run(&format!("run two.toml {flags}")).exits(3).stderr.contains("not measured: b"));
}

#[test]
fn a_scenario_whose_baseline_is_a_soak_is_unknown_to_the_gate() {
    let (scratch, model) = scripted_policy("10", 1);
    let scenarios =
        "[scenario.a]\n[scenario.b]\n[scenario.long]\nduration = '1s'\n[scenario.c]\nbaseline = 'long'";
    scratch.write("study.toml", format!("rounds = 1\n{scenarios}"));
    let found = scratch
        .run(&format!("run study.toml {model} {ONE_LENGTH} --fail-if-slower 5% --json"))
        .exits(3)
        .json();
    assert!(found["gate"]["reason"].as_str().unwrap().contains("its baseline long"), "{}", found["gate"]);
}

#[test]
fn a_limit_search_resumes_where_it_stopped() {
    let (scratch, model) = policy_by_tokens("tokens - 0.5");
    let flags = "--lengths 16,48 --samples 100 --repeats 1 --target-hz 25 --out search --json";
    let stopped = scratch.run(&format!("limit {model} {flags} --max-steps 315")).exits(0).json();
    assert_eq!((&stopped["stopped_early"], &stopped["max_passing_length"]), (&json!(true), &json!(32)));
    let first_probe = scratch.read("search/L016/samples.csv");
    scratch.run("limit --resume --out search --target-hz 5").refuses(&["changed settings"]);
    scratch.run("tune --resume --out search --try cameras=1").refuses(&["vlaprof limit --resume"]);
    let found = scratch.run("limit --resume --out search --max-steps 3000 --json").exits(0).json();
    assert_eq!((&found["stopped_early"], &found["max_passing_length"]), (&json!(false), &json!(40)));
    assert_eq!(scratch.read("search/L016/samples.csv"), first_probe);
}

#[test]
fn a_limit_search_claims_only_the_lengths_that_it_measured() {
    let (scratch, model) = policy_by_tokens("(40 if 20 < tokens < 50 else 1)");
    let page = scratch
        .run(&format!("limit {model} --lengths 8,128 --target-hz 50"))
        .exits(0)
        .stdout
        .replace('\n', " ");
    assert!(page.contains("at 8 and at 128 tokens") && page.contains("were not measured"), "{page}");
}

#[test]
fn the_answer_is_confirmed_at_full_length() {
    // From its 300th call at one length, a long instruction stalls.
    let stalls = "(150 if tokens > 8 and seen.update([tokens]) is None and seen[tokens] > 300 else 50)";
    let (scratch, model) = policy_by_tokens(stalls);
    scratch
        .write("policy.py", scratch.read("policy.py") + "\nimport collections\nseen = collections.Counter()");
    let flags = "--lengths 8,9 --out search --json";
    let found = scratch.run(&format!("limit {model} {flags}")).exits(0).json();
    assert_eq!((&found["max_passing_length"], &found["min_failing_length"]), (&json!(8), &json!(9)));
    // Only a confirmation is watched for the whole minute.
    for probe in items(&found["probes"]) {
        assert_eq!(probe["is_confirmation"], number(&probe["watched_s"]) >= 60.0, "{probe}");
    }
    assert_eq!(status(&scratch, "search/confirmation-L008"), "complete");
}

#[test]
fn a_resumed_search_remembers_a_confirmation_that_failed() {
    // Only 32 tokens stall, and only from their 300th call.
    let ms = "(150 if tokens == 48 or (tokens == 32 and next(seen) > 300) else 50)";
    let (scratch, model) = policy_by_tokens(ms);
    scratch.write("policy.py", scratch.read("policy.py") + "\nimport itertools\nseen = itertools.count()");
    let flags = "--lengths 16,48 --out search --json";
    let stopped = scratch.run(&format!("limit {model} {flags} --max-steps 690")).exits(3).json();
    assert_eq!(stopped["min_failing_length"], 32);
    let found = scratch.run("limit --resume --out search --max-steps 3000 --json").exits(0).json();
    assert_eq!(found["max_passing_length"], 31);

    scratch.write("policy.py", scratch.read("policy.py") + "\n");
    scratch.run("limit --resume --out search").refuses(&["has changed"]);
    assert_eq!(read_json(scratch.path("search/limit.json"))["max_passing_length"], 31);
}

#[test]
fn an_inconclusive_tuning_gives_the_reason_and_not_the_trial_that_passed() {
    let (scratch, model) = scripted_policy("(150 if calls > 150 else 50)", 1);
    let page = scratch.run(&format!("tune {model} --try cameras=1 {ONE_LENGTH}")).exits(3).stdout;
    let page = page.replace('\n', " ");
    assert!(
        page.contains("not in its confirmation: 351 of 498 deadlines were missed")
            && !page.contains("at most"),
        "{page}"
    );
}

#[test]
fn no_run_passes_while_a_pause_may_recur() {
    let (scratch, model) = scripted_policy("(500 if calls % 100 == 1 else 0.5)", 1);
    for workload in ["--lengths 16 --samples 64", "--lengths 16 --repeats 1 --samples 400"] {
        let found = scratch.run(&format!("run {model} {workload} --target-hz 30 --json")).json();
        assert!(found["verdict"] != "pass" && warning_codes(&found).contains(&"queue_pops"), "{workload}");
    }
    scratch.run(&format!("tune {model} --lengths 16 --target-hz 30 --try cameras=2,1")).exits(3);
}

#[test]
fn no_command_writes_into_a_search() {
    let (scratch, model) = scripted_policy("10", 1);
    scratch.run(&format!("tune {model} --try cameras=1 {ONE_LENGTH} --out tuning")).exits(0);
    scratch.run(&format!("limit {model} {ONE_LENGTH} --out search")).exits(0);
    scratch.write("one.toml", "[scenario.a]");
    for folder in ["tuning", "search"] {
        for command in ["report tuning/trial-1", "compare tuning/trial-1 search/L008", "run one.toml", "soak"]
        {
            scratch.run(&format!("{command} --out {folder}")).refuses(&["choose another --out"]);
        }
    }
}
