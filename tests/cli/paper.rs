//! The figures, the table and the plots that go into a paper.

use std::process::Command;

use serde_json::Value;

use crate::outputs::with_hostile_names;
use crate::support::{Scratch, assert_near, can_run, finish, items, read_json};

/// The text costs exactly 0.5 ms a token, under towers whose noise is far larger.
fn noisy_towers() -> Scratch {
    let row = |row: u32| {
        let (sample, length) = (row / 4, 16 * (1 + row % 4));
        let vision_ms = 1000 + row * row * 7919 % 601;
        let prefill_ms = vision_ms + 40 + length / 2;
        format!("{sample},L{length:03},{length},{prefill_ms},{vision_ms},10,{}\n", prefill_ms + 10)
    };
    let scratch = Scratch::new();
    let rows: String = (0..32).map(row).collect();
    scratch.write(
        "times.csv",
        format!("sample_id,variant_id,L_input,prefill_ms,vision_ms,decode_ms,e2e_ms\n{rows}"),
    );
    scratch
}

fn slope<'a>(summary: &'a Value, metric: &str) -> &'a Value {
    items(&summary["slopes"]).iter().find(|slope| slope["metric"] == metric).unwrap()
}

#[test]
fn prefill_without_vision_shows_the_slope_that_the_towers_drown() {
    let scratch = noisy_towers();
    let printed = scratch.run("report times.csv --out out --verbose").exits(0).stdout;
    let summary = read_json(scratch.path("out/reports/summary.json"));
    assert_near(&slope(&summary, "prefill_without_vision_ms_median")["per_100_tokens"], 50.0, 1e-6);
    let last = &summary["summary"][3];
    assert_eq!(
        [&last["prefill_without_vision_ms_median"], &last["delta_prefill_without_vision_ms"]],
        [72, 24]
    );
    let slopes: Vec<&str> = printed.lines().filter(|line| line.ends_with("clear")).collect();
    assert!(slopes[0].contains("prefill without vision") && slopes[0].ends_with("50.0 [50.0, 50.0]  clear"));
    assert!(slopes[1].contains("prefill, ms") && slopes[1].ends_with("not clear"), "{printed}");
    assert!(scratch.read("out/plots/stages.svg").contains("prefill without vision"));
}

#[test]
fn towers_that_are_timed_beside_prefill_are_not_taken_from_it() {
    let found = Scratch::new().run("check @logs/vision-beside-prefill.csv --json").json();
    assert_eq!(found["variants"][0].get("prefill_without_vision_ms_median"), Some(&Value::Null));
}

#[test]
fn the_pooled_tail_has_an_interval_once_the_steps_allow_one() {
    let scratch = Scratch::new();
    // 1 to n, in an order with no trend.
    let row = |count: usize| {
        let times = (0..count).map(|step| (step * 83 % count + 1).to_string());
        scratch.check("e2e_ms", times, "")["variants"][0].clone()
    };
    assert_eq!(row(71).get("e2e_ms_pooled_p95_ci95_low"), Some(&Value::Null));
    let found = row(200);
    // scipy.stats.quantile_test(range(1, 201), p=0.95).confidence_interval() is 184 to 197.
    assert_near(&found["e2e_ms_pooled_p95_ci95_low"], 184.0, 2.0);
    assert_near(&found["e2e_ms_pooled_p95_ci95_high"], 197.0, 1.0);
    assert_eq!(found.get("e2e_ms_pooled_p99_ci95_high"), Some(&Value::Null));
}

#[test]
fn the_distribution_gives_the_tables_percentiles() {
    let scratch = Scratch::new();
    scratch.write("times.csv", "e2e_ms\n1500\n1700\n1760\n1778\n2120\n2500\n");
    scratch.run("report times.csv --out out").exits(0);
    let plot = scratch.read("out/plots/latency_distribution.svg");
    assert!(plot.contains("50%: 1769<") && plot.contains("slowest: 2500<"));
}

#[test]
fn bare_plots_lose_their_titles_but_not_the_label_of_seeded_weights() {
    let scratch = Scratch::new();
    let shows = |flags: &str| {
        scratch.run(&format!("report @format-1/sweep --out out {flags}")).exits(0);
        let plot = scratch.read("out/plots/e2e_latency.svg");
        ["End-to-end latency\n", "width=\"900\"", "seeded random weights"].map(|text| plot.contains(text))
    };
    assert_eq!(shows(""), [true, true, true]);
    assert_eq!(shows("--bare"), [false, false, true]);
    // A column of 3.3 inches is 400 units wide.
    shows("--bare --figure-size 6x2");
    assert!(scratch.read("out/plots/stages.svg").contains("width=\"726\" height=\"242\""));
    scratch.run("report @format-1/sweep --out out --figure-size 800x600").refuses(&["inches"]);
}

#[test]
fn the_latex_table_compiles_whatever_the_names() {
    if !can_run("kpsewhich", &["booktabs.sty"]) {
        return;
    }
    let scratch = with_hostile_names();
    let names = [r"\input{x}$%&#_^~", "[1]*--中é", "*star"];
    let rows: String = (0..24).map(|row| format!("{},{},{}\n", row / 3, names[row % 3], 20 + row)).collect();
    scratch.write("tex.csv", format!("sample_id,variant_id,e2e_ms\n{rows}"));
    for (name, path) in
        [("a", "times.csv"), ("b", "tex.csv"), ("c", "@statistics/steps.csv"), ("d", "@format-1/sweep")]
    {
        scratch.run(&format!("report {path} --out {name} --latex")).exits(0);
    }
    let tables = ["a", "b", "c", "d"].map(|name| format!(r"\input{{{name}/reports/summary.tex}}")).concat();
    scratch.write(
        "paper.tex",
        format!(
            r"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
        ),
    );
    let mut pdflatex = Command::new("pdflatex");
    pdflatex.args(["-halt-on-error", "-no-shell-escape", "paper.tex"]).current_dir(scratch.path(""));
    finish(&mut pdflatex).exits(0);
    assert!(scratch.read("b/reports/summary.tex").contains(r"\textbackslash{}input\{x\}\$\%\&\#\_"));
    assert!(scratch.read("c/reports/summary.tex").contains("95\\% confidence intervals"));
    assert!(scratch.read("d/reports/summary.tex").contains("seeded random weights"));
    assert!(scratch.read("d/reports/summary.tex").contains("tab:d-summary-stages"));
}
