//! The output of `ping`, as Linux, BusyBox, macOS and Windows print it. Its own final count is the truth about loss.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use vlaprof_text::MIB;

use crate::log::{Effect, Unread};

const MAX_PINGS: usize = 1_000_000;
/// The sequence number has 16 bits.
const SEQUENCE_RANGE: usize = 1 << 16;

pub struct Pings {
    /// In the order that they were sent. A lost packet has none.
    pub round_trips_ms: Vec<Option<f64>>,
    pub unread: Option<Unread>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `time=12.3 ms`, `time<1ms`, or the same in another language.
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w[=<]([0-9]{1,9}(?:[.,][0-9]+)?) ?[mм]"));
static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"seq[= ]([0-9]{1,9})"));
/// The packets that were sent and received, in any language: `5 packets transmitted, 2 received, 60%`, or on Windows
/// `Sent = 5, Received = 2, Lost = 3`.
static FINAL_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"([0-9]{1,9}) [^0-9\n,]+, ([0-9]{1,9}) [^\n%]+%|= ([0-9]{1,9})[,，][^0-9\n]+= ([0-9]{1,9})[,，]")
});

pub fn read_pings(path: &Path) -> Result<Pings> {
    let bytes = vlaprof_text::read_bytes(path, 64 * MIB)?;
    parse(&vlaprof_text::decode(&bytes))
        .with_context(|| format!("cannot use {} as --link-ping", path.display()))
}

fn parse(log: &str) -> Result<Pings> {
    ensure!(
        TIME.is_match(log),
        "it has no reply with a time, such as `icmp_seq=1 ttl=64 time=12.3 ms`; save all that ping prints, without -q"
    );
    let final_count = FINAL_COUNT.captures(log);
    let (replies, rest) =
        log.split_at(final_count.as_ref().map_or(log.len(), |found| found.get_match().start()));
    ensure!(
        !TIME.is_match(rest) && !rest.contains("PING") && FINAL_COUNT.find_iter(log).count() <= 1,
        "it goes on after its final count; give the output of one ping"
    );
    let mut pings = if SEQUENCE.is_match(replies) { numbered(replies)? } else { unnumbered(replies) };
    let read = pings.iter().flatten().count();
    let counts: Vec<usize> = final_count
        .iter()
        .flat_map(|found| found.iter().flatten().skip(1))
        .flat_map(|count| count.as_str().parse())
        .collect();
    let doubt = |reason: String| {
        Some(Unread::new(Effect::Anything, reason, "Run ping with -c N, and save all that it prints."))
    };
    let unread = match counts[..] {
        [sent, received] => {
            // The replies that were read get their share of the loss.
            let mut lost = (sent.saturating_sub(received) * read).div_ceil(received.max(1));
            ensure!(read + lost <= MAX_PINGS, too_many());
            pings.retain(|ping| ping.is_some() || lost.checked_sub(1).map(|fewer| lost = fewer).is_some());
            pings.resize(pings.len() + lost, None);
            doubt(format!("ping counted {received} replies, and its log has {read}"))
                .filter(|_| received != read)
        }
        _ => doubt("the ping log has no final count, so later loss is unknown".into()),
    };
    ensure!(pings.len() <= MAX_PINGS, too_many());
    Ok(Pings { round_trips_ms: pings, unread })
}

fn too_many() -> String {
    format!("it is over the limit of {MAX_PINGS} pings; shorten it")
}

fn round_trip_ms(text: &str) -> Option<f64> {
    TIME.captures(text)?[1].replace(',', ".").parse().ok()
}

/// Linux prints nothing for a lost packet, so only the sequence numbers tell where it was.
fn numbered(log: &str) -> Result<Vec<Option<f64>>> {
    let (mut by_number, mut latest) = (BTreeMap::new(), 0_usize);
    for (found, rest) in SEQUENCE.captures_iter(log).zip(SEQUENCE.split(log).skip(1)) {
        let (mut number, rest) = (found[1].parse::<usize>()?, rest.lines().next().unwrap_or(""));
        number += (latest + SEQUENCE_RANGE / 2).saturating_sub(number) / SEQUENCE_RANGE * SEQUENCE_RANGE;
        latest = latest.max(number);
        let (known, ms): (&mut Option<f64>, _) = (by_number.entry(number).or_default(), round_trip_ms(rest));
        ensure!(
            known.is_none() || ms.is_none() || rest.contains("DUP!"),
            "it repeats the sequence number {}; give the output of one ping",
            &found[1]
        );
        // A late reply may follow the line that gave its packet up.
        *known = known.or(ms);
    }
    let lowest = by_number.keys().next().copied().unwrap_or(0);
    let first = if log.contains("PING") { lowest.min(1) } else { lowest };
    ensure!(latest - first < MAX_PINGS, too_many());
    Ok((first..=latest).map(|number| by_number.get(&number).copied().flatten()).collect())
}

/// Windows prints one line for each packet, between two headings.
fn unnumbered(log: &str) -> Vec<Option<f64>> {
    log.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.ends_with(':'))
        .map(round_trip_ms)
        .collect()
}
