//! A resumed job never gives a verdict from other code, and never forgets the call that it was killed in.

use std::process::Command;
use std::time::Duration;

use crate::interpreter::python;
use crate::python::{SCRIPTED_CLOCK, scripted_policy, with_policy};
use crate::support::{Scratch, TINY, finish, read_json, wait_until};

const SMALL: &str = "--lengths 8 --samples 60 --repeats 1 --target-hz 50";

/// It imports `early` when it loads, and `late` in its tenth call.
fn policy_with_modules() -> (Scratch, String) {
    let (scratch, model) = with_policy(&format!(
        "{SCRIPTED_CLOCK}import own.early, importlib.util
spec = importlib.util.spec_from_file_location('config', 'by_path.py')
spec.loader.exec_module(importlib.util.module_from_spec(spec))
def infer(observation):
    global calls
    calls += 1
    if calls == 10:
        import late
    spend(10)
    return [0]"
    ));
    for name in ["own/early.py", "by_path.py", "late.py", "unused.py"] {
        scratch.write(name, "");
    }
    (scratch, model)
}

#[test]
fn every_job_refuses_to_go_on_after_its_code_has_changed() {
    for job in ["run", "run two.toml --fail-if-slower 5%", "limit", "tune --try cameras=1"] {
        let (scratch, model) = policy_with_modules();
        scratch.write("two.toml", "[scenario.a]\n[scenario.b]");
        let line = format!("{job} {model} {SMALL} --out out --resume");
        scratch.run(&line).exits(0);
        for name in ["policy.py", "own/early.py", "by_path.py", "late.py"] {
            let original = scratch.read(name);
            scratch.write(name, original.clone() + "\n# Changed.\n");
            let before = scratch.files();
            scratch.run(&line).refuses(&[&format!("{name} has changed"), "another --out"]);
            assert!(scratch.files() == before, "{job}: {name}");
            scratch.write(name, original);
        }
        scratch.write("unused.py", "# Changed.");
        scratch.run(&line).exits(0);
    }
}

#[test]
fn a_changed_scenario_is_named_and_resuming_is_not_advised() {
    let (scratch, model) = scripted_policy("10", 1);
    scratch.write("second.py", scratch.read("policy.py"));
    scratch.write(
        "two.toml",
        "[scenario.a]\nmodel = 'python:policy.py'\n[scenario.b]\nmodel = 'python:second.py'",
    );
    let line = format!("run two.toml {} {SMALL} --out study", model.replace("--model python:policy.py", ""));
    scratch.run(&line).exits(0);
    scratch.write("second.py", scratch.read("second.py").replace("spend(10", "spend(90"));
    assert!(!scratch.run(&line).refuses(&["second.py has changed"]).stderr.contains("--resume"));
    scratch.run(&format!("{line} --resume --only a")).refuses(&["second.py has changed"]);
}

#[test]
fn a_run_without_checksums_refuses_a_module_that_is_newer_than_it() {
    let (scratch, model) = policy_with_modules();
    scratch.run(&format!("run {model} {SMALL} --out run")).exits(0);
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest.as_object_mut().unwrap().remove("source_modules");
    scratch.write("run/run.json", manifest.to_string());
    let module = std::fs::File::options().write(true).open(scratch.path("own/early.py")).unwrap();
    module.set_modified(std::time::SystemTime::now() + Duration::from_secs(5)).unwrap();
    scratch.run("run --resume --out run").refuses(&["early.py has changed"]);
}

#[test]
fn a_module_of_the_same_name_from_another_folder_is_other_code() {
    let (mut scratch, model) = with_policy(&format!(
        "{SCRIPTED_CLOCK}import helper\ndef infer(observation):\n    spend(10)\n    return [0]"
    ));
    scratch.write("one/helper.py", "");
    scratch.write("two/helper.py", "# Another one.");
    scratch.variables.push(("PYTHONPATH", "one".into()));
    scratch.run(&format!("run {model} {TINY} --out run")).exits(0);
    scratch.variables.push(("PYTHONPATH", "two".into()));
    scratch.run("run --resume --out run").refuses(&["helper.py has changed"]);
    scratch.run("check run").exits(3);
}

