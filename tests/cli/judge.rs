//! No pass without evidence: ordinary ways to a false verdict, each with its right answer.

use serde_json::{Value, json};

use crate::python::{SCRIPTED_CLOCK, scripted_policy, with_policy};
use crate::support::{Scratch, TINY, assert_near, number, read_json, wait_until, warning_codes};

pub const OWN_HEADER: &str = "phase,status,sample_id,variant_id,scheduled_ms,start_ms,e2e_ms";

fn write_table(scratch: &Scratch, name: &str, header: &str, rows: impl Iterator<Item = String>) {
    scratch.write(name, format!("{header}\n{}", rows.collect::<Vec<_>>().join("\n")));
}

#[test]
fn the_gate_sees_a_slow_tail_at_any_size() {
    let scratch = Scratch::new();
    for (name, factor) in [("before", 1), ("after", 10)] {
        let ms = |row: u32| (20 + row * 7 % 3) * if row.is_multiple_of(5) { factor } else { 1 };
        write_table(&scratch, name, "e2e_ms", (0..100_001).map(|row| ms(row).to_string()));
    }
    let found =
        scratch.run("compare before after --fail-if-slower 5% --accept queue_pops --json").exits(1).json();
    for figure in ["e2e_ms_mean", "e2e_ms_pooled_p50", "e2e_ms_pooled_p95"] {
        let estimate = &found["runs"][1][figure];
        assert!(number(&estimate["ci95_low"]) <= number(&estimate["value"]), "{figure}");
    }
    assert_eq!(found["runs"][1]["against"]["p95_ratio"]["value"], 10.0);
}

#[test]
fn the_gate_passes_nothing_that_it_did_not_compare() {
    let scratch = Scratch::new();
    let write = |name: &str, lengths: &[u32], ms: fn(u32, u32) -> u32| {
        let cells = (0..200).flat_map(|sample| lengths.iter().map(move |&length| (sample, length)));
        let rows = cells.map(|(sample, length)| format!("{sample},{length},{}", ms(sample, length)));
        write_table(&scratch, name, "sample_id,L_input,e2e_ms", rows);
    };
    write("before", &[16, 128], |_, length| length);
    write("short", &[16], |_, length| length);
    write("tail", &[16, 128], |sample, length| if length == 16 && sample % 5 == 0 { 64 } else { length });
    write("pops", &[16], |sample, _| if sample % 50 == 0 { 5000 } else { 1 });
    let gate = |runs: &str, code: i32| {
        scratch.run(&format!("compare {runs} --fail-if-slower 5%")).exits(code).stdout
    };
    assert!(gate("before short", 3).contains("128 tokens of before has nothing"));
    assert!(gate("before short --accept missing_variant", 0).contains("--accept overruled missing_variant"));
    gate("before short --accept mismatch,other_rate,unknown_rate,light_load,unverified_checkpoint", 3);
    gate("short before", 0);
    assert!(gate("before tail", 1).contains("the p95 of tail at 16 tokens"));
    assert!(gate("short pops", 3).contains("queue pops"));
    write("failing", &[16], |_, _| 0);
    assert!(gate("short failing", 1).contains("200 of 200"));
    gate("failing short", 3);
    for (name, shift) in [("scattered", 0), ("alike", 5)] {
        write_table(&scratch, name, "e2e_ms", (0..12).map(|row| (10 << ((row + shift) * 5 % 6)).to_string()));
    }
    assert!(gate("scattered alike", 3).contains("may take up to"));
}

#[test]
fn a_soak_has_its_worst_variants_verdict() {
    let scratch = Scratch::new();
    let row = |call: usize| {
        let (variant, turn) = (call % 8, call / 8);
        let ms = if variant == 7 && turn % 5 == 0 { 101 } else { 50 };
        format!("measure,ok,{},L{:03},{2},{2},{ms}", turn % 64, 16 * (variant + 1), 100 * call)
    };
    let rows: Vec<String> = (0..4000).map(row).collect();
    scratch.forge_run("soak", "soak", json!({"lengths": "16:128:16"}), OWN_HEADER, &rows);
    let found = scratch.run("check soak --json").exits(1).json();
    assert_eq!((&found["miss_rate"], &found["variants"][7]["miss_rate"]), (&0.025.into(), &0.2.into()));
    assert!(found["verdict_reason"].as_str().unwrap().starts_with("at 128 tokens"));
}

