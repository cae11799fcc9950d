//! ROS 2 bags.

use std::io::Cursor;

use mcap::Compression;

use crate::support::{Scratch, assert_near, number, warning_codes};

const BOTH: &str = "--topic /action --from-topic /camera";
const EPOCH_NS: u64 = 1_700_000_000_000_000_000;

/// A frame on each of `ticks` at 10 Hz, and an action `delay_ms` after each.
pub fn bag(
    ticks: std::ops::Range<u64>,
    delay_ms: u64,
    is_stamped: bool,
    compression: Option<Compression>,
) -> Vec<u8> {
    bag_of(["/camera", "/action"], ticks, delay_ms, is_stamped, compression)
}

fn bag_of(
    topics: [&str; 2],
    ticks: std::ops::Range<u64>,
    delay_ms: u64,
    is_stamped: bool,
    compression: Option<Compression>,
) -> Vec<u8> {
    let mut messages = Vec::new();
    for tick in ticks {
        let frame_ns = EPOCH_NS + 100_000_000 * tick;
        let data = stamped("cdr", frame_ns * u64::from(is_stamped), 0);
        for (topic, logged_ns) in topics.into_iter().zip([frame_ns, frame_ns + 1_000_000 * delay_ms]) {
            messages.push(Message { topic, logged_ns, published_ns: logged_ns, data: data.clone() });
        }
    }
    write(&messages, "cdr", compression)
}

struct Message<'a> {
    topic: &'a str,
    logged_ns: u64,
    published_ns: u64,
    data: Vec<u8>,
}

/// A message that begins with a header.
fn stamped(encoding: &str, stamp_ns: u64, sequence: u32) -> Vec<u8> {
    let (sec, nanosec) = ((stamp_ns / 1_000_000_000) as u32, (stamp_ns % 1_000_000_000) as u32);
    let varint = |number: u32| {
        [0, 7, 14, 21, 28].map(|shift| (number >> shift) as u8 & 0x7f | u8::from(shift < 28) << 7)
    };
    match encoding {
        "cdr" | "cdr in zstd" => [[0, 1, 0, 0], sec.to_le_bytes(), nanosec.to_le_bytes()].concat(),
        "ros1" => [sequence.to_le_bytes(), sec.to_le_bytes(), nanosec.to_le_bytes()].concat(),
        "json" => {
            serde_json::json!({"header": {"stamp": {"sec": sec, "nanosec": nanosec}}}).to_string().into()
        }
        _ => [&[0x0a, 12, 0x08][..], &varint(sec), &[0x10], &varint(nanosec)].concat(),
    }
}

fn write(messages: &[Message], encoding: &str, compression: Option<Compression>) -> Vec<u8> {
    let mut writer = mcap::WriteOptions::new()
        .compression(compression)
        .chunk_size(Some(2000))
        .create(Cursor::new(Vec::new()))
        .unwrap();
    for message in messages {
        let channel_id = writer.add_channel(0, message.topic, encoding, &Default::default()).unwrap();
        let (log_time, publish_time) = (message.logged_ns, message.published_ns);
        let header = mcap::records::MessageHeader { channel_id, sequence: 0, log_time, publish_time };
        writer.write_to_known_channel(&header, &message.data).unwrap();
    }
    writer.finish().unwrap();
    writer.into_inner().into_inner()
}

#[test]
fn a_bag_from_another_writer_shows_its_stopped_loop() {
    let scratch = Scratch::new();
    let check = |flags: &str| scratch.run(&format!("check @logs/stopped-loop.mcap.gz --json {flags}"));
    check("").refuses(&[
        "--topic",
        "/action: 500 messages, 8.33 Hz",
        "/camera/image_raw: 600 messages, 10.0 Hz",
    ]);
    check("--topic /actoin").refuses(&["Did you mean \"/action\""]);
    let from_bag = &check("--topic /action --from-topic /camera/image_raw").exits(1).json()["variants"][0];
    let from_table = &scratch.run("check @logs/stopped-loop.csv --json").json()["variants"][0];
    assert_eq!(from_bag["deadline_misses"], 100);
    assert_near(&from_bag["e2e_ms_median"], number(&from_table["e2e_ms_median"]), 1e-5);
    assert_near(&check("--topic camera/image_raw").exits(0).json()["loop_hz"], 10.0, 1e-9);
}

#[test]
fn compressed_split_and_cut_off_bags_are_read() {
    let scratch = Scratch::new();
    let whole = bag(0..300, 60, true, None);
    scratch.write("zstd.mcap", bag(0..300, 60, true, Some(Compression::Zstd)));
    scratch.write("lz4.mcap", bag(0..300, 60, true, Some(Compression::Lz4)));
    scratch
        .write("folder/part_10.mcap.zstd", zstd::encode_all(&bag(200..300, 60, true, None)[..], 0).unwrap());
    scratch.write("folder/part_9.mcap", bag(0..200, 60, true, None));
    scratch.write("killed.mcap", &whole[..whole.len() / 2]);
    for path in ["zstd.mcap", "lz4.mcap", "folder", "killed.mcap"] {
        let found = scratch.run(&format!("check {path} {BOTH} --json")).exits(0).json();
        assert_eq!(found["variants"][0]["e2e_ms_max"], 60);
        assert_eq!(
            found["variants"][0]["n_steps"] == 300,
            !found["notes"].to_string().contains("no end"),
            "{path}"
        );
    }
    scratch.run(&format!("report folder {BOTH}")).exits(0);
    assert!(scratch.path("folder-report/plots/timeline.png").exists());
}

