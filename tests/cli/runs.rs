//! Measuring with the built-in engine: the run folder, and that nothing in it is lost.

use std::collections::HashSet;
use std::process::{Child, Command};

use crate::support::{Scratch, TINY, finish, items, number, read_json, wait_until, warning_codes};

const LONGER: &str = "run --lengths 8,16 --samples 25 --repeats 2 --warmup 1 --out run";

fn measured(scratch: &Scratch) -> Vec<(String, String, String)> {
    let rows = scratch.table("run/samples.csv");
    let steps: Vec<usize> = rows.iter().map(|row| row["step"].parse().unwrap()).collect();
    assert!(steps.iter().copied().eq(0..rows.len()));
    assert!(
        scratch.json_lines("run/outputs.jsonl").iter().map(|line| number(&line["step"]) as usize).eq(steps)
    );
    rows.iter()
        .filter(|row| row["phase"] == "measure")
        .map(|row| (row["sample_id"].clone(), row["variant_id"].clone(), row["repeat"].clone()))
        .collect()
}

#[track_caller]
fn assert_whole(scratch: &Scratch, steps: usize) {
    let found = measured(scratch);
    assert_eq!((found.len(), found.iter().collect::<HashSet<_>>().len()), (steps, steps));
    assert_eq!(read_json(scratch.path("run/run.json"))["status"], "complete");
}

fn start_and_get_going(scratch: &Scratch, line: &str) -> Child {
    let child = scratch.command(line).spawn().unwrap();
    wait_until(|| scratch.read_so_far("run/samples.csv").lines().count() > 12);
    child
}

#[test]
fn a_run_leaves_a_whole_folder() {
    let scratch = Scratch::new();
    let stdout = scratch
        .run("run --lengths 16,128 --samples 3 --repeats 2 --warmup 1 --target-hz 5000 --out run --verbose")
        .exits(0)
        .stdout;
    assert!(
        stdout.lines().last().unwrap().starts_with("FAIL: ") && stdout.contains("At this CPU's ceiling"),
        "{stdout}"
    );
    assert_whole(&scratch, 12);
    let rows = scratch.table("run/samples.csv");
    let warmed: HashSet<_> =
        rows.iter().filter(|row| row["phase"] == "warmup").map(|row| &row["L_input"]).collect();
    for row in &rows {
        let value = |name: &str| row[name].parse::<f64>().unwrap();
        let stages: f64 =
            ["tokenize", "image_preprocess", "host_to_device", "prefill", "decode", "postprocess"]
                .iter()
                .map(|stage| value(&format!("{stage}_ms")))
                .sum();
        assert!((stages - value("e2e_ms")).abs() < 1e-6 && value("vision_ms") < value("prefill_ms"));
        assert_eq!(
            [value("L_instr"), value("L_input") - 15.0, value("multimodal_seq_len") - 271.0],
            [value("target_L_instr"); 3]
        );
        assert!(
            value("decode_tokens") == 6.0
                && row["peak_gpu_memory_mb"].is_empty()
                && warmed.contains(&row["L_input"])
        );
    }
    assert!(measured(&scratch).is_sorted_by_key(|(sample, ..)| sample.clone()));
    assert_eq!(
        ["L016", "L128"].map(|id| scratch.json_lines(&format!("run/variants/{id}.jsonl")).len()),
        [3, 3]
    );
    for (short, long) in scratch
        .json_lines("run/variants/L016.jsonl")
        .iter()
        .zip(scratch.json_lines("run/variants/L128.jsonl"))
    {
        assert!(
            long["instruction"].as_str().unwrap().starts_with(short["task"].as_str().unwrap())
                && long["frames"] == short["frames"]
        );
    }
    assert!(scratch.read("run/reports/report.md").contains("does not predict OpenVLA-7B"));
    assert!(scratch.read("run/plots/memory.svg").contains("seeded random weights"));
    let before = scratch.read("run/reports/summary.json");
    std::fs::remove_file(scratch.path("run/reports/summary.json")).unwrap();
    scratch.run("report run/samples.csv").exits(0);
    assert_eq!(scratch.read("run/reports/summary.json"), before);
}

