//! Scenarios and `compare`.

use serde_json::Value;

use crate::python::{SCRIPTED_CLOCK, with_policy};
use crate::support::{Scratch, TINY, assert_near, items, number, read_json};

#[test]
fn a_slowdown_counts_only_beyond_the_noise_floor() {
    let scratch = Scratch::new();
    for (name, factor) in [("a", 1.0), ("again", 1.04), ("slow", 1.5)] {
        let rows: String = (0..20)
            .map(|sample| format!("{sample},{},{}\n", 10.0 * factor, factor * f64::from(40 + sample)))
            .collect();
        scratch.write(name, format!("sample_id,decode_ms,e2e_ms\n{rows}"));
    }
    assert!(
        scratch
            .run("compare a again --fail-if-slower 2% --out out")
            .exits(3)
            .stdout
            .contains("no difference shown")
    );
    assert!(scratch.run("compare a again").exits(0).stdout.ends_with("of each speed-up includes 1.\n"));
    scratch.run("compare a again --fail-if-slower 2% --noise-floor 1%").exits(1);
    let tail: String = (0..60)
        .map(|row| format!("{},{}\n", row / 3, if row % 3 == 0 { 500 } else { 40 + row / 3 }))
        .collect();
    scratch.write("tail", format!("sample_id,e2e_ms\n{tail}"));
    assert!(scratch.run("compare a tail --fail-if-slower 5%").exits(1).stdout.contains("the p95 of tail"));
    scratch.run("compare a slow --fail-if-slower 60%").exits(0);
    scratch.run("compare a slow --fail-if-slower 5").refuses(&["5%"]);
    let found = scratch.run("compare a again slow --fail-if-slower 5% --json").exits(1).json();
    assert_eq!(
        items(&found["runs"]).iter().map(|run| number(&run["rank"])).collect::<Vec<_>>(),
        [1.0, 1.0, 3.0]
    );
    assert!(found["notes"].to_string().contains("under 10 s"));
    let against = &found["runs"][2]["against"];
    assert_near(&against["speedup"]["value"], 1.0 / 1.5, 1e-9);
    assert_near(&against["speedup"]["ci95_high"], 1.1 / 1.5, 1e-9);
    assert_near(&against["differences_ms"]["decode_ms"]["value"], 5.0, 1e-9);
    assert!(
        scratch.path("out/plots/speedup.png").exists()
            && scratch.read("out/reports/report.md").contains("noise floor of 10%")
    );
}

#[test]
fn runs_whose_own_speed_wanders_need_a_larger_difference() {
    let scratch = Scratch::new();
    let write = |name: &str, ms: fn(u32) -> u32| {
        let rows: String = (0..64).map(|sample| format!("{sample},{}\n", ms(sample))).collect();
        scratch.write(name, format!("sample_id,e2e_ms\n{rows}"));
    };
    write("before", |_| 100);
    // The same times in another order: a spell at the old speed, or a quarter of the inputs that are as fast.
    write("wandering", |sample| if sample < 16 { 100 } else { 130 });
    write("steady", |sample| if sample % 4 == 0 { 100 } else { 130 });
    scratch.run("compare before steady --fail-if-slower 5%").exits(1);
    let found = scratch.run("compare before wandering --fail-if-slower 5% --json").exits(3).json();
    // Two of eight stretches lie ln 1.3 below the rest, and t is 2.3646 at seven degrees of freedom.
    let wander = 2.3646 * 1.3f64.ln() * (1.5f64 / 7.0).sqrt();
    assert_near(&found["runs"][1]["against"]["noise_margin"], 1.1 * wander.exp() - 1.0, 1e-4);
}