#[test]
fn a_run_that_broke_off_does_not_pass_and_one_cut_short_may() {
    let scratch = Scratch::new();
    let rows: Vec<String> = (0..400).map(|sample| format!("measure,ok,{sample},L008,,,50")).collect();
    scratch.forge_run("sweep", "run", json!({"lengths": 8, "samples": 500, "repeats": 1}), OWN_HEADER, &rows);
    let mut manifest = read_json(scratch.path("run/run.json"));
    for (status, code) in
        [("time_limit", 0), ("interrupted", 0), ("failed", 3), ("running", 3), ("complete", 3)]
    {
        manifest["status"] = status.into();
        scratch.write("run/run.json", manifest.to_string());
        assert_eq!(
            scratch.run("check run --json").exits(code).json()["max_hz"].is_null(),
            code == 3,
            "{status}"
        );
    }
    let dying = (0..1000).map(|row| if row < 997 { "ok,50" } else { "error," }.to_owned());
    let found = scratch.check("status,e2e_ms", dying, "");
    assert!(found["verdict"] == "inconclusive" && warning_codes(&found).contains(&"incomplete_run"));
}

#[test]
fn a_chunk_that_the_policy_does_not_return_gives_no_pass() {
    let (scratch, model) = scripted_policy("1", 1);
    let flags = "--lengths 8 --mode async --chunk 50 --target-hz 250 --max-miss-rate 0.5 --json";
    let run = scratch.run(&format!("run {model} {flags} --samples 20 --out run")).exits(0).json();
    assert!(run["verdict"] == "inconclusive" && warning_codes(&run).contains(&"chunk_mismatch"));
    scratch.run("check run --mode step --target-hz 1").exits(0);
    // A soak keeps real time, so on a slow machine it may fail outright.
    let soak = scratch.run(&format!("soak {model} {flags} --duration 2s")).json();
    assert!(soak["verdict"] != "pass" && warning_codes(&soak).contains(&"chunk_mismatch"));
}

#[test]
fn a_backlog_belongs_to_the_rate_that_made_it() {
    let scratch = Scratch::new();
    // One call seems to overlap the next, as a clock's jitter makes it.
    let steady = || {
        (0..300).map(|call| {
            format!("{},{},{}", f64::from(call) * 1000.0 / 30.0, 40 * call, if call == 297 { 42 } else { 40 })
        })
    };
    let check = |flags: &str| scratch.check("scheduled_ms,start_ms,e2e_ms", steady(), flags);
    let found = check("--target-hz 30");
    assert_eq!(found["verdict"], "fail");
    assert_near(&found["max_hz"], 24.5, 0.5);
    assert_eq!(
        [&check("--target-hz 10")["verdict"], &check("--target-hz 25.1")["verdict"]],
        ["pass", "fail"]
    );

    // Every hundredth call takes 400 ms. At T ms apart, that makes (400 - T) / (T - 10) calls late in all.
    let stalling =
        || (0..4000).map(|call| format!("{0},{0},{1}", 500 * call, if call % 100 == 50 { 400 } else { 10 }));
    let check = |hz: f64| {
        scratch.check(
            "scheduled_ms,start_ms,e2e_ms",
            stalling(),
            &format!("--target-hz {hz} --accept queue_pops"),
        )
    };
    let found = check(20.0);
    assert_eq!(found["variants"][0]["deadline_misses"], 40 * 9);
    assert_eq!(check(number(&found["max_hz"]))["verdict"], "pass");
}

#[test]
fn lateness_that_no_backlog_explains_counts_at_every_rate() {
    let rows = (0..300).map(|call| format!("{},{},10", 100 * call, 100 * call + 60));
    assert_eq!(
        Scratch::new().check("scheduled_ms,start_ms,e2e_ms", rows, "--target-hz 20")["verdict"],
        "fail"
    );
}

#[test]
fn a_paced_run_claims_nothing_about_calls_back_to_back() {
    let (scratch, model) = with_policy("def infer(observation): return [0]");
    for (flag, claims) in [("", true), ("--paced", false)] {
        let stdout =
            scratch.run(&format!("run {model} {TINY} --target-hz 100 --verbose {flag}")).exits(0).stdout;
        assert_eq!(stdout.contains("Back to back"), claims, "{stdout}");
    }
}

#[test]
fn a_run_killed_while_loading_is_not_resumed_as_another() {
    let (scratch, model) = with_policy("open('loading', 'w').write('x'); time.sleep(600)");
    let mut child = scratch.command(&format!("run {model} --out run")).spawn().unwrap();
    wait_until(|| !scratch.read_so_far("loading").is_empty());
    child.kill().and_then(|()| child.wait()).unwrap();
    for arguments in ["--out run", "run"] {
        scratch.run(&format!("run --resume {arguments} {TINY}")).refuses(&["no run to resume"]);
    }
}

