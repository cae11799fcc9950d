//! `run --layers`. scripts/check_torch.py covers torch's profiler.

use crate::python::{SCRIPTED_CLOCK, with_policy};
use crate::support::{Scratch, TINY, assert_near, items, number, read_json};

#[test]
fn the_engines_layers_count_all_its_work_and_are_no_measured_steps() {
    let scratch = Scratch::new();
    let found = scratch.run(&format!("run {TINY} --layers --out run --json")).exits(0).json();
    let rows = scratch.table("run/reports/layers.csv");
    let sum = |stage: &str, column: &str| -> f64 {
        rows.iter().filter(|row| row["stage"] == stage).map(|row| row[column].parse().unwrap_or(0.0)).sum()
    };
    for stage in ["prefill", "decode"] {
        assert_near(
            &found["summary"][1][format!("{stage}_gflop_median")],
            sum(stage, "gflop"),
            0.01 * sum(stage, "gflop"),
        );
        assert!((sum(stage, "share") - 1.0).abs() < 1e-9);
    }
    // Four layers, for each of the six tokens after the first.
    let down = rows
        .iter()
        .find(|row| row["stage"] == "decode" && row["module"].ends_with("layers.*.mlp.down_proj"))
        .unwrap();
    assert_eq!((down["operation"].as_str(), down["calls"].as_str()), ("product", "24"));
    assert!(down["roofline_share"].parse::<f64>().is_ok_and(|share| share > 0.0));
    assert_eq!(scratch.table("run/samples.csv").iter().filter(|row| row["phase"] == "measure").count(), 8);

    scratch.run("report run --trace").exits(0);
    let trace = read_json(scratch.path("run/reports/trace.json"));
    let spans = |category: &str| -> Vec<(f64, f64)> {
        let events = items(&trace["traceEvents"]).iter().filter(|event| event["cat"] == category);
        events.map(|event| (number(&event["ts"]), number(&event["ts"]) + number(&event["dur"]))).collect()
    };
    assert_eq!(spans("operation").len(), rows.len());
    for (inner, outer) in [("operation", "module"), ("module", "layers stage")] {
        assert!(
            spans(inner)
                .iter()
                .all(|own| spans(outer).iter().any(|parent| parent.0 <= own.0 && own.1 <= parent.1))
        );
    }
    scratch.run("run --layers --model openpi:ws://127.0.0.1:1").refuses(&["inside a server"]);
}

#[test]
fn a_pass_that_departs_from_the_measured_steps_says_so() {
    for (later_ms, words) in [(20, "within 10%"), (30, "30.0 ms in model, which took 20.0 ms")] {
        let source = format!(
            "{SCRIPTED_CLOCK}
def infer(observation):
    global calls
    calls += 1
    with vlaprof.stage('model'):
        spend(20 if calls <= 4 else {later_ms})
    return [0]"
        );
        let (scratch, model) = with_policy(&source);
        scratch
            .run(&format!("run {model} --lengths 8 --samples 4 --repeats 1 --warmup 0 --layers --out run"))
            .exits(0);
        assert!(scratch.read("run/reports/report.md").contains(words));
    }
}