#[test]
fn the_gate_passes_no_run_that_turns_slow_or_fails_more() {
    let scratch = Scratch::new();
    let write = |name: &str, slow_ms: u32, failures: u32| {
        let row = |sample: u32| {
            let status = if sample.is_multiple_of(2) && sample < 2 * failures { "error" } else { "ok" };
            format!("{sample},{status},{}\n", if sample < 40 { 20 } else { slow_ms })
        };
        scratch.write(name, format!("sample_id,status,e2e_ms\n{}", (0..64).map(row).collect::<String>()));
    };
    write("before", 20, 1);
    for (slow_ms, failures, code) in [(20, 1, 0), (200, 1, 1), (30, 1, 3), (20, 2, 3), (20, 32, 1)] {
        write("after", slow_ms, failures);
        let ran = scratch.run("compare before after --fail-if-slower 5%").exits(code);
        assert!(!ran.stderr.contains("queue_pops"), "{}", ran.stderr);
    }
    write("after", 200, 1);
    assert!(scratch.run("compare before after").stdout.ends_with("at least 10 times that of before.\n"));
}

#[test]
fn scenarios_take_turns_and_a_fast_wrong_one_stands_out() {
    let source = "def infer(observation):\n    steps = observation['denoise_steps']\n    spend(steps)\n    \
         open('turns', 'a').write(str(steps))\n    return [[0, steps]]";
    let (scratch, model) = with_policy(&format!("{SCRIPTED_CLOCK}{source}"));
    let scenarios = "[[scenario]]\nname = 'full'\ndenoise_steps = 8\n[[scenario]]\nname = '../half'\ndenoise_steps = \
         4\n[[scenario]]\nname = 'gone'\nimages = 'nowhere'";
    scratch.write("study.toml", format!("lengths = 8\nsamples = 8\nrepeats = 1\nwarmup = 0\n{scenarios}"));
    let ran = scratch.run(&format!("run study.toml {model} --take-turns --out study")).exits(0);
    assert_eq!(scratch.read("turns"), "8844448888444488");
    assert!(
        ran.stdout.ends_with(
            "../half is faster than full, with a speed-up of 2.00 [2.00, 2.00], but ITS OUTPUTS DIFFER.\n"
        ),
        "{}",
        ran.stdout
    );
    assert!(!scratch.path("half").exists() && scratch.path("study/_half/reports/summary.json").exists());
    let found = read_json(scratch.path("study/reports/comparison.json"));
    assert!(number(&found["runs"][0]["resident_memory_over_rounds"]["after_run_mb"]["ci95_high"]) > 0.0);
    let against = &found["runs"][1]["against"];
    assert_eq!(
        (&against["run_to_run_noise"], &against["agreement"]["max_action_error"]),
        (&"rounds".into(), &4.into())
    );
    assert!(
        found["skipped"][0]["name"] == "gone"
            && found["skipped"][0]["reason"].as_str().unwrap().contains("nowhere")
    );
    scratch.run(&format!("run study.toml {model} --out study")).refuses(&["--resume"]);
    scratch.run(&format!("run study.toml {model} --out study --resume")).exits(0);
    assert_eq!(scratch.read("turns").len(), 16);
}

#[test]
fn shares_are_joined_and_mismatches_are_named() {
    let scratch = Scratch::new();
    scratch.write(
        "study.toml",
        "rounds = 1\n[scenario.greedy]\n[scenario.handed]\ndecode_device = 'cpu'\n[scenario.other]\nseed = 8",
    );
    for name in ["greedy", "handed", "other"] {
        scratch.run(&format!("run study.toml {TINY} --only {name} --out {name}")).exits(0);
    }
    let mut manifest = read_json(scratch.path("other/other/run.json"));
    manifest["host"] = "elsewhere".into();
    scratch.write("other/other/run.json", manifest.to_string());
    let found = scratch.run("compare other handed greedy --json").exits(0).json();
    let [greedy, handed, other] = items(&found["runs"]) else { panic!("{found}") };
    assert!(
        items(&found["skipped"]).is_empty()
            && greedy["outputs_sha256"] == handed["outputs_sha256"]
            && greedy["outputs_sha256"] != other["outputs_sha256"]
    );
    assert!(
        handed["against"]["agreement"]["token_match_rate"] == 1
            && number(&handed["medians"]["kv_transfer_ms"]["value"]) > 0.0
    );
    assert_eq!((&other["against"]["paired"], &other["against"]["agreement"]), (&false.into(), &Value::Null));
    assert!(
        ["inputs differ", "hosts differ"]
            .iter()
            .all(|words| other["against"]["mismatches"].to_string().contains(words))
    );
}

