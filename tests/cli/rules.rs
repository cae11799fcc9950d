//! The four rules for reading a log, on files in the form of real ones. Their true health is known.

use serde_json::Value;

use crate::logs::lines;
use crate::support::{Ran, Scratch, TINY, assert_near, fixture, items, warning_codes};

/// `line` is a file and its flags. The rate is 30 Hz unless they give one.
fn check(line: &str) -> Ran {
    let rate = if line.contains("--target-hz") { "" } else { "--target-hz 30" };
    Scratch::new().run(&format!("check @rules/{line} {rate}"))
}

fn says(ran: &Ran, words: &str) -> bool {
    format!("{}{}", ran.stdout, ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
}

#[test]
fn a_faulty_log_does_not_pass_and_the_cause_is_named() {
    for (line, code, words) in [
        ("sawtooth-delay.csv --target-hz 2", 1, "\"delay_ms\" as e2e_ms"),
        ("clock-named-tick.csv", 3, "--map timestamp=hal_tick"),
        ("outcome-named-mode.csv", 3, "--success mode=VALUE"),
        ("outcome-named-mode.csv --success mode=infer", 1, "failed"),
        ("three-cameras.csv", 3, "--by camera"),
        ("got-action.csv", 3, "\"got_action\" was not read"),
        ("got-action.csv --success got_action=True", 1, "36 of 150"),
        ("actions-received.csv", 3, "\"actions_received\" has values such as \"8\", \"0\""),
        ("frozen-camera.csv", 1, "were over 100 ms old"),
        ("stall-at-each-prompt.csv", 1, "never came"),
        ("warning-every-fifth.log", 3, "keeping the previous target"),
        (r"slow-lines.log --pattern took.(?<e2e_ms>[\d.]+).ms", 3, "36 other lines"),
        ("flattened-clock.csv --target-hz 10", 3, "every stamp in \"timestamp\" is the same"),
        ("averages-of-ten.log", 2, "--exportTimes"),
        ("averages-of-ten.log --pattern Host", 2, "--exportTimes"),
        ("layers-slow.json", 2, "--exportTimes"),
        ("layers-fast.json", 2, "--exportTimes"),
        ("four-setups.csv", 3, "--by precision"),
        ("calls-in-episodes.json", 1, "FAIL"),
        ("tracebacks.log", 3, "(?<error>Traceback"),
        ("tracebacks.log --pattern (?<error>Traceback)|took --ignore-lines File|Broken", 1, "36 of 150"),
        ("oversleep.csv", 3, "lost between"),
        ("cold-each-run.csv", 1, "first call of"),
        ("no-header.csv", 2, "no header"),
        ("cp1252-mu.csv", 2, "--unit"),
        ("nested-times.csv", 2, "--map e2e_ms=client_roundtrip_ms"),
    ] {
        let ran = check(line);
        assert!(ran.code == code && says(&ran, words), "{line}: {} {}{}", ran.code, ran.stdout, ran.stderr);
    }
}

#[test]
fn a_healthy_log_passes_with_the_flags_that_its_message_gives() {
    for (file, flags) in [
        ("compute-only.json", ""),
        ("dt.csv", ""),
        ("savetxt.txt", ""),
        ("python-dicts.log", ""),
        // These four miss 4 of their 120 deadlines.
        ("cp1252.csv --target-hz 10 --max-miss-rate 0.1", ""),
        ("one-bad-byte.log --target-hz 10 --max-miss-rate 0.1", ""),
        ("power-cut-nuls.log --target-hz 10 --max-miss-rate 0.1", ""),
        ("banner.jsonl --target-hz 10 --max-miss-rate 0.1", ""),
        ("progress-bar.log --target-hz 10", ""),
        ("flattened-clock.csv --target-hz 10", "--calls-only"),
        ("flag-named-prefill.log", "--ignore prefill"),
        ("nested-times.csv", "--map e2e_ms=client_roundtrip_ms"),
        ("route-and-path.csv", "--ignore route,file"),
    ] {
        let first = check(file);
        let message = first.stderr.replace('\'', "").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(message.contains(flags), "{file}: {message}");
        assert_eq!(check(&format!("{file} {flags}")).code, 0, "{file}: {message}");
    }
}

#[test]
fn no_counter_second_clock_or_decoration_hides_a_fault() {
    let scratch = Scratch::new();
    let table = |header: &str, row: &dyn Fn(f64) -> String| {
        format!("{header}\n{}", lines(300, |index| row(index as f64)))
    };
    let now_s = |row: f64| 1.79e9 + row / 10.0;
    let with = |other: &str| lines(300, |row| if row % 4 == 1 { other } else { "took 20 ms" }.into());
    for text in [
        table("run,timestamp,latency_ms", &|row| format!("{row},{},20", now_s(3.0 * row))),
        table("timestamp,inference", &|row| format!("{},{}", now_s(row), 0.3 + row.sin() / 10.0)),
        table("t_send,t_recv,infer_ms", &|row| format!("{},{},20", now_s(row), now_s(row) + 0.5)),
        table("reply,latency_ms", &|_| "connection refused,20".into()),
        with("# timeout, no action"),
        with("server timeout 3%|#   | 10/300 [00:00<00:00, 459.06it/s]"),
        with("took 20 ms") + "ERROR the server timed out",
    ] {
        scratch.write("log", &text);
        assert_eq!(scratch.run("check log").code, 3, "{text:.200}");
    }
    // The advice for one form of line leaves the other form alone.
    scratch.write("log", with("frame received\nERROR no frame received"));
    assert!(says(&scratch.run("check log").exits(3), "'^frame received$'"));
}

#[test]
fn an_ordinary_log_needs_no_flag_with_any_separator() {
    let scratch = Scratch::new();
    let rows = lines(100, |row| format!("{row},{},2{},OK", 1.79e9 + row as f64 / 10.0, row % 7));
    for separator in [",", ";", "\t", "|", " "] {
        scratch.write("log", format!("Step,TimeStamp,LATENCY_MS,Status\n{rows}").replace(',', separator));
        assert_eq!(scratch.run("check log --json").exits(0).json()["variants"][0]["e2e_ms_max"], 26);
    }
}

#[test]
fn cold_starts_do_not_ask_for_a_larger_chunk() {
    assert!(!says(&check("cold-each-run.csv"), "must return"));
}

#[test]
fn by_gives_each_value_its_own_clock_and_verdict() {
    let verdicts = |line: &str| -> Vec<String> {
        let verdict = |row: &Value| format!("{} {}", row["variant_id"], row["verdict"]).replace('"', "");
        items(&check(&format!("{line} --json")).json()["variants"]).iter().map(verdict).collect()
    };
    assert_eq!(verdicts("three-cameras.csv --by camera"), ["head fail", "side fail", "wrist fail"]);
    assert_eq!(
        verdicts("four-setups.csv --by precision"),
        ["f16 pass", "f32 pass", "int4 fail", "int8 pass"]
    );

    let together = (0..1200).map(|row| format!("{},{},20", (row / 2) * 100, row % 2));
    let found = Scratch::new().check("start_ms,arm,e2e_ms", together, "--by arm");
    assert_near(&found["watched_s"], 59.92, 0.01);
    assert_eq!(found["max_hz_is_of_calls_only"], true);

    // The second arm stops after a third of the time.
    let rows = (0..900)
        .filter(|row| row % 2 == 0 || *row < 300)
        .map(|row| format!("{},{},20", (row / 2) * 100, row % 2));
    let found = Scratch::new().check("start_ms,arm,e2e_ms", rows, "--by arm");
    assert!(found["verdict"] == "inconclusive" && warning_codes(&found).contains(&"incomplete_run"));
}

#[test]
fn numbered_variants_are_no_lengths_and_trtexec_has_its_stages() {
    let scratch = Scratch::new();
    let found = scratch.run("report @rules/numbered-models.csv --map variant_id=model --json --out a").json();
    assert!(items(&found["summary"]).iter().all(|row| row["axis_value"].is_null()));
    assert!(
        items(&found["slopes"]).iter().all(|slope| slope["n"] == 0) && items(&found["cliffs"]).is_empty()
    );
    let row = &scratch.run("report @rules/compute-only.json --json --out b").json()["summary"][0];
    assert_eq!(
        (&row["compute_ms_median"], &row["unaccounted_ms_median"]),
        (&row["e2e_ms_median"], &0.into())
    );
}

#[test]
fn raw_times_beside_their_averages_are_named() {
    let scratch = Scratch::new();
    for text in [
        r#"{"mean_ms": 20, "p95_ms": 21, "samples": [20, 21, 19]}"#,
        r#"[{"name": "a", "mean_ms": 20, "max_ms": 21, "samples": [20, 21, 19]}]"#,
        r#"{"results": [{"mean_ms": 20, "max_ms": 21, "samples_ms": [20, 21, 19]}]}"#,
    ] {
        scratch.write("log", text);
        assert!(
            !scratch.run("check log").refuses(&["--records", "samples"]).stderr.contains("only averages")
        );
    }
}

#[test]
fn one_message_has_every_question_and_ignore_takes_patterns() {
    let scratch = Scratch::new();
    let row = |row: usize| format!("{},{},{},{}", 20 + row % 3, row % 2, row % 5, row % 7);
    scratch.write("log", format!("latency,status,joint_1,joint_2\n{}", lines(100, row)));
    scratch.run("check log").refuses(&["--unit", "--map success=status", "--ignore joint_1,joint_2"]);
    scratch.run("check log --unit ms --ignore joint_*,status").exits(0);
}

#[test]
fn a_label_that_is_not_utf_8_withholds_the_pass() {
    let scratch = Scratch::new();
    scratch.write("log", [&b"variant,e2e_ms\n"[..], &b"caf\xe9,20\n".repeat(100)].concat());
    assert!(says(&scratch.run("check log").exits(3), "is not UTF-8"));
}

#[test]
fn lines_with_thousands_of_different_names_are_counted_and_not_stored() {
    let scratch = Scratch::new();
    let name =
        |row: usize| -> String { row.to_string().bytes().map(|digit| char::from(digit + 49)).collect() };
    scratch.write("log", lines(20_000, |row| format!("took 20 ms\nloaded part_{} in 3 ms", name(row))));
    assert!(says(&scratch.run("check log").exits(3), "19999 other lines"));
}

#[test]
fn pings_own_final_count_is_the_truth_about_loss() {
    for (file, code, lost) in [
        ("dated", 0, 0),
        ("joined-lines", 0, 0),
        ("spanish", 0, 0),
        ("half-lost", 1, 200),
        ("no-final-count", 3, 0),
    ] {
        let line = format!("check @pings/calls.csv --target-hz 10 --json --link-ping @pings/{file}.txt");
        assert_eq!(
            Scratch::new().run(&line).exits(code).json()["modelled_link"]["lost_pings"],
            lost,
            "{file}"
        );
    }
    let scratch = Scratch::new();
    let whole = std::fs::read_to_string(fixture("pings/dated.txt")).unwrap();
    scratch
        .write("ping", whole.lines().filter(|line| !line.contains("seq=4")).collect::<Vec<_>>().join("\n"));
    let ran = scratch.run("check @pings/calls.csv --link-ping ping").exits(3);
    assert!(says(&ran, "ping counted 80 replies, and its log has 69"));
    scratch.write("ping", whole + "80 packets transmitted, 0 received, 100% packet loss\n");
    scratch.run("check @pings/calls.csv --link-ping ping").refuses(&["one ping"]);
}

#[test]
fn each_systems_ping_gives_the_same_round_trips() {
    let linux = "PING robot (10.0.0.2) 56(84) bytes of data.\n\
        [1700000000.1] 64 bytes from 10.0.0.2: icmp_seq=2 ttl=64 time=12.0 ms\n\
        no answer yet for icmp_seq=3\n\
        64 bytes from 10.0.0.2: icmp_seq=3 ttl=64 time=1500 ms\n\
        64 bytes from 10.0.0.2: icmp_seq=3 ttl=64 time=1501 ms (DUP!)\n\
        From 10.0.0.1 icmp_seq=4 Destination Host Unreachable\n\n\
        --- robot ping statistics ---\n\
        5 packets transmitted, 2 received, +1 duplicates, 60% packet loss, time 4005ms\n\
        rtt min/avg/max/mdev = 12.0/756.0/1500.0/744.0 ms\n";
    let mac = "PING robot (10.0.0.2): 56 data bytes\nRequest timeout for icmp_seq 0\n\
        64 bytes from 10.0.0.2: icmp_seq=1 ttl=64 time=12.000 ms\n\
        64 bytes from 10.0.0.2: icmp_seq=2 ttl=64 time=1500.000 ms\n\
        Request timeout for icmp_seq 3\n5 packets transmitted, 2 packets received, 60.0% packet loss\n";
    let windows = "\nPinging 10.0.0.2 with 32 bytes of data:\nRequest timed out.\n\
        Reply from 10.0.0.2: bytes=32 time=12ms TTL=64\nAntwort von 10.0.0.2: Bytes=32 Zeit=1500ms TTL=64\n\
        Request timed out.\nGeneral failure.\n\nPing statistics for 10.0.0.2:\n\
        Packets: Sent = 5, Received = 2, Lost = 3 (60% loss),\n    Minimum = 12ms, Maximum = 1500ms\n";
    let scratch = Scratch::new();
    let read = |log: &str| {
        scratch.write("ping", log);
        vlaprof_logs::read_pings(&scratch.path("ping"))
    };
    for log in [linux, mac, windows] {
        let pings = read(log).unwrap();
        assert!(
            pings.round_trips_ms == [None, Some(12.0), Some(1500.0), None, None] && pings.unread.is_none(),
            "{log}"
        );
    }
    assert_eq!(
        read("seq=65535 time=1 ms\nseq=1 time=2,5 ms\n").unwrap().round_trips_ms,
        [Some(1.0), None, Some(2.5)]
    );
    assert!(
        read("seq=1 time=1 ms\nseq=1 time=9 ms\n").is_err()
            && read("seq=1 time=1 ms\nseq=999999999 time=9 ms\n").is_err()
    );
}

#[test]
fn the_time_between_two_stamps_is_right_in_every_form() {
    for (first, second, expected_s) in [
        ("2026-02-28T23:59:59.5Z", "2026-03-02T00:00:00Z", 86_400.5),
        ("2026-10-25 02:59:59+02:00", "2026-10-25 02:00:01+01:00", 2.0),
        ("31.05.2026 23:59:59,750", "01.06.2026 00:00:00,250", 0.5),
        ("5/1/2026 11:59:59 AM", "5/1/2026 12:00:01 PM", 2.0),
        ("Fri May  1 10:00:00 2026", "Sat May  2 10:00:01 2026", 86_401.0),
        ("01/May/2026:10:00:00 +0000", "01/May/2026:10:00:03 +0000", 3.0),
        ("I0314 15:00:07.25", "W0314 15:00:07.75", 0.5),
        ("23:59:59.900", "00:00:00:100", 0.2),
        ("20260501_100059.5", "20260501_100100", 0.5),
    ] {
        let found =
            Scratch::new().check("timestamp", [first, second].map(|stamp| format!("\"{stamp}\"")), "");
        assert_near(&found["variants"][0]["e2e_ms_median"], 1000.0 * expected_s, 1e-3);
    }
}

#[test]
fn lerobots_file_of_tasks_gives_instructions() {
    let scratch = Scratch::new();
    scratch.run(&format!("run {TINY} --instructions @rules/tasks.parquet --out run")).exits(0);
    assert!(
        scratch.files().values().any(|bytes| String::from_utf8_lossy(bytes).contains("shut the top drawer"))
    );
}

#[test]
fn the_guide_prints_the_whole_table_of_names() {
    let guide = include_str!("../../docs/guides/logs.md");
    for (_, names) in vlaprof_logs::NAMES {
        let listed: Vec<String> = names.split(' ').map(|name| format!("`{name}`")).collect();
        assert!(guide.contains(&listed.join(", ")), "{}", listed.join(", "));
    }
}
