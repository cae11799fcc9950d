//! The three kinds of server, in their real codecs, on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::interpreter::python;
use crate::support::{Scratch, TINY, can_run, finish, fixture, items, number, wait_until};

const KINDS: [&str; 3] = ["openpi", "openvla", "gr00t"];
const KEY: &str = "s3cr3t-k3y";

pub struct Server {
    pub process: Child,
    pub model: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn start(scratch: &mut Scratch, kind: &str, fault: &str, tls_files: &[&str]) -> Server {
    let mut command = Command::new(python());
    command
        .arg(fixture("../servers/serve.py"))
        .args([kind, fault, "seen.jsonl"])
        .args(tls_files)
        .envs(scratch.variables.clone())
        .env("SERVER_KEY", KEY);
    let mut process =
        command.current_dir(scratch.path("")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let scheme = match kind {
        "openpi" if tls_files.is_empty() => "ws",
        "openpi" => "wss",
        "openvla" | "json" => "http",
        _ => "tcp",
    };
    scratch.variables.push(("VLAPROF_API_KEY", KEY.into()));
    Server { process, model: format!("--model {kind}:{scheme}://127.0.0.1:{port}") }
}

fn shape(seen: &Value, pointer: &str) -> Value {
    seen.pointer(pointer).unwrap_or_else(|| panic!("{pointer} in {seen}"))["shape"].clone()
}

#[test]
fn each_server_gets_its_observation_and_gives_its_actions() {
    for (kind, flags, image, image_shape, state, state_shape) in [
        ("openpi", "", "/observation~1wrist_image", json!([224, 224, 3]), "/observation~1state", json!([8])),
        (
            "openpi",
            "--robot droid",
            "/observation~1wrist_image_left",
            json!([224, 224, 3]),
            "/observation~1gripper_position",
            json!([1]),
        ),
        ("openpi", "--robot aloha", "/images/cam_low", json!([3, 224, 224]), "/state", json!([14])),
        ("openpi", "robot.toml", "/top", json!([48, 64, 3]), "/joints", json!([5])),
        ("openvla", "--unnorm-key bridge", "/image", json!([256, 256, 3]), "/image", json!([256, 256, 3])),
        ("gr00t", "", "/video/ego", json!([1, 2, 224, 224, 3]), "/state/waist", json!([1, 1, 3])),
    ] {
        let mut scratch = Scratch::new();
        scratch.write(
            "robot.toml",
            "[robot]\ncameras = ['top']\nimage_size = [64, 48]\nstate = [{ key = 'joints', size = 5 }]",
        );
        let server = start(&mut scratch, kind, "none", &[]);
        let row = &scratch
            .run(&format!("run {flags} {} {TINY} --out run --json", server.model))
            .exits(0)
            .json()["summary"][0];
        let seen = scratch.json_lines("seen.jsonl");
        assert_eq!((shape(&seen[0], image), shape(&seen[0], state)), (image_shape, state_shape));
        let hashes: std::collections::HashSet<_> =
            seen.iter().map(|seen| seen.pointer(image).unwrap()["hash"].to_string()).collect();
        assert_eq!((hashes.len(), &row["failed_steps"]), (10, &0.into()));
        assert_eq!(
            scratch.json_lines("run/outputs.jsonl")[0]["actions"][4],
            json!([28.0, 29.0, 30.0, 31.0, 32.0, 33.0, 34.0])
        );
        assert!(
            number(&row["e2e_ms_mean"])
                >= number(&row["encode_ms_mean"]) + number(&row["round_trip_ms_mean"])
        );
        assert_eq!(row["server_ms_median"].as_f64().is_some_and(|ms| ms >= 5.0), kind == "openpi");
    }
}

#[test]
fn each_fault_is_a_miss_with_its_cause_and_no_key_is_kept() {
    for kind in KINDS {
        let error_words = if kind == "openvla" { "HTTP 200" } else { "gripper jammed, key [key]" };
        for (fault, words) in [
            ("error", error_words),
            ("nan", "NaN"),
            ("huge", "oversized"),
            ("junk", if kind == "openvla" { "junk" } else { "malformed" }),
            ("slow", "timed out"),
        ] {
            let mut scratch = Scratch::new();
            let server = start(&mut scratch, kind, fault, &[]);
            let timeout = if fault == "slow" { "1s" } else { "60s" };
            let ran =
                scratch.run(&format!("run {} {TINY} --timeout {timeout} --out run", server.model)).exits(0);
            let rows = scratch.table("run/samples.csv");
            assert!(
                rows[2]["status"] != "ok" && rows[2]["error"].contains(words) && rows[9]["status"] == "ok",
                "{kind} {fault}: {:?}",
                rows[2]
            );
            let names = [
                "run.json",
                "samples.csv",
                "outputs.jsonl",
                "reports/summary.json",
                "reports/report.md",
                "reports/report.html",
            ];
            let files = names.map(|name| scratch.read(&format!("run/{name}")));
            assert!(files.iter().chain([&ran.stdout, &ran.stderr]).all(|text| !text.contains(KEY)));
        }
    }
}

#[test]
fn a_dead_server_stops_the_run_resumably() {
    for kind in KINDS {
        let mut scratch = Scratch::new();
        let server = start(&mut scratch, kind, "die", &[]);
        scratch
            .run(&format!("run {} {TINY} --timeout 5s --out run", server.model))
            .refuses(&["5 calls in a row", "--resume"]);
        assert_eq!(
            scratch.run("check run --json").exits(1).json()["variants"][0]["e2e_ms_median"],
            Value::Null
        );
        scratch.run("run --resume --out run").refuses(&["cannot connect", "start the server"]);
        scratch.variables.push(("SERVER_PORT", server.model.rsplit(':').next().unwrap().into()));
        let _restarted = start(&mut scratch, kind, "none", &[]);
        let found = scratch.run("run --resume --out run --json").exits(0).json();
        let total = |key: &str| items(&found["summary"]).iter().map(|row| number(&row[key])).sum::<f64>();
        assert_eq!((total("n_steps"), total("failed_steps")), (8.0, 5.0));
    }
}

#[test]
fn wss_checks_the_certificate_and_the_server_checks_the_key() {
    let mut scratch = Scratch::new();
    let request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out certificate.pem";
    if !can_run("openssl", &["version"]) {
        return;
    }
    finish(Command::new("openssl").args(request.split(' ')).current_dir(scratch.path(""))).exits(0);
    let server = start(&mut scratch, "openpi", "none", &["certificate.pem", "key.pem"]);
    let act = format!("act {}", server.model);
    scratch.run(&act).refuses(&["certificate"]);
    scratch.variables.push(("SSL_CERT_FILE", "certificate.pem".into()));
    scratch.run(&act).exits(0);
    scratch.variables.push(("VLAPROF_API_KEY", "wrong".into()));
    scratch.run(&act).refuses(&["401", "VLAPROF_API_KEY"]);
    assert!(
        !scratch
            .run(&format!("run {}", server.model.replace("//", "//me:hunter2@")))
            .refuses(&["VLAPROF_API_KEY"])
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn a_run_whose_server_dies_for_good_does_not_pass() {
    let mut scratch = Scratch::new();
    let mut server = start(&mut scratch, "openpi", "none", &[]);
    let flags = "--lengths 8 --samples 20000 --repeats 1 --target-hz 0.1 --out run";
    let run = scratch.command(&format!("run {} {flags}", server.model)).spawn().unwrap();
    wait_until(|| scratch.read_so_far("run/samples.csv").lines().count() > 1000);
    server.process.kill().unwrap();
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(2));
    assert!(scratch.run("check run --max-miss-rate 20%").exits(3).stdout.contains("stopped on an error"));
    scratch.run("check run --max-miss-rate 20% --accept incomplete_run").exits(0);
}

fn start_in_form(kind: &str, form: &str) -> (Scratch, Server) {
    let mut scratch = Scratch::new();
    scratch.variables.push(("SERVER_FORM", form.into()));
    let server = start(&mut scratch, kind, "none", &[]);
    (scratch, server)
}

#[test]
fn each_version_of_gr00t_gets_its_own_form() {
    for (form, label, frame_shape) in [
        ("n1.5", "N1.5", json!([1, 480, 640, 3])),
        ("n1.6", "N1.6", json!([1, 1, 480, 640, 3])),
        ("sim", "simulator wrapper", json!([1, 1, 480, 640, 3])),
    ] {
        let (scratch, server) = start_in_form("gr00t", form);
        scratch.run(&format!("act {}", server.model)).refuses(&["single_arm (7)", "--robot so101"]);
        let found =
            scratch.run(&format!("run {} --robot so101 {TINY} --out run --json", server.model)).json();
        assert!(found["policy"]["backend"].as_str().unwrap().contains(label), "{found}");
        assert!(scratch.table("run/samples.csv").iter().all(|row| row["status"] == "ok"));
        assert_eq!(shape(&scratch.json_lines("seen.jsonl")[0], "/video.front"), frame_shape);
        let actions = &scratch.json_lines("run/outputs.jsonl")[0]["actions"];
        assert_eq!(actions[1], json!([7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0]));
    }
}

#[test]
fn a_named_robot_suits_oft_and_plain_openvla_and_the_label_says_which_ran() {
    for (form, cameras, state_size) in [("oft", 2, 8), ("plain", 1, 0)] {
        let (scratch, server) = start_in_form("openvla", form);
        let found =
            scratch.run(&format!("run {} --robot libero {TINY} --out run --json", server.model)).json();
        assert_eq!(
            (&found["policy"]["cameras"], &found["policy"]["state_size"]),
            (&cameras.into(), &state_size.into())
        );
        assert!(scratch.table("run/samples.csv").iter().all(|row| row["status"] == "ok"));
        if form == "oft" {
            scratch.run(&format!("act {}", server.model)).refuses(&["OFT", "--robot libero"]);
        }
    }
}

#[test]
fn a_missing_key_names_the_robot_that_has_it() {
    let (scratch, server) = start_in_form("openpi", "aloha");
    scratch.run(&format!("act {}", server.model)).refuses(&["KeyError", "sent with --robot aloha"]);
    scratch.run(&format!("act {} --robot aloha", server.model)).exits(0);
}

#[test]
fn gr00t_n2_gets_five_frames_and_gives_its_own_time() {
    let mut scratch = Scratch::new();
    scratch.variables.push(("SERVER_FORM", "n2".into()));
    let server = start(&mut scratch, "gr00t", "none", &[]);
    let summary =
        scratch.run(&format!("run {} --robot so101 {TINY} --out run --json", server.model)).exits(0).json();
    assert_eq!(shape(&scratch.json_lines("seen.jsonl")[0], "/video.front"), json!([1, 5, 480, 640, 3]));
    assert_eq!(summary["policy"]["backend"], "gr00t server, in N2's form");
    assert_eq!(summary["summary"][0]["server_ms_median"], 5);
    let raw_bytes = 2.0 * 5.0 * 480.0 * 640.0 * 3.0;
    assert!(number(&summary["policy"]["sent_bytes_per_call"]) < raw_bytes / 3.0);
}

#[test]
fn gr00t_n2_meets_each_instruction_before_its_timed_call() {
    let mut scratch = Scratch::new();
    scratch.variables.extend([("SERVER_FORM", "n2".into()), ("SERVER_TEXT_S", "0.2".into())]);
    let server = start(&mut scratch, "gr00t", "none", &[]);
    let page = scratch.run(&format!("run {} --robot so101 {TINY} --out run", server.model)).exits(0).stdout;
    assert!(page.contains("first call with a new instruction"), "{page}");
    let (seen, rows) = (scratch.json_lines("seen.jsonl"), scratch.table("run/samples.csv"));
    let changes = seen.array_windows().filter(|[before, next]| before["task"] != next["task"]).count();
    let untimed_ms: Vec<f64> = rows.iter().filter_map(|row| row["new_instruction_ms"].parse().ok()).collect();
    assert_eq!((untimed_ms.len(), seen.len()), (changes, rows.len() + changes));
    assert!(changes > 0 && untimed_ms.iter().all(|&ms| ms >= 200.0));
}

#[test]
fn gr00t_n2_gets_a_warmup_request_only_if_that_is_asked_for() {
    let mut scratch = Scratch::new();
    scratch.variables.extend([("SERVER_FORM", "n2".into()), ("SERVER_NEEDS_WARMUP", "1".into())]);
    let server = start(&mut scratch, "gr00t", "none", &[]);
    let act = format!("act {} --robot so101", server.model);
    scratch.run(&act).refuses(&["CUDA graph", "--warm-up-server"]);
    scratch.run(&format!("{act} --warm-up-server")).exits(0);
    scratch.run(&act).exits(0);
}

#[test]
fn sglang_gets_the_cameras_that_it_lists() {
    let mut scratch = Scratch::new();
    scratch.variables.push(("SERVER_FORM", "sglang".into()));
    let server = start(&mut scratch, "openpi", "none", &[]);
    let summary = scratch.run(&format!("run {} {TINY} --out run --json", server.model)).exits(0).json();
    let seen = &scratch.json_lines("seen.jsonl")[0];
    assert_eq!((shape(seen, "/right"), shape(seen, "/state")), (json!([48, 64, 3]), json!([32])));
    assert_eq!((&summary["policy"]["cameras"], &summary["returned_actions"]), (&3.into(), &5.into()));
    scratch
        .run(&format!("act {} --robot libero", server.model))
        .refuses(&["would ignore", "base, left, right"]);
}

#[test]
fn vllm_omnis_bare_actions_and_binary_errors_are_read() {
    for form in ["vllm", "vllm-parts"] {
        let mut scratch = Scratch::new();
        scratch.variables.push(("SERVER_FORM", form.into()));
        let server = start(&mut scratch, "openpi", "error", &[]);
        scratch.run(&format!("run {} {TINY} --out run", server.model)).exits(0);
        let last_action = &scratch.json_lines("run/outputs.jsonl")[0]["actions"][4];
        assert_eq!(*last_action, json!([28.0, 29.0, 30.0, 31.0, 32.0, 33.0, 34.0]), "{form}");
        assert!(scratch.table("run/samples.csv")[2]["error"].contains("gripper jammed"), "{form}");
    }
}
