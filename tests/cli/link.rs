//! Calls that are judged over a modelled link.

use serde_json::json;

use crate::support::{Scratch, assert_near, number, read_json, warning_codes};

/// 200 calls of 50 to 51 ms that send 1 MB each, at 10 Hz.
fn server_run() -> Scratch {
    let scratch = Scratch::new();
    let row = |call: u32| format!("L016,{call},0,measure,ok,{}", 50.0 + f64::from(call * 37 % 11) / 10.0);
    let settings = json!({"lengths": [16], "samples": 200, "repeats": 1});
    let header = "variant_id,sample_id,repeat,phase,status,e2e_ms";
    scratch.forge_run("sweep", "run", settings, header, &(0..200).map(row).collect::<Vec<_>>());
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest["policy"]["sent_bytes_per_call"] = 1_000_000.into();
    scratch.write("run/run.json", manifest.to_string());
    scratch
}

fn ping_log(count: u32, ms_of: impl Fn(u32) -> Option<u32>) -> String {
    let line =
        |seq: u32| Some(format!("64 bytes from 10.0.0.2: icmp_seq={seq} ttl=64 time={} ms\n", ms_of(seq)?));
    let replies: String = (1..=count).filter_map(line).collect();
    let received = replies.lines().count();
    format!(
        "PING 10.0.0.2 (10.0.0.2) 56(84) bytes of data.\n{replies}\n--- 10.0.0.2 Ping-Statistiken ---\n{count} Pakete übertragen, {received} empfangen, 1% Paketverlust\n"
    )
}

#[test]
fn a_round_trip_and_a_speed_add_to_every_call() {
    let scratch = server_run();
    let checked = scratch.run("check run --link-rtt-ms 10 --link-mbit 400 --json").exits(0).json();
    assert_near(&checked["variants"][0]["e2e_ms_median"], 50.5 + 10.0 + 20.0, 0.01);
    assert!(checked["headline"].as_str().unwrap().contains("modelled link (10 ms round trip, 400 Mbit/s)"));
    scratch.run("report run --link-rtt-ms 10 --bare").exits(0);
    assert!(scratch.read("run-report/plots/timeline.svg").contains("modelled link"));
    assert!(!scratch.path("run/reports").exists());
}

#[test]
fn the_request_that_would_pass_is_named() {
    let scratch = server_run();
    // The slowest call leaves 39 ms, in which 40 Mbit/s carry 195 kB.
    let flags = "--link-rtt-ms 10 --link-mbit 40";
    let checked = scratch.run(&format!("check run {flags} --json")).exits(1).json();
    assert!(
        (194_000.0..=195_000.0).contains(&number(&checked["modelled_link"]["passing_bytes"])),
        "{checked}"
    );
    assert!(scratch.run(&format!("check run {flags}")).stdout.contains("should be enough"));
    assert!(
        scratch
            .run("check run --link-rtt-ms 60 --link-mbit 40")
            .exits(1)
            .stdout
            .contains("would not pass even")
    );
}

#[test]
fn spikes_come_in_order_and_lost_packets_are_misses() {
    let scratch = server_run();
    let ms_of = |seq: u32| if seq > 198 { None } else { Some(if (20..23).contains(&seq) { 80 } else { 5 }) };
    scratch.write("ping.txt", ping_log(200, ms_of));
    let row = &scratch.run("check run --link-ping ping.txt --json").json()["variants"][0];
    assert_eq!([&row["deadline_misses"], &row["failed_steps"], &row["longest_miss_run"]], [5, 2, 3]);
}

#[test]
fn no_part_of_a_ping_log_is_overlooked_and_a_short_one_is_no_pass() {
    let scratch = server_run();
    scratch.write("late.txt", ping_log(2000, |seq| Some(if seq > 1400 && seq % 3 == 0 { 90 } else { 5 })));
    scratch.run("check run --link-ping late.txt").exits(1);
    scratch.write("short.txt", ping_log(4, |_| Some(5)));
    let checked = scratch.run("check run --link-ping short.txt --json").exits(3).json();
    assert!(warning_codes(&checked).contains(&"ping_log_length"));
    scratch.write("enough.txt", ping_log(1000, |seq| (seq != 500).then_some(5)));
    scratch.run("check run --link-ping enough.txt").exits(0);
    scratch.run("check run --link-ping enough.txt --max-consecutive-misses 3").exits(3);
}

#[test]
fn a_slow_ping_holds_up_the_next_calls_of_a_schedule() {
    let scratch = Scratch::new();
    scratch.write("ping.txt", ping_log(200, |seq| Some(if seq == 10 { 290 } else { 0 })));
    let rows = (0..200).map(|call| format!("{0},{0},50", call * 100));
    // It ends 240 ms late, and each later call makes up 50 ms of that.
    let checked = scratch.check("scheduled_ms,start_ms,e2e_ms", rows, "--link-ping ping.txt");
    assert_eq!(checked["variants"][0]["deadline_misses"], 5);
}

#[test]
fn what_a_link_cannot_be_added_to_is_refused() {
    let scratch = server_run();
    scratch.write("log.csv", "e2e_ms\n50\n51\n");
    scratch.run("check log.csv --link-mbit 50").refuses(&["size of a request"]);
    scratch.run("check run --link-mbit 0").refuses(&["--link-mbit is 0"]);
    scratch.run("check run --link-ping log.csv").refuses(&["no reply with a time"]);
    scratch.run("check @format-1/soak --link-rtt-ms 5").refuses(&["a soak is judged as it ran"]);
}