#[test]
fn a_killed_run_resumes_and_no_other_may_use_its_folder() {
    let scratch = Scratch::new();
    let mut child = start_and_get_going(&scratch, LONGER);
    let signal = |name: &str| {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", child.id())])
                .status()
                .unwrap()
                .success()
        )
    };
    signal("STOP");
    scratch.run(&format!("{LONGER} --resume")).refuses(&["another run is using"]);
    child.kill().and_then(|()| child.wait()).unwrap();
    let torn = scratch.read("run/samples.csv");
    scratch.write("run/samples.csv", &torn[..torn.len() - 40]);
    assert!(warning_codes(&scratch.run("report run --json").exits(0).json()).contains(&"incomplete_run"));
    scratch.run(LONGER).refuses(&["already contains a run", "--resume"]);
    scratch.run("run --resume --out run --seed 8").refuses(&["--seed was 7, now 8"]);
    scratch.run("run --resume --out run").exits(0);
    assert_whole(&scratch, 100);
}

#[test]
fn ctrl_c_reports_the_finished_samples() {
    let scratch = Scratch::new();
    // No machine is so fast that it finishes these before the signal.
    let mut child = start_and_get_going(&scratch, &LONGER.replace("--samples 25", "--samples 5000"));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let (summary, samples) =
        (read_json(scratch.path("run/reports/summary.json")), measured(&scratch).len() / 4);
    assert!(items(&summary["summary"]).iter().all(|row| row["n_steps"] == 2 * samples) && samples < 5000);
}

