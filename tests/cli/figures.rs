//! The summary's figures against those that NumPy and SciPy gave for the same steps.

use serde_json::Value;

use crate::support::{Scratch, assert_near, fixture, items, number, read_json, warning_codes};

fn assert_exact(found: &Value, expected: &Value) {
    for (key, value) in expected["exact"].as_object().unwrap() {
        assert!(
            (number(&found[key]) - number(value)).abs() <= 1e-9 * number(value).abs().max(1.0),
            "{key}: {} is not {value}",
            found[key]
        );
    }
}

/// Two bootstraps agree only within their sampling error.
fn assert_interval(found: [&Value; 2], expected: &Value) {
    let width = number(&expected[1]) - number(&expected[0]);
    found
        .iter()
        .zip(items(expected))
        .for_each(|(found, expected)| assert_near(found, number(expected), 0.03 * width + 1e-9));
}

#[test]
fn figures_equal_numpy_and_scipy() {
    let expected = read_json(fixture("statistics/expected.json"));
    let summary = Scratch::new()
        .run("report @statistics/steps.csv --out out --bootstrap 50000 --quantiles per-sample --json")
        .exits(0)
        .json();
    assert_eq!(items(&summary["summary"]).len(), 3);
    for (row, expected) in items(&summary["summary"]).iter().zip(items(&expected["variants"])) {
        assert_exact(row, expected);
        for (name, interval) in expected["intervals"].as_object().unwrap() {
            assert_interval([&row[format!("{name}_ci95_low")], &row[format!("{name}_ci95_high")]], interval);
        }
        assert_eq!(row.get("cuda_memory_reserved_mb_median"), Some(&Value::Null));
    }
    assert!(items(&summary["slopes"]).len() >= items(&expected["slopes"]).len());
    for (slope, expected) in items(&summary["slopes"]).iter().zip(items(&expected["slopes"])) {
        assert_eq!(slope["metric"], expected["metric"]);
        assert_exact(slope, expected);
        assert_interval([&slope["ci95_low"], &slope["ci95_high"]], &expected["interval"]);
    }
}

#[test]
fn a_tail_is_over_all_calls_unless_it_is_asked_for_per_sample() {
    // Every seventh call is slow, so no sample has two slow repeats, and most have none.
    let rows = || {
        (0..300).map(|call| format!("{},{},{}", call / 3, call + 1, if call % 7 == 0 { 400 } else { 350 }))
    };
    let check = |flags: &str| {
        Scratch::new().check("sample_id,prefill_ms,e2e_ms", rows(), &format!("--target-hz 2.7 {flags}"))
    };
    let row = &check("")["variants"][0];
    // numpy.quantile(range(1, 301), [0.95, 0.99])
    assert_near(&row["prefill_ms_p95"], 285.05, 1e-9);
    assert_near(&row["prefill_ms_p99"], 297.01, 1e-9);
    assert_eq!((&row["e2e_ms_p95"], &row["meets_target_control_hz_p95"]), (&400.into(), &false.into()));
    assert_eq!(row["e2e_ms_p95_ci95_low"], row["e2e_ms_pooled_p95_ci95_low"]);
    assert_eq!(check("--quantiles per-sample")["variants"][0]["e2e_ms_p95"], 350);
}

#[test]
fn a_report_says_what_a_drifting_run_is_worth_and_gives_a_median_one_interval() {
    let scratch = Scratch::new();
    let rows = (0..200).map(|call| format!("{},{}", call / 2, 20 + call / 20 + call % 3));
    scratch.check("sample_id,e2e_ms", rows, "");
    let page = scratch.run("report times.csv --out out --latex").exits(0).stdout;
    for text in [&page, &scratch.read("out/reports/summary.tex")] {
        assert!(text.contains("for this run") && text.contains("the 100 samples are worth only"), "{text}");
    }
    let median = regex::Regex::new(r"25\.\d \[[^]]*\]").unwrap().find(&page).unwrap().as_str().to_owned();
    let comparison = scratch.run("compare times.csv times.csv --verbose").exits(0).stdout;
    // It stands in the ranking and in the table by variant, for both runs.
    assert_eq!(comparison.matches(&median).count(), 4, "{median} in {comparison}");
}