#[test]
fn a_run_without_a_measured_call_may_start_again() {
    for resume in ["", "--resume"] {
        let (scratch, model) = with_policy("def infer(observation): 1 / 0");
        let line = format!("run {model} --lengths 8 --samples 2 --warmup 9 --out run --json {resume}");
        scratch.run(&line).refuses(&["ZeroDivisionError"]);
        scratch.write("policy.py", "def infer(observation): return [0]");
        assert_eq!(scratch.run(&line).exits(0).json()["status"], "complete");
        assert!(scratch.table("run/samples.csv").iter().all(|row| row["status"] == "ok"));
    }
}

#[test]
fn a_call_that_was_late_when_the_run_was_killed_is_a_miss() {
    // At 0.01 Hz, the kill comes early in the call.
    for (target_hz, misses) in [(10.0, 1), (0.01, 0)] {
        let hang = "(open('hung', 'w').write('x') + time.sleep(600) if calls == 9 and not os.path.exists('hung') else 10)";
        let (scratch, model) = scripted_policy(hang, 1);
        let flags =
            format!("--lengths 8 --samples 20 --repeats 1 --target-hz {target_hz} --max-latency-ms 90000");
        let mut child = scratch.command(&format!("run {model} {flags} --out run")).spawn().unwrap();
        wait_until(|| scratch.path("hung").exists());
        std::thread::sleep(Duration::from_millis(500));
        wait_until(|| misses == 0 || scratch.read_so_far("run/in-flight.json").contains("\"step\":8"));
        child.kill().and_then(|()| child.wait()).unwrap();
        for _ in 0..2 {
            let found = scratch.run("run --resume --out run --json").exits(0).json();
            let row = &found["summary"][0];
            assert_eq!((&row["failed_steps"], &row["n_steps"]), (&misses.into(), &20.into()));
            assert_eq!(found["verdict"] == "fail", misses == 1);
            assert!(
                found["notes"].to_string().contains("resumed")
                    && !scratch.path("run/in-flight.json").exists()
            );
        }
    }
}

#[test]
fn resuming_finishes_a_scenario_that_was_cut_off_or_never_marked_complete() {
    let (scratch, model) = scripted_policy("10", 1);
    scratch.write("two.toml", "[scenario.a]\n[scenario.long]\nduration = '1s'\ntarget_hz = 5");
    let line = format!("run two.toml {model} --lengths 8 --samples 8 --out study --resume");
    scratch.run(&line).exits(0);
    let manifests = ["study/a/run.json", "study/long/run.json"];
    for name in manifests {
        scratch.write(name, scratch.read(name).replace("\"complete\"", "\"running\""));
    }
    let calls = scratch.read("study/a/samples.csv");
    scratch.run(&line).exits(0);
    assert!(manifests.iter().all(|name| read_json(scratch.path(name))["status"] == "complete"));
    assert!(
        scratch.read("study/a/samples.csv") == calls
            && scratch.path("study/long-unfinished/samples.csv").exists()
    );
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn after_a_full_disk_each_job_advises_its_own_command_with_its_folder_quoted() {
    for job in ["run", "limit", "tune --try cameras=1"] {
        let (scratch, model) = scripted_policy("10", 1);
        let model = model.replace("@python", "\"$1\"");
        let script = format!(
            "trap '' XFSZ; ulimit -f 16; exec \"$0\" {job} {model} --lengths 8 --samples 2 --repeats 200 --out 'my runs'"
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_vlaprof"), python()]).current_dir(scratch.path(""));
        let advice = format!("`vlaprof {} --resume --out 'my runs'`", job.split(' ').next().unwrap());
        assert_eq!(finish(&mut shell).refuses(&[&advice]).stderr.matches("--resume").count(), 1, "{job}");
    }
}
