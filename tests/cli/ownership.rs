//! A command replaces or deletes only what vlaprof wrote, and otherwise refuses before it writes anything.

use crate::python::scripted_policy;
use crate::support::Scratch;

const OWN_TEXT: &str = "# My notes\n\n**Keep these.**\n";

fn with_log() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("t.csv", "e2e_ms\n".to_owned() + &"20\n21\n".repeat(40));
    scratch
}

#[test]
fn a_users_file_in_the_way_stops_the_command_before_it_writes() {
    for (name, line) in [
        ("reports/report.md", "report t.csv --out ."),
        ("reports/summary.json", "report t.csv --out ."),
        ("plots/timeline.png", "report t.csv --out ."),
        ("plots/timeline.pdf", "report t.csv --out . --bare"),
        ("paper.tex", "report t.csv --out . --latex=paper.tex"),
        ("data.parquet", "report t.csv --out . --parquet=data.parquet"),
        ("notes.md", "check t.csv --junit junit.xml --comment notes.md"),
        ("reports/report.html", "compare t.csv t.csv --out . --junit junit.xml"),
        ("reports/report.md", "estimate --model pi05 --out ."),
        ("best.toml", "tune --try cameras=1 --out ."),
        ("resources.csv", "soak --duration 1s --out ."),
        ("reports/report.md", "run two.toml --out ."),
        ("b.skipped.txt", "run two.toml --out ."),
        ("b/samples.csv", "run two.toml --out ."),
    ] {
        let scratch = with_log();
        scratch.write("two.toml", "samples = 1\n[scenario.a]\n[scenario.b]");
        scratch.write(name, OWN_TEXT);
        let before = scratch.files();
        scratch.run(line).refuses(&[name.rsplit('/').next().unwrap()]);
        assert!(scratch.files() == before, "{line}");
    }
}

#[test]
fn a_users_file_that_is_not_in_the_way_stays() {
    let scratch = with_log();
    let names = ["plots/timeline.pdf", "reports/layers.csv", "reports/summary.tex", "plots/stages.svg"];
    names.iter().for_each(|name| scratch.write(name, OWN_TEXT));
    for _ in 0..2 {
        scratch.run("report t.csv --out .").exits(0);
        assert!(names.iter().all(|name| scratch.read(name) == OWN_TEXT));
    }
}

#[test]
fn a_second_report_leaves_nothing_of_the_first_with_or_without_a_ledger() {
    for has_ledger in [true, false] {
        let scratch = with_log();
        scratch.run("report t.csv --out fresh").exits(0);
        scratch.run("report @statistics/steps.csv --out used --latex --bare --trace --parquet").exits(0);
        if !has_ledger {
            std::fs::remove_file(scratch.path("used/reports/.vlaprof.sha256")).unwrap();
        }
        scratch.run("report t.csv --out used").exits(0);
        let files_in = |folder: &str| {
            let own = |(path, bytes): (String, Vec<u8>)| Some((path.strip_prefix(folder)?.to_owned(), bytes));
            Vec::from_iter(scratch.files().into_iter().filter_map(own))
        };
        assert!(files_in("used") == files_in("fresh"), "{has_ledger}");
    }
}

#[test]
fn every_kind_of_folder_without_a_ledger_is_still_ours() {
    let (scratch, model) = scripted_policy("10", 1);
    let small = format!("{model} --lengths 8 --samples 60 --repeats 1 --target-hz 50");
    for (first, again) in [
        (format!("limit {small} --out a"), "limit --resume --out a"),
        (format!("tune {small} --try cameras=1 --out b"), "tune --resume --out b"),
        ("report @format-1/soak --out c".into(), "report @format-1/soak --out c"),
        ("estimate --model pi05 --out d".into(), "estimate --model pi0 --out d"),
        ("compare a/L008 b/trial-1 --out e --latex --bare".into(), "compare a/L008 b/trial-1 --out e"),
    ] {
        scratch.run(&first).exits(0);
        for path in scratch.files().into_keys().filter(|path| path.ends_with(".vlaprof.sha256")) {
            std::fs::remove_file(scratch.path(&path)).unwrap();
        }
        scratch.run(again).exits(0);
    }
    assert!(!scratch.path("e/reports/comparison.tex").exists());
}

#[test]
fn an_edited_report_and_a_commands_own_input_are_never_replaced() {
    let scratch = with_log();
    scratch.run("report t.csv --out . --latex --parquet").exits(0);
    let before = scratch.files();
    scratch.run("report reports/summary.json --out .").refuses(&["overwrite", "being read"]);
    scratch.run("report reports/samples.parquet --out . --parquet").refuses(&["being read"]);
    scratch.run("check t.csv --junit same --comment ./same").refuses(&["each other"]);
    assert!(scratch.files() == before);
    scratch.write("reports/summary.tex", scratch.read("reports/summary.tex") + "% My own remark.\n");
    scratch.run("report t.csv --out .").refuses(&["summary.tex was changed"]);
}

#[test]
fn an_export_replaces_an_earlier_one_and_an_empty_file() {
    let scratch = with_log();
    scratch.write("summary.md", "");
    for _ in 0..2 {
        scratch.run("check t.csv --junit junit.xml --comment summary.md").exits(0);
        scratch.run("report t.csv --latex=a.tex --trace=a.json --parquet=a.parquet").exits(0);
    }
    assert!(scratch.read("summary.md").contains("PASS"));
    assert!(scratch.run("check t.csv --json --junit /dev/stderr").exits(0).stderr.contains("<testsuites"));
}

#[test]
fn a_comparison_keeps_the_table_and_the_plots_of_a_run_in_the_same_folder() {
    let scratch = with_log();
    scratch.run("report t.csv --latex --bare --out paper").exits(0);
    scratch.run("compare t.csv t.csv --latex --bare --out paper").exits(0);
    assert!(
        scratch.path("paper/reports/summary.tex").exists()
            && scratch.path("paper/plots/timeline.pdf").exists()
    );
}

#[test]
fn folders_whose_names_differ_after_a_dot_get_their_own_reports() {
    let scratch = Scratch::new();
    for name in ["pi0", "pi0.5"] {
        scratch.copy("format-1/sweep", name);
        scratch.run(&format!("report {name} --link-rtt-ms 5")).exits(0);
        assert!(scratch.path(&format!("{name}-report/reports/report.html")).exists());
    }
}
