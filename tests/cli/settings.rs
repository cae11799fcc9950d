//! A setting is used, or refused by name.

use serde_json::json;

use crate::support::{Scratch, read_json};

#[test]
fn a_command_refuses_the_keys_that_it_does_not_use() {
    let scenarios = "[[scenario]]\nname = 'a'\n";
    for (command, file, words) in [
        ("soak", "dry_run = true", ["dry_run", "`vlaprof run`"]),
        ("limit", "dry_run = true", ["dry_run", "sweep file"]),
        ("tune --try cameras=1", "layers = true", ["layers", "`vlaprof run`"]),
        ("run", "duration = '1s'", ["duration", "`vlaprof soak`"]),
        ("run", "try = 'cameras=1,2'", ["try", "`vlaprof tune`"]),
        ("run", "max_steps = 10", ["max_steps", "`vlaprof limit`"]),
        ("run", "clients = 2", ["clients", "`vlaprof limit` or `vlaprof soak`"]),
        ("run", "fail_if_slower = '5%'", ["fail_if_slower", "scenarios"]),
        ("run", &format!("duration = '1s'\n{scenarios}duration = '2s'"), ["duration", "sweep file"]),
        ("run --duration 1s", scenarios, ["--duration", "soak"]),
        ("run", &format!("{scenarios}min_free_memory_mb = 9"), ["min_free_memory_mb", "no soak"]),
        ("soak --resume", "", ["--resume", "drop it"]),
        ("soak --repeats 2", "", ["--repeats", "`vlaprof run`"]),
        ("limit", "reference = 16", ["reference", "`vlaprof run`"]),
        ("limit", "duration = '1s'", ["--duration", "--clients"]),
    ] {
        let scratch = Scratch::new();
        scratch.write("sweep.toml", file);
        scratch.run(&format!("{command} sweep.toml --out out")).refuses(&words);
        assert!(!scratch.path("out").exists(), "{command}: {file}");
    }
}

#[test]
fn every_command_takes_the_file_of_init() {
    let scratch = Scratch::new();
    scratch.run("init").exits(0);
    scratch.run("soak sweep.toml --lengths 8 --samples 2 --duration 1s --target-hz 0.5 --out soak").exits(3);
}

#[test]
fn help_lists_only_what_the_command_uses() {
    let lists = |command: &str, flag: &str| {
        let help = Scratch::new().run(&format!("{command} --help")).exits(0).stdout;
        help.lines().any(|line| line.split_whitespace().next() == Some(flag))
    };
    assert!(lists("run", "--resume") && lists("run", "--sweep") && lists("soak", "--duration"));
    assert!(!lists("soak", "--resume") && !lists("limit", "--sweep") && !lists("run", "--max-steps"));
}

#[test]
fn every_command_reads_a_model_in_the_same_way() {
    for command in ["run", "estimate", "act"] {
        Scratch::new().run(&format!("{command} --model lerobot:smolvla")).refuses(&["no folder smolvla"]);
    }
    Scratch::new().run("estimate --model python:policy.py").refuses(&["python:", "preset"]);
}

#[test]
fn a_seeded_preset_refuses_a_tokenizer_that_it_would_not_use() {
    Scratch::new().run("act --tokenizer @smolvlm/tokenizer.json").refuses(&["--tokenizer"]);
}

#[test]
fn a_stored_run_opens_with_a_code_that_accept_no_longer_takes() {
    let scratch = Scratch::new();
    scratch.copy("format-1/sweep", "run");
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest["settings"]["accept"] = json!(["drift", "mismatch"]);
    scratch.write("run/run.json", manifest.to_string());
    assert_eq!(scratch.run("report run --json").exits(0).json()["accepted"], json!([]));
}
