//! Comparisons of runs that swept the same axis.

use std::process::Command;

use rand::Rng;
use rand_distr::StandardNormal;
use vlaprof::internals::stream;

use crate::support::{Scratch, assert_near, can_run, finish, items, number};

/// Each sample has a slope of its own, the same in every run, so that only a paired interval is narrow.
fn write_sweep(scratch: &Scratch, name: &str, ms_per_token: f64, lengths: impl Iterator<Item = u32> + Clone) {
    let (mut rng, mut text) = (stream(1, &[name]), "sample_id,L_instr,e2e_ms\n".to_owned());
    for sample in 0..24 {
        for length in lengths.clone() {
            let (own_slope, noise): (f64, f64) =
                (f64::from(sample % 2) * 0.4 - 0.2, rng.sample(StandardNormal));
            text += &format!(
                "{sample},{length},{}\n",
                50.0 + (ms_per_token + own_slope) * f64::from(length) + 0.1 * noise
            );
        }
    }
    scratch.write(name, text);
}

#[test]
fn each_run_has_its_curve_and_its_slope_and_the_difference_has_an_interval() {
    let scratch = Scratch::new();
    for (name, ms_per_token) in [("a.csv", 0.30), ("b.csv", 0.36), ("c.csv", 0.30)] {
        write_sweep(&scratch, name, ms_per_token, [16, 64, 128].into_iter());
    }
    let found = scratch.run("compare a.csv b.csv c.csv --noise-floor 2% --out out --json").exits(0).json();
    let curves = items(&found["curves"]["runs"]);
    assert_near(&curves[1]["points"][2]["e2e_ms_median"]["value"], 50.0 + 0.36 * 128.0, 0.5);
    let own = scratch.run("report b.csv --json").exits(0).json();
    let own = items(&own["slopes"]).iter().find(|slope| slope["metric"] == "e2e_ms_median").unwrap();
    assert_near(&curves[1]["slopes"][0]["slope_ms"]["ci95_low"], 100.0 * number(&own["ci95_low"]), 1e-9);
    assert_near(&curves[1]["slopes"][0]["slope_ms"]["value"], 36.0, 0.1);
    let interval = |run: usize| {
        ["ci95_low", "ci95_high"].map(|key| number(&curves[run]["slopes"][0]["difference_ms"][key]))
    };
    let ([low, high], [low_of_equal, high_of_equal]) = (interval(1), interval(2));
    assert!(4.0 < low && low < 5.5 && 6.5 < high && high < 8.0, "{low} {high}");
    assert!(low_of_equal < 0.0 && high_of_equal > 0.0);
    assert!(scratch.read("out/plots/curves.svg").contains("budget, 100 ms"));
    assert!(scratch.read("out/reports/report.md").contains("is steeper than in a.csv"));

    scratch.run("compare @logs/camera-stalls.csv @logs/gc-pauses.csv --out out").exits(0);
    assert!(!scratch.path("out/plots/curves.svg").exists());
}

#[test]
fn eight_runs_of_a_hundred_lengths_fit_a_terminal_and_the_pages_of_a_paper() {
    let scratch = Scratch::new();
    let names: Vec<String> =
        (0..8).map(|run| format!("a_rather_long_name_for_the_set-up_number_{run}.csv")).collect();
    for (run, name) in names.iter().enumerate() {
        write_sweep(&scratch, name, 3.0 + run as f64, (1..=100).map(|step| 8 * step));
    }
    let stdout = scratch
        .run(&format!("compare {} --bootstrap 100 --latex --bare --out paper", names.join(" ")))
        .exits(0)
        .stdout;
    let in_tables = || stdout.lines().filter(|line| line.starts_with("  "));
    assert!(in_tables().count() > 200 && in_tables().all(|line| line.chars().count() <= 120), "{stdout}");
    assert!(std::fs::read(scratch.path("paper/plots/curves.pdf")).unwrap().starts_with(b"%PDF"));
    if !can_run("kpsewhich", &["booktabs.sty"]) {
        return;
    }
    let body = r"\input{paper/reports/comparison.tex}\ref{tab:paper-comparison-lengths}\includegraphics[width=\columnwidth]{paper/plots/curves.pdf}";
    scratch.write("paper.tex", format!(r"\documentclass[twocolumn]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}\noindent{body}\end{{document}}"));
    for _ in 0..2 {
        finish(Command::new("pdflatex").args(["-halt-on-error", "paper.tex"]).current_dir(scratch.path("")))
            .exits(0);
    }
    let log = scratch.read("paper.log");
    for fault in ["too large", "undefined", "multiply defined", "in paragraph at lines"] {
        let is_ours =
            |line: &&str| line.contains(fault) && !line.contains("Underfull") && !line.contains("lines 1--1");
        assert_eq!(log.lines().find(is_ours), None);
    }
}
