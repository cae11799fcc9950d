//! The policy files in examples/, and the messages that point to them.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// Two actions: the state plus the frames' mean, and twice that.
const MAKE_ONNX_MODEL: &str = r#"
import onnx
onnx.save(onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
policy (float[1, N, 3, H, W] images, float[1, 2] state) => (float[2, 2] actions) {
    mean = ReduceMean <keepdims = 0> (images)
    first = Add (state, mean)
    second = Add (first, first)
    actions = Concat <axis = 0> (first, second)
}"""), 'policy.onnx')
from PIL import Image
Image.new('RGB', (8, 6), 'white').save('white.png')"#;

fn act(scratch: &Scratch, python: &str, example: &str, flags: &str) -> Ran {
    let file = format!("{}/examples/{example}", env!("CARGO_MANIFEST_DIR"));
    let mut command = scratch.command(&format!("act --json --state=0.5,-2 {flags}"));
    finish(command.args(["--python", python, "--model", &format!("python:{file}")]))
}

fn actions(ran: Ran) -> Vec<Vec<f64>> {
    serde_json::from_value(ran.exits(0).json()["actions"].take()).unwrap()
}

#[test]
fn an_onnx_model_runs_on_the_provider_that_was_asked_for() {
    let mut scratch = Scratch::new();
    scratch.run("run --model policy.onnx").refuses(&["examples/onnx_policy.py"]);
    let Some(python) = python_with("onnx, PIL") else { return };
    finish(Command::new(&python).args(["-c", MAKE_ONNX_MODEL]).current_dir(scratch.path(""))).exits(0);
    scratch.variables.extend([("ONNX_MODEL", "policy.onnx".into()), ("ORT_DISABLE_TELEMETRY", "1".into())]);
    assert_eq!(
        actions(act(&scratch, &python, "onnx_policy.py", "--image white.png")),
        [[1.5, -1.0], [3.0, -2.0]]
    );
    scratch.variables.push(("ONNX_PROVIDER", "TensorrtExecutionProvider".into()));
    act(&scratch, &python, "onnx_policy.py", "").refuses(&["TensorrtExecutionProvider"]);
}

#[test]
fn a_json_server_gets_the_observation() {
    let mut scratch = Scratch::new();
    let refusal =
        scratch.run("run --model http://me:hunter2@127.0.0.1:1/act").refuses(&["examples/http_policy.py"]);
    assert!(!refusal.stderr.contains("hunter2"));
    let Some(python) = python_with("urllib3, PIL") else { return };
    let Some(server) = crate::servers::start(&mut scratch, "json", "none", &[]) else { return };
    scratch
        .variables
        .push(("POLICY_URL", format!("{}/act", server.model.trim_start_matches("--model json:"))));
    assert_eq!(actions(act(&scratch, &python, "http_policy.py", "--instruction wave"))[4][6], 34.0);
    let seen: &Value = &scratch.json_lines("seen.jsonl")[0];
    assert_eq!(
        [&seen["instruction"], &seen["state"], &seen["images"]["shape"]],
        [&json!("wave"), &json!([0.5, -2.0]), &json!([1, 480, 640, 3])]
    );
}

#[test]
fn a_program_in_c_answers_call_after_call() {
    let mut scratch = Scratch::new();
    let Some(python) = python_with("numpy").filter(|_| can_run("cc", &["--version"])) else { return };
    let examples = format!("{}/examples", env!("CARGO_MANIFEST_DIR"));
    let source = format!("{examples}/program_policy.c");
    finish(Command::new("cc").args([&source, "-o", "my_policy"]).current_dir(scratch.path(""))).exits(0);
    scratch.variables.push(("POLICY_COMMAND", "./my_policy".into()));
    assert_eq!(
        actions(act(&scratch, &python, "program_policy.py", "--cameras 2 --instruction été")),
        [[0.5, -2.0]]
    );
    let mut run = scratch.command(&format!("run {TINY} --out run"));
    finish(run.args(["--python", &python, "--model", &format!("python:{examples}/program_policy.py")]))
        .exits(0);
    assert!(
        scratch
            .table("run/samples.csv")
            .iter()
            .all(|row| row["status"] == "ok" && !row["program_ms"].is_empty())
    );
}
