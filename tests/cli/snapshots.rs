//! The words of the terminal and of Markdown. `VLAPROF_TEST_UPDATE=1` writes the snapshots anew; read their diff.

use crate::support::{Scratch, fixture};

fn assert_snapshot(name: &str, text: &str) {
    let path = fixture(&format!("snapshots/{name}"));
    if std::env::var_os("VLAPROF_TEST_UPDATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap();
    let first_change = text.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
    assert!(text == expected, "{name} has changed, first at {first_change:#?}");
}

/// It has the fixture's path.
fn without_the_command(report: &str) -> String {
    report
        .lines()
        .filter(|line| !line.starts_with("The command that made"))
        .map(|line| format!("{line}\n"))
        .collect()
}

#[test]
fn reports_read_as_their_snapshots() {
    for (name, line) in [
        ("sweep", "report @format-1/sweep"),
        ("table", "report @statistics/steps.csv"),
        ("log", "report @logs/camera-stalls.csv --target-hz 30"),
        ("soak", "report @format-1/soak"),
        ("comparison", "compare @logs/camera-stalls.csv @logs/gc-pauses.csv --fail-if-slower 5%"),
    ] {
        let scratch = Scratch::new();
        let ran = scratch.run(&format!("{line} --out out"));
        assert_snapshot(&format!("{name}.txt"), &(ran.stderr + &ran.stdout));
        assert_snapshot(&format!("{name}.md"), &without_the_command(&scratch.read("out/reports/report.md")));
    }
}
