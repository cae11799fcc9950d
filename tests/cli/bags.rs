//! ROS 2 bags.

use std::io::Cursor;

use mcap::Compression;

use crate::support::*;

const BOTH: &str = "--topic /action --from-topic /camera";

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
    let mut writer = mcap::WriteOptions::new()
        .compression(compression)
        .chunk_size(Some(2000))
        .create(Cursor::new(Vec::new()))
        .unwrap();
    let channels = topics.map(|topic| writer.add_channel(0, topic, "cdr", &Default::default()).unwrap());
    for tick in ticks {
        let frame_ns = 1_700_000_000_000_000_000 + 100_000_000 * tick;
        let data = [&[0, 1, 0, 0][..], &(frame_ns * u64::from(is_stamped)).to_le_bytes()].concat();
        for (channel_id, log_time) in channels.into_iter().zip([frame_ns, frame_ns + 1_000_000 * delay_ms]) {
            let header =
                mcap::records::MessageHeader { channel_id, sequence: 0, log_time, publish_time: log_time };
            writer.write_to_known_channel(&header, &data).unwrap();
        }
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
