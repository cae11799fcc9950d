//! The flags that say how a log is read, the doubts that they settle, and the limits on its size.

use serde_json::json;

use crate::logs::lines;
use crate::support::{Scratch, assert_near, warning_codes};

/// At 10 Hz, with a pause of 10 s after the 200th call.
fn start_s(row: usize) -> f64 {
    row as f64 / 10.0 + if row < 200 { 0.0 } else { 10.0 }
}

#[test]
fn explain_prints_the_reading_the_first_calls_and_the_flags() {
    let scratch = Scratch::new();
    let rows = lines(400, |row| format!("{},{},ok,x", start_s(row), 20 + row % 3));
    scratch.write("log.csv", format!("created_at,Latency (ms),status,robot\n{rows}"));
    let printed = scratch.run("check log.csv --explain").exits(1).stdout;
    for words in [
        "A call's time: \"Latency (ms)\", in ms",
        "Clock: \"created_at\", in s, at the start of each call",
        "Outcome: \"status\"",
        "Without a role: \"robot\"",
        "--map start_ms=created_at --map 'e2e_ms=Latency (ms)'",
        "started at 100.0 ms, took 21.0 ms, ok",
    ] {
        assert!(printed.contains(words), "{words}: {printed}");
    }
    let as_json = scratch.run("report log.csv --explain --json");
    assert!(as_json.stderr.contains("Clock:") && as_json.json()["verdict"] == "fail");
    assert_eq!(scratch.run("compare log.csv log.csv --explain").stdout.matches("Clock:").count(), 2);
    assert!(!scratch.run("check log.csv").stdout.contains("Clock:"));
}

#[test]
fn a_pattern_names_the_calls_and_their_columns() {
    let scratch = Scratch::new();
    let line = |row: usize| {
        format!(
            "a/{:.0}/{}/{} in 3 ms\nnoise",
            1000.0 * start_s(row),
            20 + row % 3,
            if row.is_multiple_of(8) { 503 } else { 200 }
        )
    };
    scratch.write("log", lines(400, line));
    let found =
        scratch.run(r"check log --json --pattern a/(?<start_ms>\d+)/(?<e2e_ms>\d+)/(?<status>\d+)").json();
    let row = &found["variants"][0];
    assert_eq!([&row["e2e_ms_median"], &row["failed_steps"], &row["calls_never_started"]], [21, 50, 100]);
    scratch.run("check log --pattern nothing").refuses(&["--pattern matches no line"]);
    scratch.run("check log --pattern (").refuses(&["--pattern", "unclosed group"]);
}

#[test]
fn a_pass_without_a_clock_claims_only_that_the_calls_fit() {
    let scratch = Scratch::new();
    let rows = || (0..400).map(|row| format!("{},20", start_s(row)));
    assert_eq!(scratch.check("start_s,e2e_ms", rows(), "")["verdict"], "fail");
    let found = scratch.check("start_s,e2e_ms", rows(), "--calls-only");
    assert!(
        found["calls_only"] == true
            && found["headline"].to_string().contains("PASS: the calls fit the budget")
    );
    scratch.run("check @logs/timestamps-only.csv --unit s --calls-only").refuses(&["drop --calls-only"]);
}

#[test]
fn a_benchmark_with_its_calls_back_to_back_passes() {
    let scratch = Scratch::new();
    let ms = |row: usize| if [50, 130, 290, 315].contains(&row) { 190 } else { 20 + row % 7 };
    let rows = (0..400).map(|row| format!("{},{}", (0..row).map(ms).sum::<usize>(), ms(row)));
    let found = scratch.check("start_ms,e2e_ms", rows, "");
    assert_eq!((&found["verdict"], &found["variants"][0]["deadline_misses"]), (&"pass".into(), &4.into()));
}

#[test]
fn a_benchmarks_long_call_misses_every_deadline_during_it() {
    let scratch = Scratch::new();
    let ms = |row: usize| if [50, 130, 290, 315].contains(&row) { 900 } else { 20 + row % 7 };
    let with_clock = (0..400).map(|row| format!("{},{}", (0..row).map(ms).sum::<usize>(), ms(row)));
    let without = (0..400).map(|row| ms(row).to_string());
    for found in [scratch.check("start_ms,e2e_ms", with_clock, ""), scratch.check("e2e_ms", without, "")] {
        let row = &found["variants"][0];
        assert_eq!((&found["verdict"], &row["deadline_misses"]), (&"inconclusive".into(), &36.into()));
        assert_near(&row["miss_rate"], 36.0 / 432.0, 1e-12);
        assert_eq!((&row["n_steps"], &row["e2e_ms_max"]), (&400.into(), &900.into()));
        scratch.run(&format!("check times.csv --target-hz {}", found["max_hz"])).exits(0);
    }
}

