//! Logs as people really have them. The expected figures are NumPy's.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_near, warning_codes};

fn check(scratch: &Scratch, text: impl AsRef<[u8]>, flags: &str) -> Value {
    scratch.write("log", text);
    scratch.run(&format!("check log --json {flags}")).json()
}

pub fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|row| line(row) + "\n").collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_kind_of_log_gives_its_calls() {
    let scratch = Scratch::new();
    for (file, flags, code, calls, median_ms) in [
        ("request-latency.csv", "", 1, None, 216.0),
        ("sections.csv", "--target-hz 20 --unit s --where Section=policy_step", 0, Some(80), 11.845),
        (
            "tick-events.jsonl",
            "--target-hz 50 --mode async --chunk 20 --accept mixed_rows",
            0,
            Some(80),
            139.75,
        ),
        ("timestamps-only.csv", "--target-hz 30 --unit s", 1, None, 43.289),
        ("bare-list.txt", "--target-hz 30 --unit ms", 0, Some(80), 21.475),
        ("latencies.npy", "--target-hz 30 --unit s", 0, Some(80), 21.475),
    ] {
        let found = scratch.run(&format!("check @logs/{file} {flags} --json")).exits(code).json();
        assert_near(&found["variants"][0]["e2e_ms_median"], median_ms, median_ms * 3e-4);
        assert!(calls.is_none_or(|calls| found["variants"][0]["n_steps"] == calls), "{file}");
    }
    assert!(
        scratch.run("check @logs/tick-events.jsonl").stdout.contains("560 of the 640 lines are not calls")
    );
    let ticks = scratch.run("check @logs/timestamps-only.csv --target-hz 30 --unit s --json").json();
    assert_near(&ticks["loop_hz"], 24.39, 0.005);
    assert_eq!(ticks["max_hz"], Value::Null);
    scratch.run("check @logs/timestamps-only.csv").refuses(&["timestamp", "--unit"]);
}

#[test]
fn ticks_that_never_came_are_misses() {
    let scratch = Scratch::new();
    let found = scratch.run("check @logs/stopped-loop.csv --json").exits(1).json();
    let row = &found["variants"][0];
    assert_eq!([&row["deadline_misses"], &row["longest_miss_run"], &row["n_steps"]], [100, 100, 500]);
    assert_near(&row["miss_rate"], 100.0 / 600.0, 1e-12);
    assert!(warning_codes(&found).contains(&"gaps") && found["max_hz"].is_null());
    scratch.run("report @logs/stopped-loop.csv --out out").exits(0);
    assert!(scratch.read("out/plots/timeline.svg").contains("a tick that never came"));

    // 10 Hz, and a hole of 50 ticks after the 100th.
    let start_s = |row: usize| (row + if row < 100 { 0 } else { 50 }) as f64 / 10.0;
    let dated = |row: usize| format!("2026-03-01 12:00:{:06.3}+01:00,20", start_s(row));
    for (header, rows, flags, misses) in [
        ("timestamp,latency_ms", lines(200, |row| format!("{},20", 1.7e9 + start_s(row))), "", 50),
        ("t,latency_ms", lines(200, |row| format!("{},20", start_s(row))), "", 50),
        ("timestamp_ms,latency_ms", lines(200, |row| format!("{},20", 1.7e9 + start_s(row))), "", 50),
        ("time,latency_ms", lines(200, dated), "", 50),
        ("start_s,end_s", lines(200, |row| format!("{},{}", start_s(row), start_s(row) + 0.02)), "", 50),
        ("scheduled_s,start_s,e2e_ms", lines(200, |row| format!("{0},{0},20", start_s(row))), "", 50),
        ("time_s", lines(200, |row| start_s(row).to_string()), "--map start_ms=time_s", 50),
        ("stamp", lines(200, |row| format!("{:.0}", (1.7e9 + start_s(row)) * 1e9)), "", 50),
        ("start_s,e2e_ms,episode", lines(200, |row| format!("{},20,{}", start_s(row), row / 100)), "", 0),
        (
            "start_s,e2e_ms",
            lines(200, |row| {
                format!("{}{},20", if row == 100 { "start_s,e2e_ms\n" } else { "" }, start_s(row))
            }),
            "",
            0,
        ),
        // A second run, whose clock starts over.
        ("start_s", lines(200, |row| (start_s(row % 100) + row as f64 * 1e-5).to_string()), "", 0),
        // Calls at another rate are no loop at this one.
        ("start_s,e2e_ms", lines(200, |row| format!("{},20", start_s(row))), "--target-hz 30", 0),
    ] {
        let found = check(&scratch, format!("{header}\n{rows}"), flags);
        assert_eq!(found["variants"][0]["deadline_misses"], misses, "{header}: {found}");
    }
}

#[test]
fn a_tick_is_late_beyond_the_jitter() {
    let scratch = Scratch::new();
    let starts = format!("start_ms\n{}", lines(201, |row| (100 * row + 15 * (row % 2)).to_string()));
    assert_eq!(check(&scratch, &starts, "")["variants"][0]["deadline_misses"], 100);
    assert_eq!(check(&scratch, &starts, "--jitter 20%")["verdict"], "pass");
}