#[test]
fn the_shipped_sweep_files_are_valid() {
    let scratch = Scratch::new();
    scratch.copy("../../variants", "variants");
    for name in ["default", "precision", "backends", "kv-transfer", "decoding"] {
        // Scenarios are checked in order, so a complaint about this last one clears all the others.
        let file = format!("variants/{name}.toml");
        scratch.write(&file, scratch.read(&file) + "\n[[scenario]]\nname = 'last'\nsamples = 0\n");
        scratch.run(&format!("run {file}")).refuses(&["the scenario \"last\" is not valid"]);
    }
}

#[test]
fn scenarios_that_differ_on_purpose_are_not_told_to_be_alike() {
    let scratch = Scratch::new();
    scratch.write("study.toml", "rounds = 1\n[scenario.one]\n[scenario.other]\nseed = 8");
    let advice = |line: &str| {
        let found = scratch.run(line).exits(0).json();
        let mismatch = items(&found["warnings"]).iter().find(|warning| warning["code"] == "mismatch");
        mismatch.unwrap()["advice"].to_string()
    };
    assert!(!advice(&format!("run study.toml {TINY} --out study --json")).contains("same inputs"));
    assert!(advice("compare study/one study/other --json").contains("same inputs"));
}

#[test]
fn junit_holds_the_gate_or_else_each_runs_rate() {
    let scratch = Scratch::new();
    for (name, ms) in [("a", 120), ("b", 60)] {
        let rows: String = (0..80).map(|row| format!("{row},{}\n", ms + row * 7 % 3)).collect();
        scratch.write(&format!("{name}.csv"), format!("sample_id,e2e_ms\n{rows}"));
    }
    let counts = |flags: &str, code| {
        let ran = scratch.run(&format!("compare {flags} --junit out/junit.xml")).exits(code);
        assert!(ran.stdout.contains("control rate") && !ran.stdout.contains(" at all"));
        ["<testcase ", "<failure ", "<error "].map(|tag| scratch.read("out/junit.xml").matches(tag).count())
    };
    assert_eq!(counts("a.csv b.csv", 0), [2, 1, 0]);
    assert_eq!(counts("a.csv b.csv --fail-if-slower 5%", 0), [1, 0, 0]);
    assert_eq!(counts("b.csv a.csv --fail-if-slower 5%", 1), [1, 1, 0]);
    scratch.run("compare a.csv b.csv --junit b.csv").refuses(&["overwrite"]);
}

#[test]
fn two_rounds_are_said_to_be_too_few_and_a_budget_is_no_reason_to_measure_again() {
    let scratch = Scratch::new();
    let scenarios = "[[scenario]]\nname = 'a'\n[[scenario]]\nname = 'b'\ntarget_hz = 5\n";
    scratch.write("two.toml", format!("lengths = 16\nsamples = 8\nrepeats = 1\nrounds = 2\n{scenarios}"));
    let ran = scratch.run("run two.toml --out two").exits(0);
    scratch.run("report two --latex").exits(0);
    for text in [ran.stdout, scratch.read("two/reports/summary.tex")] {
        assert!(
            text.contains("Three rounds are needed")
                && !text.contains("take turns")
                && !text.contains("as scenarios"),
            "{text}"
        );
    }
    let stderr = scratch.run("compare two/a two/b").exits(0).stderr;
    assert!(stderr.contains("different budgets") && !stderr.contains("same inputs"), "{stderr}");
}