#[test]
fn a_time_limit_reports_the_finished_samples() {
    let found = Scratch::new()
        .run("run --lengths 8 --samples 5000 --repeats 1 --warmup 0 --time-limit 1s --json")
        .exits(0)
        .json();
    assert!(
        warning_codes(&found).contains(&"incomplete_run")
            && number(&found["summary"][0]["n_samples"]) < 5000.0
    );
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_run_that_cannot_write_says_so_and_resumes() {
    let scratch = Scratch::new();
    let script = format!(
        "trap '' XFSZ; ulimit -f 16; exec \"$0\" {}",
        LONGER.replace("--samples 25 --repeats 2", "--samples 2 --repeats 25")
    );
    finish(
        Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_vlaprof")]).current_dir(scratch.path("")),
    )
    .refuses(&["free some space", "--resume"]);
    scratch.run("run --resume run").exits(0);
    assert_whole(&scratch, 100);
}

#[test]
fn changed_inputs_are_not_resumed() {
    let scratch = Scratch::new();
    scratch.write("tasks.txt", "wave\n");
    scratch.run(&format!("run {TINY} --instructions tasks.txt --images @openvla --out run")).exits(0);
    scratch.write("tasks.txt", "nod\n");
    scratch.run("run --resume --out run").refuses(&["instructions", "changed"]);
}

#[test]
fn bad_input_fails_before_the_model_loads() {
    let scratch = Scratch::new();
    scratch.write("frames/broken.png", "not a picture");
    scratch.write("typo.toml", "sampels = 3");
    scratch.write("wrong.toml", "\u{feff}Target-Hz = \"fast\"\r\n");
    scratch.write("used/samples.csv", "mine");
    for (flags, words) in [
        ("--images frames", &["broken.png", "replace"][..]),
        ("--images nowhere", &["nowhere", "check the path"]),
        ("--instructions nowhere.txt", &["nowhere.txt"]),
        ("--samples 0", &["--samples"]),
        ("--lengths 16:8:1", &["from:to:step"]),
        ("--target-hz -1", &["--target-hz"]),
        ("--reference L999", &["L016"]),
        ("--model opnpi:ws://localhost:1", &["Did you mean \"openpi\""]),
        ("typo.toml", &["typo.toml", "Did you mean \"samples\""]),
        ("wrong.toml", &["wrong.toml", "target_hz"]),
        ("--out used", &["samples.csv", "overwrite"]),
        ("--resume --out nowhere", &["no run to resume"]),
    ] {
        assert!(!scratch.run(&format!("run {flags}")).refuses(words).stderr.contains("Loading"), "{flags}");
    }
    scratch.run("run --model smolvl").refuses(&["Did you mean \"smolvla\""]);
    scratch.run("run --lengths 1800").refuses(&["context", "--lengths up to"]);
    scratch.run("run --device cuda:99").refuses(&["--device cpu"]);
    assert_eq!(std::fs::read_dir(scratch.path("runs")).unwrap().count(), 0);
}

#[test]
fn a_flag_overrides_the_sweep_file_that_init_writes() {
    let scratch = Scratch::new();
    scratch.run("init").exits(0);
    scratch.run("init").refuses(&["sweep.toml"]);
    scratch.write("sweep.toml", scratch.read("sweep.toml").replace("target_hz = 10", "target_hz = 25"));
    let found = scratch.run(&format!("run sweep.toml {TINY} --json")).exits(0).json();
    assert_eq!((&found["budget_ms"], &found["summary"][0]["n_samples"]), (&40.into(), &2.into()));
}

#[test]
fn released_formats_open_and_newer_ones_are_refused() {
    let scratch = Scratch::new();
    scratch.copy("format-1", "old");
    let (stored, found) = (
        read_json(scratch.path("old/sweep/summary.json")),
        scratch.run("report old/sweep --quantiles per-sample --json").exits(0).json(),
    );
    assert_eq!(items(&found["summary"]).len(), 2);
    for (stored, found) in items(&stored["summary"]).iter().zip(items(&found["summary"])) {
        // The reason's wording may change. That release's peaks of memory were the run's, and not each length's.
        let is_kept = |key: &str| key != "verdict_reason" && !key.contains("peak_host_memory_mb");
        for (key, value) in stored.as_object().unwrap().iter().filter(|(key, _)| is_kept(key)) {
            assert_eq!(&found[key], value, "{key}");
        }
        assert!(found["verdict_reason"].as_str().unwrap().contains("0 of 12"));
    }
    assert!(found["peak_host_memory_mb"].as_f64().unwrap() >= 75.34375);
    assert_eq!(scratch.run("check old/soak --json").json()["calls_due"], 20);
    scratch.run("run old/sweep.toml --out again").exits(0);
    scratch.write(
        "old/sweep/run.json",
        scratch.read("old/sweep/run.json").replace("\"format_version\": 1", "\"format_version\": 99"),
    );
    scratch.run("report old/sweep").refuses(&["format 99", "upgrade"]);
}

#[test]
fn a_rust_policy_is_profiled_through_the_library() {
    struct Counting(Vec<Vec<u8>>);
    impl vlaprof::Policy for Counting {
        fn infer(&mut self, step: &mut vlaprof::Step<'_>) -> Result<Vec<Vec<f64>>, vlaprof::Error> {
            self.0.push(step.images()[0].rgb.to_vec());
            step.end(vlaprof::Stage::Decode);
            if self.0.len() == 4 { Err("jammed".into()) } else { Ok(vec![vec![0.0]]) }
        }
    }
    let (scratch, mut policy) = (Scratch::new(), Counting(Vec::new()));
    let report = vlaprof::profile(
        "mine",
        &mut policy,
        "lengths = 8\nsamples = 2\nwarmup = 1\ntarget_hz = 0.01",
        scratch.path("run"),
    )
    .unwrap();
    assert_eq!(report.verdict(), vlaprof::Verdict::Inconclusive);
    assert!(
        report.to_string().contains("jammed")
            && report.summary_json() == scratch.read("run/reports/summary.json")
    );
    // Fresh sensor noise: no cache could have answered any of the seven calls.
    assert_eq!(policy.0.iter().collect::<HashSet<_>>().len(), 7);
}