#[test]
fn the_gate_counts_ticks_that_never_came() {
    let scratch = Scratch::new();
    scratch
        .write("steady.csv", format!("start_ms,e2e_ms\n{}", lines(500, |row| format!("{},70", 100 * row))));
    let ran = scratch.run("compare steady.csv @logs/stopped-loop.csv --fail-if-slower 5%").exits(1);
    assert!(ran.stdout.contains("100 of 600"), "{}", ran.stdout);
}

#[test]
fn every_form_of_the_same_calls_gives_the_same_figures() {
    let scratch = Scratch::new();
    let ms = |row: usize| 20.0 + (row * 7 % 10) as f64 / 4.0;
    let table = format!("e2e_ms\n{}", lines(80, |row| ms(row).to_string()));
    let records = |record: &dyn Fn(f64) -> Value| lines(80, |row| record(ms(row)).to_string());
    let half =
        |from: usize| json!((from..from + 40).map(|row| json!({"latency_ms": ms(row)})).collect::<Vec<_>>());
    let expected = check(&scratch, &table, "")["variants"].clone();
    for (form, bytes, flags) in [
        ("gzip", gzip(table.as_bytes()), ""),
        ("two gzips", [gzip(&table.as_bytes()[..50]), gzip(&table.as_bytes()[50..])].concat(), ""),
        ("bare", lines(80, |row| ms(row).to_string()).into(), "--unit ms"),
        (
            "bare, with commas",
            lines(80, |row| format!("{:.2}", ms(row)).replace('.', ",")).into(),
            "--unit ms",
        ),
        ("printed", lines(80, |row| format!("Inference time: {} ms", ms(row))).into(), ""),
        ("printed, no unit", lines(80, |row| format!("step {row} latency={}", ms(row))).into(), "--unit ms"),
        (
            "logged",
            format!(
                "Loaded in 3.2 s\n{}Done\n",
                lines(80, |row| format!("[main] INFO step {row} took {}ms", ms(row)))
            )
            .into(),
            "",
        ),
        ("nested", records(&|ms| json!({"timing": {"total_ms": ms}, "robot": {"state": [1]}})).into(), ""),
        ("mapped", records(&|ms| json!({"a": {"b": {"c": ms}}})).into(), "--map e2e_ms=a.b.c --unit ms"),
        (
            "NaN",
            lines(80, |row| format!(r#"{{"loss": NaN, "note": "NaN \" -Infinity", "e2e_ms": {}}}"#, ms(row)))
                .into(),
            "",
        ),
        ("appended arrays", format!("{}\n{}\n", half(0), half(40)).into(), ""),
        (
            "events",
            format!(
                "tick,latency_ms\n{}",
                lines(240, |tick| format!(
                    "{tick},{}",
                    if tick % 3 == 0 { ms(tick / 3).to_string() } else { String::new() }
                ))
            )
            .into(),
            "--accept mixed_rows",
        ),
        (
            "chosen",
            format!(
                "gpu,warm,e2e_ms\n0,True,900\n1.0,False,900\n{}",
                lines(80, |row| format!("{},True,{}", 1 + row % 2, ms(row)))
            )
            .into(),
            "--where gpu=1 --where gpu=2 --where warm=true --ignore gpu",
        ),
        ("skipped", table.replace("e2e_ms\n", "e2e_ms\n900\n800\n").into(), "--skip 2"),
    ] {
        assert!(check(&scratch, bytes, flags)["variants"] == expected, "{form}");
    }
    let mut piped = scratch.command("check - --json").stdin(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(&gzip(table.as_bytes())).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&piped.wait_with_output().unwrap().stdout).unwrap()["variants"],
        expected
    );
}

#[test]
fn a_call_without_a_time_is_never_dropped_in_silence() {
    let scratch = Scratch::new();
    let failing =
        |failure: &str, call: &str| lines(100, |row| if row % 10 == 5 { failure } else { call }.to_owned());
    for text in [
        failing(r#"{"error": "refused"}"#, r#"{"latency_ms": 20}"#),
        failing(r#"{"status": 503}"#, r#"{"status": 200, "latency_ms": 20}"#),
    ] {
        assert_eq!(check(&scratch, &text, "")["variants"][0]["failed_steps"], 10, "{text}");
    }
    for text in [
        failing(r#"{"latency_ms": NaN}"#, r#"{"latency_ms": 20}"#),
        failing(r#"{"latency_ms": null}"#, r#"{"latency_ms": 20}"#),
        failing("nan", "20"),
    ] {
        scratch.write("log", text);
        scratch.run("check log --unit ms").refuses(&["line 6", "missing"]);
    }
}

#[test]
fn the_numbers_are_believed_or_the_file_is_refused() {
    let scratch = Scratch::new();
    let parts = |row: usize| (5 + row % 3, 200 + row * 7 % 11);
    let with_total = |header: &str| {
        format!(
            "{header}\n{}",
            lines(60, |row| format!("{},{},{}", parts(row).0, parts(row).1, parts(row).0 + parts(row).1))
        )
    };
    let named = check(&scratch, with_total("Latency(ms),Model(ms),Total(ms)"), "");
    assert_eq!(named["variants"][0]["e2e_ms_median"], 211);
    let pairs =
        |header: &str| format!("{header}\n{}", lines(60, |row| format!("{},{}", parts(row).0, parts(row).1)));
    for (text, words) in [
        (with_total("a_ms,b_ms,c_ms"), &["--map e2e_ms=c_ms", "ambiguous"][..]),
        (pairs("preprocess_ms,model_ms"), &["--stages preprocess_ms,model_ms"]),
        (format!("time_ms\n{}", lines(60, |row| (200 + row).to_string())), &["sorted", "--map start_ms"]),
    ] {
        scratch.write("log", text);
        scratch.run("check log").refuses(words);
    }
    assert_eq!(
        check(&scratch, pairs("preprocess_ms,model_ms"), "--stages preprocess_ms,model_ms")["variants"][0]["e2e_ms_median"],
        211
    );
    let pooled =
        scratch.run("check @logs/sections.csv --unit s --target-hz 20 --max-miss-rate 0.5 --json").json();
    assert!(pooled["verdict"] != "pass" && warning_codes(&pooled).contains(&"unread_evidence"));
    scratch
        .run("check @logs/sections.csv --unit s --where section=polcy")
        .refuses(&["no call", "policy_step"]);
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let scratch = Scratch::new();
    for (name, head, words) in [
        ("times.xlsx", &b"PK\x03\x04\x14\0"[..], ["ZIP archive", "CSV"]),
        ("bag/bag_0.db3", b"SQLite format 3\0", ["SQLite", "ros2 bag convert"]),
        ("times.pkl", b"\x80\x04\x95", ["pickle", "CSV"]),
    ] {
        scratch.write(name, head);
        assert!(!scratch.run(&format!("check {name}")).refuses(&words).stderr.contains("UTF-8"));
    }
    scratch.run("check bag").refuses(&["SQLite", "ros2 bag convert"]);
}

#[test]
fn what_may_be_a_slow_or_lost_call_withholds_the_pass() {
    let scratch = Scratch::new();
    let mixed = |odd: &str, usual: &str| lines(400, |row| if row % 4 == 2 { odd } else { usual }.to_owned());
    let stopping = |row: usize| row as f64 / 10.0 + if row < 200 { 0.0 } else { 10.0 };
    for (code, text, flags) in [
        (1, mixed("\u{1b}[31mlatency 120 ms\u{1b}[0m", "latency 20 ms"), ""),
        (3, mixed("latency 1m2.5s", "latency 20 ms"), ""),
        (3, mixed("slow tick 120 ms", "latency 20 ms"), ""),
        (3, mixed("ERROR: the request timed out", "latency 20 ms"), ""),
        (3, lines(2000, |row| if row % 100 == 7 { "policy 300 ms" } else { "motors 1 ms" }.into()), ""),
        (3, format!("latency_ms,model_ms\n{}", lines(400, |row| format!("20,{}", 200 + row % 7))), ""),
        (3, format!("mode,latency_ms\n{}", lines(400, |_| "timeout,20".into())), ""),
        (3, mixed("latency: 120 (20 over)", "latency: 20"), "--unit ms"),
        (3, mixed(r#"{"event": "timeout"}"#, r#"{"event": "call", "latency_ms": 20}"#), ""),
        (3, mixed(r#"{"latency_ms": 120}"#, r#"{"e2e_ms": 20}"#), ""),
        (3, lines(400, |row| format!(r#"{{"latency_ms": {}}}"#, if row < 150 { "20" } else { "null" })), ""),
        (
            1,
            lines(400, |row| format!("2026-03-01 12:00:{:06.3} INFO inference took 20 ms", stopping(row))),
            "",
        ),
        (2, lines(400, |_| "fps: 8.3".into()), "--unit ms"),
        (
            1,
            json!({"latency_ms": vec![20; 400], "ok": ([true, false, true, true].repeat(100))}).to_string(),
            "",
        ),
        (1, format!("created_at,latency_ms\n{}", lines(400, |row| format!("{},20", stopping(row)))), ""),
        (3, format!("start_ms,latency_ms\n{}", lines(400, |row| format!("{},20", 120 * row))), ""),
        (3, format!("timestamp\n{}", lines(400, |row| (row as f64 / 5.0).to_string())), "--unit ms"),
        (3, format!("start_s,end_s,latency_ms\n{}", lines(400, |row| format!("{row},{row}.12,0.12"))), ""),
    ] {
        scratch.write("log", &text);
        assert_eq!(scratch.run(&format!("check log {flags}")).code, code, "{text:.200}");
    }
    for text in [
        lines(100, |row| format!("inference took {} ms, error=None, errors=0, timeout=500", 19 + row % 3)),
        format!("# latency_s\n{}", lines(100, |_| "2.0e-02".into())),
    ] {
        let found = check(&scratch, &text, "");
        assert_eq!(
            (&found["verdict"], &found["variants"][0]["e2e_ms_median"]),
            (&"pass".into(), &20.into()),
            "{text:.80}"
        );
    }
}