#[test]
fn each_dimension_of_an_action_has_its_own_tolerance() {
    let scratch = Scratch::new();
    for (name, joint, gripper) in
        [("a", 0.01, 255.0), ("flipped", -0.01, 255.0), ("rounded", 0.01, 255.00002)]
    {
        scratch.copy("format-1/sweep", name);
        let mut lines = scratch.json_lines(&format!("{name}/outputs.jsonl"));
        lines.iter_mut().for_each(|line| line["actions"] = json!([[joint, gripper]]));
        scratch.write(
            &format!("{name}/outputs.jsonl"),
            lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
    }
    let found = scratch.run("compare a flipped rounded --json").json();
    assert_eq!([1, 2].map(|run| found["runs"][run]["against"]["agreement"]["agrees"].clone()), [false, true]);
}

#[test]
fn error_codes_and_times_of_zero_are_failed_steps() {
    let scratch = Scratch::new();
    let found = scratch.run("check @logs/failed-requests.json --target-hz 2 --json").exits(1).json();
    assert_eq!(found["variants"][0]["failed_steps"], 72);
    assert_near(&found["variants"][0]["e2e_ms_median"], 297.1, 0.05);
    let found = scratch.run("compare @logs/healthy-requests.csv @logs/failed-requests.json --json").json();
    assert_eq!(found["runs"][1]["against"]["outcome"], "slower");

    for (header, good, bad, failed) in [
        ("error,e2e_ms", "0,50", "503,2", 10),
        ("error,e2e_ms", ",50", "503.0,", 10),
        ("status,e2e_ms", "200,50", "429,2", 10),
        ("status_code,e2e_ms", "204,50", "0,2", 10),
        ("Status,e2e_ms", "200 OK,50", "500 Internal Server Error,2", 10),
        ("status,e2e_ms", "0,50", "14,2", 10),
        ("exit_code,e2e_ms", "0,50", "-9,2", 10),
        ("ok,e2e_ms", "True,50", "False,2", 10),
        ("error_code,error_msg,e2e_ms", ",,50", ",refused,2", 10),
        ("status_code,e2e_ms", "200,50", ",2", 10),
        ("http_code,e2e_ms", "200,50", "500,2", 10),
        ("result,e2e_ms", "0.25,50", "0.5,50", 0),
        ("code,e2e_ms", "17,50", "500,50", 0),
        ("status,e2e_ms", "0,50", "255,2", 10),
        ("e2e_ms", "50", "0.0", 10),
        ("prefill_ms,decode_ms", "20,30", "0,0", 10),
        // A tracking error, which may happen to be whole.
        ("error,e2e_ms", "0.25,50", "1,50", 0),
    ] {
        let rows = (0..100).map(|row| if row % 10 == 0 { bad } else { good }.to_owned());
        let row = &scratch.check(header, rows, "")["variants"][0];
        assert_eq!(
            (&row["failed_steps"], &row["e2e_ms_mean"]),
            (&failed.into(), &50.into()),
            "{header} {bad}"
        );
    }
    scratch.write("flags.csv", "status,e2e_ms\n1,50\n0,50");
    scratch.run("check flags.csv").refuses(&["ambiguous", "--map success="]);
    assert_eq!(
        scratch.run("check flags.csv --map success=status --json").json()["variants"][0]["failed_steps"],
        1
    );
}

#[test]
fn a_restarted_policy_is_warmed_up_again() {
    let source = "def infer(observation):\n    global calls\n    calls += 1\n    spend(2000 if calls < 3 else 5)\n    \
         if calls == 6 and not os.path.exists('done'):\n        open('done', 'w'); os._exit(1)\n    return [0]";
    let (scratch, model) = with_policy(&format!("{SCRIPTED_CLOCK}{source}"));
    let found =
        scratch.run(&format!("run {model} --lengths 8 --samples 10 --repeats 1 --json")).exits(0).json();
    let row = &found["summary"][0];
    assert_eq!([&row["e2e_ms_max"], &row["n_steps"], &row["failed_steps"]], [5, 10, 1]);
    assert!(warning_codes(&found).contains(&"restarts"));
}

#[test]
fn a_restart_loop_is_named() {
    let source = "def infer(observation):\n    global calls\n    calls += 1\n    time.sleep(600 if calls == 2 else 0)\n    \
         return [0]";
    let (scratch, model) = with_policy(source);
    for warmup in [0, 3] {
        scratch
            .run(&format!("run {model} --lengths 8 --timeout 200ms --first-timeout 60s --warmup {warmup}"))
            .refuses(&["restart loop", "--timeout"]);
    }
}

#[test]
fn variants_with_samples_of_their_own_are_compared_unpaired() {
    let scratch = Scratch::new();
    for (name, factor) in [("a", 1), ("slow", 2)] {
        let rows = (0..200).map(|row| format!("{row},v{},{}", row % 2, factor * (40 + 20 * (row % 2))));
        write_table(&scratch, name, "sample_id,variant_id,e2e_ms", rows);
    }
    let found = scratch.run("compare a a slow --json").exits(0).json();
    for (run, speedup) in [(1, 1.0), (2, 0.5)] {
        assert_eq!(found["runs"][run]["against"]["paired"], false);
        assert_near(&found["runs"][run]["against"]["speedup"]["value"], speedup, 1e-9);
    }
}

#[test]
fn a_periodic_pause_passes_once_it_is_accepted() {
    let scratch = Scratch::new();
    let doubted = scratch.run("check @logs/gc-pauses.csv --target-hz 30").exits(3);
    assert!(
        ["queue pops", "periodic pause", "--accept queue_pops"]
            .iter()
            .all(|words| doubted.stderr.contains(words))
    );
    let found =
        scratch.run("check @logs/gc-pauses.csv --target-hz 30 --accept queue_pops --json").exits(0).json();
    assert_eq!(
        (&found["variants"][0]["deadline_misses"], &found["accepted"]),
        (&18.into(), &json!(["queue_pops"]))
    );
    assert!(found["headline"].as_str().unwrap().ends_with("--accept overruled queue_pops."));
    scratch.run("check @logs/gc-pauses.csv --target-hz 30 --accept truncation").exits(3);
    scratch.run("check @logs/gc-pauses.csv --accept queue_pop").refuses(&["queue_pops"]);
}

#[test]
fn a_stage_that_outlasts_its_step_withholds_the_pass() {
    let found = Scratch::new().check("prefill_ms,e2e_ms", vec!["250,0.3".into(); 100], "");
    assert_eq!((&found["verdict"], &found["max_hz"]), (&"inconclusive".into(), &Value::Null));
}

#[test]
fn a_pass_says_how_long_it_watched() {
    let scratch = Scratch::new();
    let found = scratch.check("e2e_ms", vec!["50".into(); 600], "");
    assert_eq!(found["watched_s"], 30);
    assert!(
        found["headline"]
            .as_str()
            .unwrap()
            .contains("lasted 30 s, so it may have missed a rare stall of over 250 ms")
    );
    // Calls 2 s apart, with an hour's pause of which ten intervals count.
    let starts = (0..100).map(|call| format!("{},50", 2000 * call + if call < 50 { 0 } else { 3_600_000 }));
    assert_near(&scratch.check("start_ms,e2e_ms", starts, "")["watched_s"], 98.0 * 2.0 + 20.05 + 0.05, 1e-9);
}

#[test]
fn a_wandering_log_is_unproven_and_names_its_method() {
    let scratch = Scratch::new();
    let check = |order: fn(u32) -> u32, flags: &str| {
        scratch.check(
            "e2e_ms",
            (0..1000).map(|row| (70.0 + 25.0 * (f64::from(order(row)) / 100.0).sin()).to_string()),
            flags,
        )
    };
    let (wandering, shuffled) = (check(|row| row, ""), check(|row| row * 383 % 1000, ""));
    for (found, verdict, method) in
        [(&wandering, "inconclusive", "effective_size_bootstrap"), (&shuffled, "pass", "bootstrap")]
    {
        assert_eq!([&found["verdict"], &found["variants"][0]["interval_method"]], [verdict, method]);
    }
    assert_eq!(check(|row| row, &format!("--target-hz {}", wandering["max_hz"]))["verdict"], "pass");
}

#[test]
fn a_policy_that_hangs_for_good_does_not_pass_when_it_is_interrupted() {
    let source = "def infer(observation):\n    global calls\n    calls += 1\n    if calls > 400:\n        \
         open('hung', 'w').write('x'); time.sleep(600)\n    return [0]";
    let (scratch, model) = with_policy(source);
    let flags = "--lengths 8 --samples 500 --repeats 1 --target-hz 1 --timeout 2s --out run";
    let mut child = scratch.command(&format!("run {model} {flags}")).spawn().unwrap();
    wait_until(|| !scratch.read_so_far("hung").is_empty());
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    child.wait().unwrap();
    assert!(scratch.run("check run").exits(3).stdout.contains("the run ended with"));
}

#[test]
fn queue_pops_are_seen_beside_a_slower_variant_and_among_stray_stalls() {
    let scratch = Scratch::new();
    let pops =
        |call: u32| if call.is_multiple_of(100) || [150, 333, 512, 777].contains(&call) { 90 } else { 3 };
    let rows = (0..1000).flat_map(|call| [format!("pops,{}", pops(call)), "steady,31".into()]);
    let found = scratch.check("variant_id,e2e_ms", rows, "");
    assert_eq!([0, 1].map(|variant| found["variants"][variant]["verdict"].clone()), ["inconclusive", "pass"]);
}