#[test]
fn an_unread_column_withholds_the_pass_until_a_flag_says_what_it_is() {
    let scratch = Scratch::new();
    let rows = |every: usize| {
        (0..400).map(move |row| format!("20,{}", if row % every == 1 { "schlecht" } else { "gut" }))
    };
    let found = scratch.check("e2e_ms,antwort", rows(5), "");
    assert!(found["verdict"] == "inconclusive" && warning_codes(&found).contains(&"unread_evidence"));
    let compared = scratch.run("compare times.csv times.csv");
    assert!(compared.stderr.contains("--success antwort=VALUE"), "{}", compared.stderr);
    assert_eq!(
        scratch.check("e2e_ms,antwort", rows(5), "--success antwort=gut")["variants"][0]["failed_steps"],
        80
    );
    assert_eq!(scratch.check("e2e_ms,antwort", rows(5), "--ignore antwort")["verdict"], "pass");
    assert_eq!(scratch.check("e2e_ms,antwort", rows(200), "")["verdict"], "inconclusive");
    assert_eq!(scratch.check("e2e_ms,status", rows(200), "--success status=gut")["verdict"], "pass");
}

fn table(header: &str, row: impl Fn(usize) -> String) -> String {
    format!("{header}\n{}", lines(400, row))
}

#[test]
fn evidence_in_an_unusual_place_is_read_or_doubted() {
    let scratch = Scratch::new();
    let epoch_s = |row: usize| 1.7e9 + start_s(row);
    let every = |rows: usize, row: usize, odd: &'static str, usual| if row % rows == 1 { odd } else { usual };
    let stamps: Vec<f64> = (0..400).map(epoch_s).collect();
    for (code, words, text) in [
        (1, "never came", table("action_timestamp,latency_ms", |row| format!("{},20", epoch_s(row)))),
        (
            1,
            "never came",
            json!({"timestamps": stamps, "latency_ms": vec![20; 400], "size": [2, 3]}).to_string(),
        ),
        (
            3,
            "\"failed_steps\"",
            json!({"latency_ms": vec![20; 400], "failed_steps": vec![7; 90]}).to_string(),
        ),
        (3, "\"errors\"", json!({"errors": 90, "calls": vec![json!({"latency_ms": 20}); 400]}).to_string()),
        (
            3,
            "\"timeout\"",
            table("policy,latency_ms", |row| format!("{},20", every(4, row, "timeout", "act"))),
        ),
        (
            3,
            "--by arm",
            table("t,arm,latency_ms", |row| format!("{},{},20", (row / 2) as f64 * 0.14, row % 2)),
        ),
        (
            3,
            "spreadsheet",
            table("timestamp,latency_ms", |row| format!("{},20", 45_730.5 + start_s(row) / 86_400.0)),
        ),
        (
            3,
            "beside the schedule",
            table("scheduled_ms,timestamp,e2e_ms", |row| format!("{},{},20", 100 * row, epoch_s(row))),
        ),
        (
            3,
            "\"wall_time\" are further apart",
            table("start_ms,wall_time,e2e_ms", |row| format!("{},{},20", 100 * row, epoch_s(row))),
        ),
        (
            3,
            "\"timestamp\" shows",
            lines(400, |row| format!("INFO 10:00:{:02.0} dt:100.0 (10.0hz)", start_s(row).floor())),
        ),
        (3, "\"loop_dt\" was not read", table("loop_dt,policy_ms", |row| format!("0.1{},20", 4 + row % 3))),
        (1, "never came", table("t_wall,total_ms", |row| format!("{},20", epoch_s(row)))),
        (
            3,
            "\"fallback\"",
            table("source,e2e_ms", |row| format!("{},20", every(4, row, "fallback", "policy"))),
        ),
        (
            3,
            "\"action\" was not read",
            lines(400, |row| format!(r#"{{"e2e_ms": 20, "action": {}}}"#, every(4, row, "null", "[1]"))),
        ),
        (3, "\"fps\"", table("fps,e2e_ms", |row| format!("4.{row},20"))),
        (3, "skips 133 numbers", table("step,e2e_ms", |row| format!("{},20", row + row / 3))),
        (
            1,
            "100 ticks never came",
            lines(400, |row| format!("[20260301_100000] 10:00:{:06.3} took 20 ms", start_s(row))),
        ),
        (
            1,
            "never came",
            lines(400, |row| json!({"log": "step took 20 ms\n", "time": epoch_s(row)}).to_string()),
        ),
        (3, "below the target rate", table("dt_ms,latency_ms", |row| format!("15{},20", row % 2))),
    ] {
        scratch.write("log", &text);
        let ran = scratch.run("check log --json");
        assert!(ran.code == code && ran.stderr.contains(words), "{text:.100}: {} {}", ran.code, ran.stderr);
    }
}

#[test]
fn constants_counters_parts_and_measurements_raise_no_doubt() {
    let scratch = Scratch::new();
    for text in [
        table("rtt_ms", |row| format!("{}", 19 + row % 3)),
        table("client,task,latency_ms", |row| format!("7,task {},20", row % 4)),
        table("camera_ms,latency_ms", |row| format!("{},20", row % 20)),
        table("start_ms,joint,latency_ms", |row| format!("{},{},20", 100 * row, (row as f64).sin())),
        table(",latency_ms", |row| format!("{row},20")),
        lines(400, |row| format!("[{row}/400] latency: 20 ms")),
        lines(400, |row| format!("got action chunk in {} ms (50 actions)", 19 + row % 3)),
    ] {
        scratch.write("log", &text);
        let found = scratch.run("check log --json").json();
        assert!(found["verdict"] == "pass" && found["variants"][0]["e2e_ms_median"] == 20, "{text:.100}");
    }
}

#[test]
fn a_constant_that_no_name_calls_the_latency_does_not_pass() {
    let scratch = Scratch::new();
    for name in ["budget_ms", "dt_ms"] {
        scratch.write("log.csv", table(&format!("step,{name}"), |row| format!("{row},20")));
        assert!(scratch.run("check log.csv").exits(3).stderr.contains("may be a setting"));
        scratch.run(&format!("check log.csv --map e2e_ms={name}")).exits(0);
    }
    scratch.write("log.csv", table("camera,timeout_ms", |row| format!("{0},2{0}", row % 2)));
    scratch.run("check log.csv --by camera").exits(3);
}

#[test]
fn compare_shows_each_doubt_that_check_shows() {
    let scratch = Scratch::new();
    for (file, code) in
        [("much-slower-loop.csv", "other_rate"), ("../rules/got-action.csv", "unread_evidence")]
    {
        let line = format!("compare @cases/no-error.csv @cases/{file} --target-hz 30 --json --out {code}");
        let found = scratch.run(&line).json();
        assert!(
            warning_codes(&found).contains(&code) && found["runs"][1]["verdict"] == "inconclusive",
            "{file}"
        );
    }
}

#[test]
fn accept_overrules_only_the_doubt_of_its_own_code() {
    let check = |code: &str| {
        Scratch::new().run(&format!("check @cases/much-slower-loop.csv --target-hz 30 --accept {code}"))
    };
    check("other_rate").exits(0);
    check("mismatch").exits(3);
    check("drift").refuses(&["drift", "other_rate"]);
    check("emulated").refuses(&["emulated"]);
    check("light_load").exits(3);
}

/// pyarrow wrote it: 20.5 ms calls at the times of [`start_s`], with one row group for each 150.
#[test]
fn parquet_dates_durations_and_decimals_are_read() {
    let scratch = Scratch::new();
    for flags in [
        "--ignore time_of_day,exact_ms",
        "--map start_ms=time_of_day --map e2e_ms=exact_ms --ignore created,latency",
    ] {
        let found = scratch.run(&format!("check @logs/typed-columns.parquet --json {flags}")).exits(1).json();
        assert_eq!(found["variants"][0]["calls_never_started"], 100, "{flags}");
        assert_near(&found["variants"][0]["e2e_ms_median"], 20.5, 1e-9);
    }
}

#[test]
fn a_header_may_have_a_line_break_in_quotes() {
    let found = Scratch::new().check(
        "step,\"Latency\n(ms)\",\"a\nnote\"",
        (0..100).map(|row| format!("{row},20,")),
        "",
    );
    assert_eq!([&found["variants"][0]["n_steps"], &found["variants"][0]["e2e_ms_median"]], [100, 20]);
}

/// zstd frames may follow each other, so a huge file costs little to make.
fn unpacks_to(head: &str, repeated: &str, mib: usize, tail: &str) -> Vec<u8> {
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let mut bytes = frame(head);
    bytes.extend(frame(&repeated.repeat((1 << 20) / repeated.len())).repeat(mib));
    [bytes, frame(tail)].concat()
}

#[test]
fn a_small_file_that_unpacks_past_a_limit_is_refused_for_that_reason() {
    let scratch = Scratch::new();
    for (bytes, words) in [
        (unpacks_to("[", "1,", 48, "1]"), "limit of 20000000 rows"),
        (unpacks_to("[", "1,", 10_240, "1]"), "limit of 512 MiB"),
        (unpacks_to("e2e_ms\n", "20\n", 10_240, ""), "limit of 20000000 rows"),
        (unpacks_to("", "0", 10_240, ""), "line 1 is over the limit of 1 MiB"),
        (unpacks_to("e2e_ms,note\n", &format!("20,{}\n", "x".repeat(1020)), 10_240, ""), "limit of 8 GiB"),
    ] {
        scratch.write("log.zst", bytes);
        scratch.run("check log.zst --unit ms").refuses(&[words]);
    }
}
