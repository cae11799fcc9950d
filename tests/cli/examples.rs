//! The policy files in examples/, and the messages that point to them.

use std::process::Command;

use serde_json::{Value, json};

use crate::interpreter::python;
use crate::support::{Ran, Scratch, TINY, can_run, finish};

fn act(scratch: &Scratch, example: &str, flags: &str) -> Ran {
    let file = format!("{}/examples/{example}", env!("CARGO_MANIFEST_DIR"));
    let mut command = scratch.command(&format!("act --json --state=0.5,-2 {flags}"));
    finish(command.args(["--python", python(), "--model", &format!("python:{file}")]))
}

fn actions(ran: Ran) -> Vec<Vec<f64>> {
    serde_json::from_value(ran.exits(0).json()["actions"].take()).unwrap()
}

#[test]
fn an_onnx_file_is_pointed_to_its_example() {
    Scratch::new().run("run --model policy.onnx").refuses(&["examples/onnx_policy.py"]);
}

#[test]
fn a_json_server_gets_the_observation() {
    let mut scratch = Scratch::new();
    let refusal =
        scratch.run("run --model http://me:hunter2@127.0.0.1:1/act").refuses(&["examples/http_policy.py"]);
    assert!(!refusal.stderr.contains("hunter2"));
    let server = crate::servers::start(&mut scratch, "json", "none", &[]);
    scratch
        .variables
        .push(("POLICY_URL", format!("{}/act", server.model.trim_start_matches("--model json:"))));
    assert_eq!(actions(act(&scratch, "http_policy.py", "--instruction wave"))[4][6], 34.0);
    let seen: &Value = &scratch.json_lines("seen.jsonl")[0];
    assert_eq!(
        [&seen["instruction"], &seen["state"], &seen["images"]["shape"]],
        [&json!("wave"), &json!([0.5, -2.0]), &json!([1, 480, 640, 3])]
    );
}

#[test]
fn a_program_in_c_answers_call_after_call() {
    if !can_run("cc", &["--version"]) {
        return;
    }
    let mut scratch = Scratch::new();
    let examples = format!("{}/examples", env!("CARGO_MANIFEST_DIR"));
    let source = format!("{examples}/program_policy.c");
    finish(Command::new("cc").args([&source, "-o", "my_policy"]).current_dir(scratch.path(""))).exits(0);
    scratch.variables.push(("POLICY_COMMAND", "./my_policy".into()));
    assert_eq!(actions(act(&scratch, "program_policy.py", "--cameras 2 --instruction été")), [[0.5, -2.0]]);
    let mut run = scratch.command(&format!("run {TINY} --out run"));
    finish(run.args(["--python", python(), "--model", &format!("python:{examples}/program_policy.py")]))
        .exits(0);
    assert!(
        scratch
            .table("run/samples.csv")
            .iter()
            .all(|row| row["status"] == "ok" && !row["program_ms"].is_empty())
    );
}