#[test]
fn a_delay_beyond_one_frame_and_a_slow_or_dead_topic_do_not_pass() {
    let scratch = Scratch::new();
    for is_stamped in [true, false] {
        scratch.write("late.mcap", bag(0..300, 150, is_stamped, None));
        assert_eq!(
            scratch.run(&format!("check late.mcap {BOTH} --json")).exits(1).json()["variants"][0]["e2e_ms_median"],
            150
        );
    }
    scratch.write("slow.mcap", bag(0..300, 10, true, None));
    scratch.run(&format!("check slow.mcap {BOTH} --target-hz 14")).exits(1);

    scratch.write("dead/a.mcap", bag(0..300, 10, true, None));
    scratch.write("dead/b.mcap", bag_of(["/camera", "/other"], 300..600, 10, true, None));
    assert!(scratch.run(&format!("check dead {BOTH}")).exits(3).stdout.contains("goes on for 30.0 s"));
}

/// A 30 Hz camera, and a policy that answers every third frame after 210 ms.
fn slow_policy(encoding: &str, is_stamped: bool) -> Vec<u8> {
    let mut messages = Vec::new();
    for frame in 0..900 {
        let logged_ns = EPOCH_NS + frame * 1_000_000_000 / 30;
        let data = stamped(encoding, logged_ns, frame as u32);
        messages.push(Message { topic: "/camera", logged_ns, published_ns: logged_ns, data });
        if frame % 3 == 0 {
            let data = stamped(encoding, logged_ns * u64::from(is_stamped), frame as u32 / 3);
            let logged_ns = logged_ns + 210_000_000;
            messages.push(Message { topic: "/action", logged_ns, published_ns: logged_ns, data });
        }
    }
    let Some(encoding) = encoding.strip_suffix(" in zstd") else { return write(&messages, encoding, None) };
    for message in &mut messages {
        message.data = zstd::encode_all(&message.data[..], 1).unwrap();
    }
    write(&messages, encoding, None)
}

#[test]
fn stamps_are_read_in_every_encoding() {
    let scratch = Scratch::new();
    for encoding in ["cdr", "ros1", "json", "protobuf", "cdr in zstd"] {
        scratch.write("bag.mcap", slow_policy(encoding, true));
        let found = scratch.run(&format!("check bag.mcap {BOTH} --json")).exits(1).json();
        assert_eq!(found["variants"][0]["e2e_ms_median"], 210, "{encoding}");
    }
}

#[test]
fn actions_that_cannot_be_matched_do_not_pass() {
    let scratch = Scratch::new();
    scratch.write("unstamped.mcap", slow_policy("cdr", false));
    let found = scratch.run(&format!("check unstamped.mcap {BOTH} --json")).exits(3).json();
    assert!(
        warning_codes(&found).contains(&"unread_evidence")
            && found["headline"].to_string().contains("lower bound")
    );

    scratch.write("as-many.mcap", bag(0..300, 60, false, None));
    assert!(scratch.run(&format!("check as-many.mcap {BOTH}")).exits(3).stderr.contains("--in-order"));
    scratch.run(&format!("check as-many.mcap {BOTH} --in-order")).exits(0);
}

#[test]
fn simulated_time_does_not_pass() {
    let scratch = Scratch::new();
    // The simulator waits 300 ms for each action. A bag shows that in any one of three ways.
    for (has_clock, has_real_times, delay_ns) in
        [(true, false, 1_000_000), (false, true, 1_000_000), (false, false, 0)]
    {
        let mut messages = Vec::new();
        for tick in 1..300 {
            let logged_ns = 100_000_000 * tick;
            let published_ns = if has_real_times { EPOCH_NS + 300_000_000 * tick } else { logged_ns };
            let data = || stamped("cdr", logged_ns, 0);
            messages.extend(has_clock.then(|| Message {
                topic: "/clock",
                logged_ns,
                published_ns,
                data: data(),
            }));
            messages.push(Message { topic: "/camera", logged_ns, published_ns, data: data() });
            messages.push(Message {
                topic: "/action",
                logged_ns: logged_ns + delay_ns,
                published_ns,
                data: data(),
            });
        }
        scratch.write("sim.mcap", write(&messages, "cdr", None));
        assert!(scratch.run(&format!("check sim.mcap {BOTH}")).exits(3).stderr.contains("--use-sim-time"));
    }
}

#[test]
fn each_part_of_a_folder_counts_once() {
    let scratch = Scratch::new();
    let whole = bag(0..300, 60, true, None);
    let steps = || {
        scratch.run(&format!("check played {BOTH} --json")).exits(0).json()["variants"][0]["n_steps"].take()
    };
    scratch.write("played/x_0.mcap.zstd", zstd::encode_all(&whole[..], 0).unwrap());
    scratch.write("played/x_0.mcap", &whole);
    assert_eq!(steps(), 300);

    let metadata = "rosbag2_bagfile_information:\n  relative_file_paths:\n    - x_0.mcap.zstd\n  files:\n    - path: x_0.mcap\n";
    scratch.write("played/metadata.yaml", metadata);
    scratch.write("played/copy.mcap", &whole);
    assert_eq!(steps(), 300);
    scratch.write("played/metadata.yaml", metadata.replace("  files:", "    - x_1.mcap.zstd\n  files:"));
    scratch.run(&format!("check played {BOTH}")).refuses(&["x_1.mcap", "missing"]);
}