#[test]
fn reports_are_the_same_bytes_whatever_the_threads() {
    let mut scratch = Scratch::new();
    scratch.run("report @statistics/steps.csv --out a").exits(0);
    scratch.variables.extend([("RAYON_NUM_THREADS", "5".into()), ("POLARS_MAX_THREADS", "1".into())]);
    scratch.run("report @statistics/steps.csv --out b").exits(0);
    let files = ["reports", "plots"].map(|folder| std::fs::read_dir(scratch.path("a").join(folder)).unwrap());
    let files: Vec<_> = files.into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 5 + 2 * 6);
    for file in files {
        let twin = scratch.path("b").join(file.strip_prefix(scratch.path("a")).unwrap());
        assert!(std::fs::read(&file).unwrap() == std::fs::read(twin).unwrap(), "{file:?}");
    }
}

#[test]
fn the_order_of_rows_moves_no_figure() {
    let (scratch, text) = (Scratch::new(), std::fs::read_to_string(fixture("statistics/steps.csv")).unwrap());
    let rows = || text.lines().skip(1).enumerate().map(|(step, row)| format!("{step},{row}"));
    let header = format!("step,{}", text.lines().next().unwrap());
    assert_eq!(
        scratch.check(&header, rows(), ""),
        scratch.check(&header, rows().collect::<Vec<_>>().into_iter().rev(), "")
    );
}

#[test]
fn check_exits_by_verdict_and_names_the_highest_rate() {
    let scratch = Scratch::new();
    let rows = || (0..128).map(|row| format!("{},{},{}", row / 2, 16 << (row % 2), 40 + 40 * (row % 2)));
    let found = scratch.check("sample_id,target_L_instr,e2e_ms", rows(), "--target-hz 20");
    assert_eq!(
        (&found["verdict"], &found["max_passing_length"], &found["max_hz"]),
        (&"fail".into(), &16.into(), &12.5.into())
    );
    assert_eq!(found["remedy"]["smallest_chunk"], 4);
    for (flags, code) in [
        ("", 0),
        ("--target-hz 12.5", 0),
        ("--target-hz 12.51", 1),
        ("--overhead-ms 21", 1),
        ("--max-latency-ms 79", 1),
        ("--max-miss-rate 1%", 3),
        ("--target-hz 20 --mode async --chunk 4", 0),
        ("--target-hz 20 --mode async --chunk 3", 1),
        ("--target-hz 20 --mode sync --chunk 8 --max-pause-ms 80", 0),
    ] {
        scratch.run(&format!("check times.csv {flags}")).exits(code);
    }
}

#[test]
fn a_failed_step_is_a_miss_and_no_latency() {
    let rows =
        || (0..400).map(|row| if matches!(row, 7 | 8) { "timeout,1".to_owned() } else { "ok,50".into() });
    let scratch = Scratch::new();
    let found = scratch.check("status,e2e_ms", rows(), "");
    let row = &found["variants"][0];
    assert_eq!(
        (&row["deadline_misses"], &row["e2e_ms_mean"], &found["verdict"]),
        (&2.into(), &50.into(), &"pass".into())
    );
    assert_eq!(warning_codes(&found), ["failed_steps"]);
    assert_eq!(scratch.check("status,e2e_ms", rows(), "--max-consecutive-misses 1")["verdict"], "fail");
}

#[test]
fn few_inputs_pass_only_if_the_robot_sees_no_others() {
    let scratch = Scratch::new();
    let rows = || (0..400).map(|row| format!("{},{}", row / 40, 50 + row % 5));
    assert_eq!(scratch.check("sample_id,e2e_ms", rows(), "")["variants"][0]["more_samples_needed"], 49);
    assert_eq!(scratch.check("sample_id,e2e_ms", rows(), "--fixed-inputs")["verdict"], "pass");
}
