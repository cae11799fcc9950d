//! Loops of known health, each written in one of many ways. `VLAPROF_TEST_SPELLINGS` sets the number of files.

mod loops;
mod user;
mod vocabulary;
mod writers;

use clap::Parser;
use rand::Rng;
use vlaprof::Verdict;
use vlaprof::internals::{Depth, Given, Layered, Silent, VerdictSettings, review, stream};
use vlaprof_logs::TableOptions;

use self::loops::{FAULTS, Health, Loop};
use self::vocabulary::{FAILURE_LINES, OTHER_LINES, pick};
use self::writers::{Log, Row};
use crate::support::Scratch;

const FILES: u64 = 1500;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    table: TableOptions,
}

#[derive(Debug)]
struct Answer {
    /// `None` for a refusal.
    verdict: Option<Verdict>,
    message: String,
    explanation: String,
}

fn check(bytes: &[u8], rate_hz: f64, flags: &[String]) -> Answer {
    let words = ["check", "--explain"].into_iter().chain(flags.iter().map(String::as_str));
    let Flags { table } = Flags::try_parse_from(words).unwrap_or_else(|error| panic!("{flags:?}: {error}"));
    let mut settings = VerdictSettings::defaults();
    settings.control.target_hz = rate_hz;
    let settings = Given::changed(&settings);
    let scratch = Scratch::new();
    scratch.write("log", bytes);
    match review(&scratch.path("log"), &table, &settings, Depth::Verdicts, &Silent) {
        Ok(review) => {
            let summary = review.analysis.summary;
            let warnings =
                summary.warnings.iter().map(|warning| format!("{} {} ", warning.message, warning.advice));
            let explanation = review.timings.unwrap().explanation;
            Answer { verdict: Some(summary.verdict), message: warnings.collect(), explanation }
        }
        Err(error) => Answer { verdict: None, message: format!("{error:#}"), explanation: String::new() },
    }
}

/// A third of the loops are healthy.
fn logs() -> impl Iterator<Item = (u64, Loop, Log)> {
    (0..std::env::var("VLAPROF_TEST_SPELLINGS").map_or(FILES, |count| count.parse().unwrap())).map(|seed| {
        let mut random = stream(seed, &["spellings"]);
        let health = if seed % 3 == 0 { Health::Healthy } else { pick(&FAULTS, &mut random) };
        let of = Loop::new(health, &mut random);
        let log = writers::write(&of, &mut random);
        (seed, of, log)
    })
}

#[test]
fn no_faulty_loop_passes_and_every_healthy_one_does_with_the_second_command() {
    let (mut healthy, mut unaided, mut wrong) = (0, 0, Vec::new());
    for (seed, of, log) in logs() {
        let first = check(&log.bytes, of.rate_hz, &[]);
        let advised = user::follow(&first.message, &log.known);
        let second = check(&log.bytes, of.rate_hz, &advised);
        let told = check(&log.bytes, of.rate_hz, &log.known.flags());
        let is_right = if of.health == Health::Healthy {
            healthy += 1;
            unaided += usize::from(first.verdict == Some(Verdict::Pass));
            first.verdict != Some(Verdict::Fail) && [second.verdict, told.verdict] == [Some(Verdict::Pass); 2]
        } else {
            ![first.verdict, second.verdict, told.verdict].contains(&Some(Verdict::Pass))
        };
        let explained = first.explanation.lines().find(|line| line.contains("As flags:")).map(user::flags_in);
        let again = explained.map(|flags| check(&log.bytes, of.rate_hz, &flags));
        if !is_right || again.as_ref().is_some_and(|again| again.verdict != first.verdict) {
            let answers = [Some(first), Some(second), Some(told), again]
                .map(|answer| answer.map(|own| (own.verdict, own.message)));
            wrong.push(format!(
                "{seed}: {:?} at {} Hz, {:?}, {advised:?}: {answers:?}",
                of.health, of.rate_hz, log.known
            ));
        }
    }
    println!("{unaided} of {healthy} healthy loops pass unaided.");
    assert!(wrong.is_empty(), "{} wrong answers:\n{}", wrong.len(), wrong.join("\n"));
    assert!(2 * unaided >= healthy);
}

