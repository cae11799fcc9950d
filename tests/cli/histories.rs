//! Runs as a history: their commits, `compare --trend`, and `--comment`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_near, can_run, finish, items, read_json};

const POLICY: &str = "def infer(observation):\n    return [[0.0]]\n";

#[test]
fn a_run_records_the_commit_of_its_policys_file() {
    if !can_run("git", &["--version"]) {
        return;
    }
    let scratch = Scratch::new();
    let policy = POLICY;
    scratch.write("code/policy.py", policy);
    let git = |arguments: &str| {
        let mut command = Command::new("git");
        command.args("-c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false".split(' '));
        finish(command.args(arguments.split(' ')).current_dir(scratch.path("code")))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    for arguments in ["init -q", "add policy.py", "commit -qm first"] {
        git(arguments);
    }
    let state_of = |out: &str, file: &str| {
        let flags = "--lengths 16 --samples 1 --repeats 1 --warmup 0";
        scratch
            .run(&format!("run --model python:code/{file} --python @python {flags} --out code/{out}"))
            .exits(0);
        let manifest = read_json(scratch.path(&format!("code/{out}/run.json")));
        [manifest["source_commit"].clone(), manifest["source_is_modified"].clone()]
    };
    let commit = json!(git("rev-parse HEAD"));
    assert_eq!(state_of("a", "policy.py"), [commit.clone(), json!(false)]);
    scratch.write("code/new.py", policy);
    assert_eq!(state_of("b", "new.py"), [commit.clone(), json!(true)]);
    assert_eq!(state_of("c", "policy.py"), [commit.clone(), json!(false)]);
    scratch.write("code/policy.py", format!("{policy}\n"));
    assert_eq!(state_of("d", "policy.py"), [commit, json!(true)]);
}

/// A run of that day in March, in a folder whose name does not sort as the days do. `edit` changes its manifest.
fn write_night(scratch: &Scratch, day: u32, decode_ms: f64, edit: Value) -> String {
    let name = format!("{:02}-a-folder-name-that-holds-a-whole-commit-hash-{}", day * 7 % 31, "e".repeat(40));
    let decode_ms = decode_ms + 0.4 * f64::from(day * 5 % 7);
    let row = |sample: u32| {
        format!("measure,ok,{sample},L016,{},10,{decode_ms}", 10.0 + decode_ms + 0.01 * f64::from(sample % 5))
    };
    let rows: Vec<String> = (0..64).map(row).collect();
    let (folder, settings) =
        (format!("nightly/{name}"), json!({"lengths": [16], "samples": 64, "repeats": 1}));
    scratch.forge_run(
        "sweep",
        &folder,
        settings,
        "phase,status,sample_id,variant_id,e2e_ms,prefill_ms,decode_ms",
        &rows,
    );
    let mut manifest = read_json(scratch.path(&format!("{folder}/run.json")));
    let own = json!({
        "created_utc": format!("2026-03-{day:02}T02:00:00Z"),
        "source_commit": format!("{day:02}abcdef0123"),
        "other_busy_cores": 50 + day,
    });
    for keys in [own, edit] {
        manifest.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    }
    scratch.write(&format!("{folder}/run.json"), manifest.to_string());
    name
}

/// Day 8 is slow, all days from the 19th are slower, and two days are of other conditions.
fn month() -> (Scratch, Vec<String>) {
    let scratch = Scratch::new();
    let night = |day: u32| match day {
        8 => write_night(&scratch, day, 70.0, json!({})),
        11 => write_night(&scratch, day, 80.0, json!({"host": "other"})),
        12 => write_night(&scratch, day, 80.0, json!({"workload_sha256": "other"})),
        _ => write_night(&scratch, day, if day < 19 { 40.0 } else { 48.0 }, json!({})),
    };
    let names = (1..=30).map(night).collect();
    (scratch, names)
}

#[test]
fn a_lasting_change_is_named_with_its_run_its_size_and_its_stage() {
    let (scratch, names) = month();
    scratch.write("nightly/crashed/run.json", "{");
    let found = scratch.run("compare nightly --trend --out out --json").exits(0).json();
    let [change] = items(&found["trend"]["changes"]) else { panic!("{}", found["trend"]) };
    assert_eq!(
        [&change["run"], &change["stage"], &change["source_commit"]],
        [&names[18], "decode", "19abcdef0123"]
    );
    assert_near(&change["change"], 8.0 / 51.2, 0.015);
    assert_eq!(
        items(&found["trend"]["outliers"]).iter().map(|outlier| &outlier["run"]).collect::<Vec<_>>(),
        [&names[7]]
    );
    assert_eq!(
        items(&found["trend"]["histories"]).iter().map(|own| items(&own["runs"]).len()).collect::<Vec<_>>(),
        [28, 1, 1]
    );
    assert_eq!(found["skipped"][0]["name"], "crashed");
    assert!(scratch.read("out/plots/trend.svg").contains("p95"));
}

#[test]
fn the_gate_of_a_history_holds_the_latest_run_against_those_before() {
    let (scratch, _) = month();
    scratch.run("compare nightly --trend --fail-if-slower 10%").exits(0);
    write_night(&scratch, 31, 75.0, json!({}));
    assert!(
        scratch
            .run("compare nightly --trend --fail-if-slower 10%")
            .exits(1)
            .stdout
            .contains("The latest run")
    );
    // A night that is only less slow than the one before does not pass.
    write_night(&scratch, 30, 120.0, json!({}));
    scratch.run("compare nightly --trend --fail-if-slower 10%").exits(1);
    write_night(&scratch, 31, 48.0, json!({"host": "new"}));
    scratch.run("compare nightly --trend --fail-if-slower 10%").exits(3);
}

#[test]
fn a_crashed_night_withholds_the_gates_pass_until_a_later_run() {
    for (day, exit) in [(3, 0), (31, 3)] {
        let (scratch, _) = month();
        let name = write_night(&scratch, day, 40.0, json!({}));
        scratch.write(&format!("nightly/{name}/samples.csv"), "");
        let found = scratch.run("compare nightly --trend --fail-if-slower 10% --json").exits(exit).json();
        assert_eq!(found["skipped"][0]["name"], name);
    }
}

#[test]
fn two_set_ups_that_take_turns_are_two_histories_and_both_are_gated() {
    let scratch = Scratch::new();
    for day in 1..=20 {
        let (precision, decode_ms) =
            if day % 2 == 0 { ("int8", 10.0) } else { ("f32", if day > 15 { 60.0 } else { 40.0 }) };
        write_night(&scratch, day, decode_ms, json!({"policy": {"precision": precision}}));
    }
    let found = scratch.run("compare nightly --trend --fail-if-slower 10% --json").exits(1).json();
    assert_eq!(
        items(&found["trend"]["changes"]).iter().map(|change| &change["source_commit"]).collect::<Vec<_>>(),
        ["17abcdef0123"]
    );
}

#[test]
fn many_runs_with_long_names_fit_120_columns_and_share_their_warnings() {
    let (scratch, _) = month();
    for flags in ["", "--trend"] {
        let ran = scratch.run(&format!("compare nightly {flags}")).exits(0);
        let in_tables = || ran.stdout.lines().filter(|line| line.starts_with("  "));
        assert!(
            in_tables().count() > 30 && in_tables().all(|line| line.chars().count() <= 120),
            "{}",
            ran.stdout
        );
        assert_eq!(ran.stderr.matches("[busy_machine]").count(), 1);
    }
}

#[test]
fn a_comment_has_the_verdict_the_change_and_the_stage_in_about_ten_lines() {
    let (scratch, names) = month();
    let two = format!("compare nightly/{} nightly/{} --fail-if-slower 5%", names[0], names[7]);
    for (line, words) in [
        (two.as_str(), ["FAIL", "(+57.7%)", "is decode"]),
        ("compare nightly", ["slowest 3 of 29", "changes by", "is decode"]),
        ("compare nightly --trend", ["commit 19abcdef", "% slower", "is decode"]),
        ("check @logs/camera-stalls.csv --target-hz 30", ["FAIL", "p95", "causes the misses"]),
    ] {
        scratch.run(&format!("{line} --comment comment.md"));
        let comment = scratch.read("comment.md");
        assert!(
            words.iter().all(|words| comment.contains(words)) && comment.lines().count() <= 11,
            "{comment}"
        );
    }
    scratch.run(&format!("{two} --comment nightly/{}/run.json", names[3])).refuses(&["overwrite"]);
}

#[test]
fn a_users_text_in_a_comment_mentions_no_one_and_shows_no_image() {
    let scratch = Scratch::new();
    let name = "@team #12 ![x](http://example.com/x.png) <img src=x> :tada:";
    let row = |step: u32| if step < 80 { "www.example.com,200".to_owned() } else { format!("{name},300") };
    scratch.check("variant_id,e2e_ms", (0..160).map(row), "--comment comment.md");
    let comment = scratch.read("comment.md");
    assert!(comment.contains("team"), "{comment}");
    for active in ["@team", "#12", "![", "://", "<img", "www.e", ":tada"] {
        assert!(!comment.contains(active), "{active}: {comment}");
    }
}
