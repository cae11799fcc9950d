//! A damaged file of any form gives a result or an error: never a panic, and never a hang.

use rand::Rng;
use serde_json::json;
use vlaprof::internals::{Depth, Given, Layered, Silent, VerdictSettings, review, stream};
use vlaprof_logs::TableOptions;

use crate::bags::bag;
use crate::logs::gzip;
use crate::support::{Scratch, fixture};

const MUTATIONS: u64 = 2000;
const FRAGMENTS: [&[u8]; 12] = [
    b"NaN",
    b"-",
    b"1e308",
    b"\n",
    b",",
    b"\"",
    b"{",
    b"]",
    b"0",
    b"\xff\xff\xff\x7f",
    "µ".as_bytes(),
    b"99999999999",
];

fn mutate(original: &[u8], rng: &mut impl Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..bytes.len().max(1)).min(bytes.len());
        let end = (start + rng.random_range(1..40)).min(bytes.len());
        let fragment = FRAGMENTS[rng.random_range(0..FRAGMENTS.len())];
        let (replaced, new) = match rng.random_range(0..11) {
            0..3 => (start..(start + 1).min(end), vec![rng.random()]),
            3..5 => (start..(start + fragment.len()).min(bytes.len()), fragment.to_vec()),
            5..7 => (start..start, fragment.to_vec()),
            7..9 => (start..start, bytes[start..end].to_vec()),
            9 => (start..end, Vec::new()),
            _ => (start..bytes.len(), Vec::new()),
        };
        bytes.splice(replaced, new);
    }
    bytes
}

fn survives(form: &'static str, original: Vec<u8>, options: TableOptions) {
    let (done, waiting) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let scratch = Scratch::new();
        let flags = Given::changed(&VerdictSettings { bootstrap: 1, ..VerdictSettings::defaults() });
        let read = |bytes: &[u8]| {
            scratch.write("log", bytes);
            review(&scratch.path("log"), &options, &flags, Depth::Full, &Silent).map(drop)
        };
        read(&original).unwrap();
        let refused = (0..MUTATIONS)
            .filter(|seed| read(&mutate(&original, &mut stream(*seed, &[form]))).is_err())
            .count();
        done.send(refused).unwrap();
    });
    let refused =
        waiting.recv_timeout(std::time::Duration::from_secs(600)).unwrap_or_else(|_| panic!("{form}"));
    assert!(refused > 0, "{form}");
}

fn head(name: &str, lines: usize) -> Vec<u8> {
    std::fs::read_to_string(fixture(name))
        .unwrap()
        .split_inclusive('\n')
        .take(lines)
        .collect::<String>()
        .into()
}

fn with_unit() -> TableOptions {
    TableOptions { unit: clap::ValueEnum::from_str("s", true).ok(), ..Default::default() }
}

#[test]
fn text_survives() {
    survives("table", head("logs/camera-stalls.csv", 12), Default::default());
    survives("sweep", head("statistics/steps.csv", 8), Default::default());
    survives("timestamps", head("logs/timestamps-only.csv", 14), with_unit());
    survives("bare", head("logs/bare-list.txt", 12), with_unit());
    survives(
        "printed",
        "[12:30:05] step 1 took 20.5 ms\nERROR x\nstep 2 took 3µs\n".repeat(4).into(),
        Default::default(),
    );
}

#[test]
fn json_survives() {
    survives("lines", head("logs/tick-events.jsonl", 18), Default::default());
    let call = r#"{"t": {"total_ms": 20.5, "read_ms": NaN}, "status": 200}"#;
    survives("document", format!(r#"{{"calls": [{}]}}"#, [call; 6].join(",")).into(), Default::default());
    let hyperfine = json!({"results": [{"command": "a", "times": [0.1, 0.2], "exit_codes": [0, 1]}]});
    survives("hyperfine", hyperfine.to_string().into(), Default::default());
    let row = json!({"variant_id": "L016", "e2e_ms_median": 20, "e2e_ms_median_ci95_low": 19});
    survives(
        "summary",
        json!({"target_control_hz": 10, "summary": [row]}).to_string().into(),
        Default::default(),
    );
}

/// In one test, since their readers share the record of a caught panic.
#[test]
fn binary_forms_survive() {
    let topics = || TableOptions {
        topic: Some("/action".into()),
        from_topic: Some("/camera".into()),
        ..Default::default()
    };
    survives("npy", std::fs::read(fixture("logs/latencies.npy")).unwrap(), with_unit());
    survives("gzip", gzip(&head("logs/stopped-loop.csv", 12)), Default::default());
    survives("mcap", bag(0..12, 60, true, None), topics());
    survives("zstd mcap", bag(0..12, 60, true, Some(mcap::Compression::Zstd)), topics());
    survives("lz4 mcap", bag(0..12, 60, true, Some(mcap::Compression::Lz4)), topics());
    survives("parquet", std::fs::read(fixture("statistics/steps.parquet")).unwrap(), Default::default());
}