/// The same table with one column renamed, and with one more column. The new names are outside the table of names.
fn changed_tables(rows: &[Row], random: &mut impl Rng) -> [Vec<Row>; 2] {
    let stem = pick(&["hal_tick", "mode", "queue", "camera_id", "frame", "memory", "zq"], random);
    let (renamed, kind) = (random.random_range(0..rows[0].len()), random.random_range(0..5));
    let unit = regex::Regex::new(r"[_(\[](ms|us|ns|s)[)\]]?$").unwrap();
    let suffix = unit.captures(&rows[0][renamed].0).map_or(String::new(), |found| format!("_{}", &found[1]));
    let (mut with_new_name, mut with_one_more) = (rows.to_vec(), rows.to_vec());
    for (index, (first, second)) in with_new_name.iter_mut().zip(&mut with_one_more).enumerate() {
        first[renamed].0 = format!("{stem}{suffix}");
        second.push(match kind {
            0 => (stem.into(), "7".into()),
            1 => (stem.into(), index.to_string()),
            2 => (stem.into(), random.random::<f64>().to_string()),
            3 => (stem.into(), ["left", "right"][index % 2].into()),
            _ => (format!("{stem}_ms"), random.random::<f64>().to_string()),
        });
    }
    [with_new_name, with_one_more]
}

#[test]
fn a_new_name_column_or_line_never_turns_another_verdict_into_a_pass() {
    let mut tried = 0;
    for (seed, of, log) in logs() {
        let mut random = stream(seed, &["changes"]);
        let (before, changed) = if log.rows.is_empty() {
            let mut lines: Vec<&str> = std::str::from_utf8(&log.bytes).unwrap().lines().collect();
            let others = [&FAILURE_LINES[..], &OTHER_LINES, &["wrote 3 frames in 0.2 ms"]].concat();
            lines.insert(random.random_range(0..=lines.len()), pick(&others, &mut random));
            (log.bytes.clone(), vec![lines.join("\n").into_bytes()])
        } else {
            let as_csv = |rows: &Vec<Row>| writers::delimited(rows, b',');
            (as_csv(&log.rows), changed_tables(&log.rows, &mut random).iter().map(as_csv).collect())
        };
        let verdict = check(&before, of.rate_hz, &[]).verdict;
        // A refusal is no verdict, but a faulty loop must still not pass.
        if verdict == Some(Verdict::Pass) || (verdict.is_none() && of.health == Health::Healthy) {
            continue;
        }
        for bytes in changed {
            tried += 1;
            let after = check(&bytes, of.rate_hz, &[]).verdict;
            assert_ne!(
                after,
                Some(Verdict::Pass),
                "{seed}: {verdict:?} {:.300}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
    assert!(tried > 0);
}

#[test]
fn a_pause_counts_unless_an_episode_or_an_appended_run_ends_there() {
    for seed in 0..120 {
        let mut random = stream(seed, &["pauses"]);
        let of = Loop::new(Health::Healthy, &mut random);
        let (block_calls, labels) = (random.random_range(20..120), pick(&[2, 3, 1000], &mut random));
        let column =
            pick(&["variant_id", "L_instr", "task", "sample_id", "episode", "appended"], &mut random);
        let header = format!("start_s,latency_s,{column}\n");
        let mut text = header.clone();
        for (index, call) in of.calls.iter().enumerate() {
            let block = index / block_calls;
            if column == "appended" && index % block_calls == 0 {
                text += &header;
            }
            let label = match column {
                "appended" => 1,
                "episode" => block,
                _ => 1 + block % labels,
            };
            text += &format!("{:.6},{:.6},{label}\n", call.start_s + 20.0 * block as f64, call.latency_s);
        }
        let expected = if ["episode", "appended"].contains(&column) { Verdict::Pass } else { Verdict::Fail };
        assert_eq!(check(text.as_bytes(), of.rate_hz, &[]).verdict, Some(expected), "{seed}: {column}");
    }
}
