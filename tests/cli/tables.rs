//! Timings from elsewhere.

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, items, number, warning_codes};

fn medians(scratch: &Scratch, text: impl AsRef<[u8]>, flags: &str) -> Vec<(String, f64)> {
    scratch.write("times.log", text);
    let found = scratch.run(&format!("check times.log --json {flags}")).json();
    items(&found["variants"])
        .iter()
        .map(|row| (row["variant_id"].as_str().unwrap().to_owned(), number(&row["e2e_ms_median"])))
        .collect()
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let scratch = Scratch::new();
    let clean = std::fs::read_to_string(fixture("statistics/steps.csv")).unwrap();
    let indexed: String = clean
        .lines()
        .enumerate()
        .map(|(row, line)| format!("{},{line}\n", if row == 0 { String::new() } else { row.to_string() }))
        .collect();
    let records: Vec<_> = csv::Reader::from_reader(clean.as_bytes())
        .deserialize()
        .map(Result::<serde_json::Map<String, Value>, _>::unwrap)
        .collect();
    let expected = scratch.run("check @statistics/steps.csv --json").json();
    for (name, bytes) in [
        ("semicolons", clean.replace(',', ";").replace('.', ",").into_bytes()),
        ("tabs", clean.replace(',', "\t").into_bytes()),
        (
            "UTF-16",
            format!("\u{feff}{}", clean.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
        (
            "title",
            format!("\u{feff}Latency (ms)\nExported on 3 May, by the lab\n\n{clean}\n,,,\n").into_bytes(),
        ),
        ("spaces", clean.to_uppercase().replace(',', " , ").replace('\n', "\n\n").into_bytes()),
        ("index", indexed.into_bytes()),
        (
            "JSON Lines",
            records.iter().map(|record| json!(record).to_string() + "\n").collect::<String>().into_bytes(),
        ),
        ("JSON", json!({"meta": {"calls": records}}).to_string().into_bytes()),
        ("Parquet", std::fs::read(fixture("statistics/steps.parquet")).unwrap()),
    ] {
        scratch.write("times", bytes);
        // Only the Parquet file has a clock.
        let flags = if name == "Parquet" { "--ignore logged_at" } else { "" };
        assert!(scratch.run(&format!("check times --json {flags}")).json() == expected, "{name}");
    }
}

#[test]
fn units_and_other_names_are_read() {
    let (scratch, all) = (Scratch::new(), |ms: f64| vec![("all".to_owned(), ms)]);
    assert_eq!(medians(&scratch, "Latency (s)\n0,25\n0,25", ""), all(250.0));
    assert_eq!(medians(&scratch, "latency\n0.25", "--unit s"), all(250.0));
    assert_eq!(medians(&scratch, "a_us,b_us\n1,2000", "--map e2e_ms=b_us"), all(2.0));
    assert_eq!(medians(&scratch, "prefill_ms,decode_ns\n1,2000000", ""), all(3.0));
    assert_eq!(medians(&scratch, "n;e2e_ms\n0;250,5\n1;250,5\nn;e2e_ms\n0;1,5", ""), all(250.5));
    assert_eq!(medians(&scratch, "op,latency_ms,error\ninference,50,no\ninference,9,1", ""), all(50.0));
    let nested = json!({"raw": [{"t_total_s": 0.5, "size": 8192}, {"t_total_s": 1.5, "size": 16384}], "summary": [{"total_ms": 500}]}).to_string();
    assert_eq!(
        medians(&scratch, &nested, "--records raw"),
        [("L8192".into(), 500.0), ("L16384".into(), 1500.0)]
    );
    scratch.run("check times.log").refuses(&["--records", "raw"]);
    assert!(warning_codes(&scratch.run("check times.log --records raw --json").json()).contains(&"unpaired"));
}

#[test]
fn other_tools_raw_times_are_recognised() {
    let scratch = Scratch::new();
    let llama = [(512, 0, [2e6, 4e6]), (0, 128, [9e6, 9e6])].map(|(prompt, generated, times)| json!({"n_prompt": prompt, "n_gen": generated, "avg_ns": 1, "samples_ns": times}));
    let expected = [("pp512".into(), 3.0), ("tg128".into(), 9.0)];
    assert_eq!(
        medians(&scratch, format!("backend: found 1 device\n{}\n{}\n", llama[0], llama[1]), ""),
        expected
    );
    assert_eq!(medians(&scratch, serde_json::to_string_pretty(&llama).unwrap(), ""), expected);
    let hyperfine = json!({"results": [{"command": "sleep 1", "mean": 9, "times": [1.0, 3.0, 0.001], "exit_codes": [0, 0, 1]}]});
    assert_eq!(medians(&scratch, hyperfine.to_string(), ""), [("sleep 1".into(), 2000.0)]);
    let optimum = json!({"load": {"latency": {"unit": "s", "values": [15.0]}}, "forward": {"latency": {"unit": "s", "values": [0.25, 0.75]}}});
    assert_eq!(medians(&scratch, optimum.to_string(), ""), [("forward".into(), 500.0)]);
}

#[test]
fn hyperfine_2_is_read_run_by_run() {
    let run =
        |s: f64, code: i32| json!({"time_wall_clock": {"value": s, "unit": "second"}, "exit_code": code});
    let result = json!({"command": "sleep 1", "measurements": [run(1.0, 0), run(3.0, 0), run(0.001, 1)]});
    let document = json!({"schema_version": 2, "results": [result]});
    assert_eq!(medians(&Scratch::new(), document.to_string(), ""), [("sleep 1".into(), 2000.0)]);
}

#[test]
fn optimum_benchmarks_first_call_is_the_cold_start() {
    let scratch = Scratch::new();
    let section = |seconds: Vec<f64>| json!({"latency": {"unit": "s", "values": seconds}});
    let warm = section((0..100).map(|call| 0.02 + f64::from(call * 37 % 11) / 1e4).collect());
    for (cold, name) in [("first_forward", "forward"), ("first_generate", "generate"), ("first_call", "call")]
    {
        scratch.write("report.json", json!({name: warm, cold: section(vec![3.0])}).to_string());
        let found = scratch.run("report report.json --json").exits(0).json();
        assert_eq!((&found["verdict"], &found["cold_start_ms"]), (&"pass".into(), &3000.into()));
    }
}

#[test]
fn bad_tables_are_refused_by_line_and_cause() {
    let scratch = Scratch::new();
    for (text, words) in [
        ("latency\n0.25", &["no unit", "--unit"][..]),
        ("Title\n\ne2e_ms\n1\n\n-2", &["line 6", "negative"]),
        ("e2e_ms\n1\ninf", &["line 3", "infinite"]),
        ("e2e_ms\n1\nslow", &["line 3", "not a number"]),
        ("step,e2e_ms\n0,1\n1,NaN", &["line 3", "missing"]),
        ("e2e_ms,step\n1,0\n2", &["line 3", "cells"]),
        ("step,e2e_ms\n0,\"1,234\"", &["line 2", "ambiguous"]),
        ("step;e2e_ms\n0;1,5\n1;1.234", &["line 2", "line 3", "ambiguous"]),
        ("note,e2e_ms\na,1\nTotal,1", &["line 3", "remove"]),
        ("e2e_ms,note\n1,\"a\n2,b\n", &["line 2", "quote"]),
        ("e2e_ms,note\n1,\"a\n2,b\n3,5\" box\n", &["line 2", "quote"]),
        ("e2e_ms\n1\n#N/A", &["line 3", "missing"]),
        ("step;e2e_ms\n0;80\n1;1.250", &["line 3", "ambiguous"]),
        ("llm_ms,decode_ms\n200,40", &["llm_ms", "--map"]),
        ("preprocess_ms,inference_ms\n30,60", &["inference_ms", "--map"]),
        ("latency_ms,std_ms\n30,2", &["per-call times"]),
        ("time_s\n1\n2\n3\n4\n5", &["clock"]),
        ("{\"e2e_ms\": 1}\n{\"e2e_ms\": ", &["line 2"]),
        ("{\"cpu\": {\"adapters\": [{\"mean_ms\": 2, \"p95_ms\": 3}]}}", &["per-call times"]),
        ("{\"results\": [{\"command\": \"x\", \"mean\": 2}]}", &["per-call times"]),
        ("e2e_ms\n", &["no rows"]),
        ("PAR1 and no more", &["Parquet"]),
        (&format!("e2e_ms\n{}", "1".repeat(2 << 20)), &["line 2", "limit"]),
    ] {
        scratch.write("times.csv", text);
        scratch.run("check times.csv").refuses(&[words, &["times.csv"]].concat());
    }
    scratch.run("check @statistics/steps.csv --bootstrap 1000001").refuses(&["--bootstrap", "1000000"]);
}

#[test]
fn a_lone_summary_can_fail_but_never_pass() {
    let scratch = Scratch::new();
    let row = |length: u32, ms: f64| json!({"variant_id": format!("L{length:03}"), "target_L_instr": length, "e2e_ms_median": ms, "e2e_ms_median_ci95_low": ms - 2.0, "e2e_ms_median_ci95_high": ms + 2.0});
    scratch.write(
        "summary.json",
        json!({"target_control_hz": 10, "summary": [row(16, 101.0), row(32, 110.0)]}).to_string(),
    );
    let found = scratch.run("check summary.json --json").exits(1).json();
    assert_eq!(
        [&found["variants"][0]["verdict"], &found["variants"][1]["verdict"]],
        ["inconclusive", "fail"]
    );
    scratch.run("check summary.json --target-hz 1").exits(3);
    scratch.run("report summary.json").exits(0);
    assert!(scratch.read("summary-report/plots/e2e_latency.svg").contains("32 tokens: 110.0 [108.0, 112.0]"));
}
