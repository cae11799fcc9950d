//! Python policies, and the commands that need a policy with known times.

use crate::interpreter::python;
use crate::support::{Scratch, TINY, finish, fixture, items, number, wait_until};

/// A scratch folder with `policy.py`, and the flags that run it.
pub fn with_policy(source: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write(
        "policy.py",
        format!(
            "import json, os, subprocess, sys, time\nimport numpy as np\nimport vlaprof\ncalls = \
         0\n{source}\n"
        ),
    );
    (scratch, "--model python:policy.py --python @python".into())
}

/// Replaces the worker's clock with one that only `spend(ms)` moves, so that times are exact on any machine.
pub const SCRIPTED_CLOCK: &str = "
now_ns = 0
time.perf_counter_ns = lambda: now_ns
def spend(ms):
    global now_ns
    now_ns += round(ms * 1e6)
";

#[test]
fn each_fault_is_a_miss_with_its_cause() {
    for (fault, status, words) in [
        ("raise ValueError('gripper jammed')", "error", "gripper jammed"),
        ("return [float('nan')]", "error", "NaN"),
        ("return [[1], [2, 3]]", "error", "malformed"),
        ("return None", "error", "no actions"),
        ("return np.ones(5_000_000)", "error", "oversized"),
        ("print('last words'); os._exit(7)", "error", "last words"),
        ("time.sleep(600)", "timeout", "timed out"),
    ] {
        let source = format!(
            "def infer(observation):\n    global calls\n    calls += 1\n    if calls == 4 and not \
             os.path.exists('done'):\n        open('done', 'w'); {fault}\n    return np.zeros(7)"
        );
        let (scratch, model) = with_policy(&source);
        let timeout = if status == "timeout" { "3s" } else { "60s" };
        let found = scratch
            .run(&format!("run {model} {TINY} --timeout {timeout} --target-hz 0.01 --out run --json"))
            .exits(0)
            .json();
        let rows = scratch.table("run/samples.csv");
        assert!(rows[3]["status"] == status && rows[3]["error"].contains(words), "{fault}: {:?}", rows[3]);
        assert_eq!(
            items(&found["summary"]).iter().map(|row| number(&row["deadline_misses"])).sum::<f64>(),
            1.0
        );
    }
}

#[test]
fn a_policy_that_never_works_stops_the_run() {
    for (source, words) in [
        ("import no_such_module", "no_such_module"),
        ("", "no function infer"),
        ("def infer(o): 1 / 0", "ZeroDivisionError"),
    ] {
        let (scratch, model) = with_policy(source);
        scratch.run(&format!("run {model}")).refuses(&[words]);
        scratch.run(&format!("run {model} --precision int8")).refuses(&["--precision has no effect"]);
        scratch
            .run("run --model python:policy.py --python no-such-python")
            .refuses(&["no-such-python", "--python"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_worker_outlives_a_killed_vlaprof() {
    let source = "def infer(observation):\n    open('pids', 'w').write(f'{os.getpid()} \
         {subprocess.Popen([\"sleep\", \"600\"]).pid}')\n    time.sleep(600)";
    let (scratch, model) = with_policy(source);
    let mut child = scratch.command(&format!("run {model}")).spawn().unwrap();
    wait_until(|| !scratch.read_so_far("pids").is_empty());
    child.kill().and_then(|()| child.wait()).unwrap();
    let is_gone = |pid: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
    };
    wait_until(|| scratch.read("pids").split(' ').all(is_gone));
}

#[test]
fn a_tokenizer_makes_lengths_exact_and_a_limit_marks_truncation() {
    let (scratch, model) = with_policy("def infer(observation): return [0]");
    let found = scratch.run(&format!("run {model} --lengths 16,32,64,128 --samples 1 --tokenizer @openvla --max-prompt-tokens 48 --out \
         run --json")).json();
    assert_eq!(
        items(&found["summary"]).iter().map(|row| row["truncated"] == true).collect::<Vec<_>>(),
        [false, false, true, true]
    );
    let tokenizer = tokenizers::Tokenizer::from_file(fixture("openvla/tokenizer.json")).unwrap();
    let sample = &scratch.json_lines("run/variants/L064.jsonl")[0];
    assert_eq!(
        sample["L_instr"],
        tokenizer.encode(sample["instruction"].as_str().unwrap(), false).unwrap().len()
    );
}

#[test]
fn limit_finds_the_longest_instruction_within_its_budget() {
    let source = "import re\ndef infer(observation):\n    spend(len(re.findall(r'\\w+|\\S', \
         observation['instruction'])))\n    return [0]";
    let (scratch, model) = with_policy(&format!("{SCRIPTED_CLOCK}{source}"));
    let limit = |flags: &str, code: i32| {
        scratch
            .run(&format!(
                "limit {model} --lengths 16,48 --samples 5 --repeats 1 --warmup 0 --max-miss-rate 0.5 --json \
             {flags}"
            ))
            .exits(code)
            .json()
    };
    let found = limit("--target-hz 25", 0);
    assert_eq!(
        (&found["outcome"], &found["max_passing_length"], &found["min_failing_length"]),
        (&"found".into(), &40.into(), &41.into())
    );
    assert_eq!(
        [&limit("--target-hz 10", 0)["outcome"], &limit("--target-hz 100", 1)["outcome"]],
        ["all", "none"]
    );
    let cut_short = limit("--target-hz 25 --max-steps 17", 0);
    assert_eq!(
        (&cut_short["steps_used"], &cut_short["max_passing_length"], &cut_short["stopped_early"]),
        (&15.into(), &32.into(), &true.into())
    );
}

#[test]
fn a_policy_runs_in_the_environment_that_vlaprof_was_installed_in() {
    let scratch = Scratch::new();
    let at = |program: &str| {
        let mut command = std::process::Command::new(program);
        command.current_dir(scratch.path(""));
        command
    };
    for name in ["own", "active"] {
        finish(at(python()).args(["-m", "venv", "--without-pip", name])).exits(0);
    }
    finish(at("cp").args([env!("CARGO_BIN_EXE_vlaprof"), "own/bin/vlaprof"])).exits(0);
    scratch.write("policy.py", "");
    // Neither has NumPy, and the error says which was tried.
    for (binary, tried) in
        [("own/bin/vlaprof", "own/bin/python"), (env!("CARGO_BIN_EXE_vlaprof"), "active/bin/python")]
    {
        let mut command = at(scratch.path(binary).to_str().unwrap());
        command.args(["act", "--model", "python:policy.py"]).env("VIRTUAL_ENV", scratch.path("active"));
        finish(&mut command).refuses(&[tried, "NumPy"]);
    }
}

/// A policy whose step takes `ms`, a Python expression, on the scripted clock, and returns `chunk` actions.
pub fn scripted_policy(ms: &str, chunk: usize) -> (Scratch, String) {
    with_policy(&format!(
        "{SCRIPTED_CLOCK}
def infer(observation):
    global calls
    calls += 1
    cameras, steps = len(observation['images']), observation.get('denoise_steps', 10)
    spend({ms} + calls * 37 % 11 / 100)
    return [[1 / steps, 10]] * {chunk}"
    ))
}
