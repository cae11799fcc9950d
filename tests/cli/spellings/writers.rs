//! A loop, written as a file in a way that is chosen at random.

use polars::prelude::{Column, DataFrame, ParquetWriter};
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::{Map, Value, json};

use super::loops::{Call, Health, Loop};
use super::vocabulary::{
    CLOCK_NAMES, FAILURE_LINES, LATENCY_NAMES, OTHER_LINES, OUTCOMES, Outcome, PREFIXES, SENTENCES, STAMPS,
    UNITS, outcome_of, pick,
};

/// What the file's author knows about it.
#[derive(Debug, Default)]
pub struct Knowledge {
    pub latency: String,
    pub unit: &'static str,
    pub clock: Option<&'static str>,
    pub is_stamped_at_the_end: bool,
    pub outcome: Option<Outcome>,
    pub has_failure_lines: bool,
    pub other_columns: Vec<&'static str>,
    pub other_line: Option<&'static str>,
}

impl Knowledge {
    /// All that the author could say, as flags.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--unit={}", self.unit)];
        flags.extend((!self.latency.is_empty()).then(|| format!("--map=e2e_ms={}", self.latency)));
        flags.extend(self.clock.map(|name| format!("--map=timestamp={name}")));
        flags.extend(self.outcome.map(|(name, success, _)| format!("--success={name}={success}")));
        flags.extend(self.other_columns.iter().map(|name| format!("--ignore={name}")));
        flags.extend(self.other_line.map(|line| format!("--ignore-lines={line}")));
        flags
    }
}

pub struct Log {
    pub bytes: Vec<u8>,
    pub known: Knowledge,
    /// Empty for a printed log.
    pub rows: Vec<Row>,
}

/// The file always holds what shows the loop's fault.
pub fn write(of: &Loop, random: &mut impl Rng) -> Log {
    let (unit, per_second) = pick(&UNITS, random);
    let mut known = Knowledge { unit, is_stamped_at_the_end: random.random(), ..Knowledge::default() };
    let latency = |call: &Call| match unit {
        "s" => format!("{:.5}", call.latency_s),
        "ms" => format!("{:.2}", call.latency_s * per_second),
        _ => format!("{:.0}", call.latency_s * per_second),
    };
    let has_clock = of.health.shows_only_in_the_clock() || random.random_bool(0.7);
    if random.random_bool(0.35) {
        return Log { bytes: printed(of, &latency, has_clock, &mut known, random), known, rows: Vec::new() };
    }
    let rows = rows(of, &latency, has_clock, &mut known, random);
    Log { bytes: table(&rows, random), known, rows }
}

fn stamp_s(call: &Call, known: &Knowledge) -> f64 {
    call.start_s + if known.is_stamped_at_the_end { call.latency_s } else { 0.0 }
}

fn printed(
    of: &Loop,
    latency: &dyn Fn(&Call) -> String,
    has_clock: bool,
    known: &mut Knowledge,
    random: &mut impl Rng,
) -> Vec<u8> {
    let (prefix, stamp) =
        if has_clock { pick(&PREFIXES, random) } else { (pick(&["", "INFO:root:"], random), STAMPS[0]) };
    let (sentence, failure) = (pick(&SENTENCES, random), pick(&FAILURE_LINES, random));
    let other_line = random.random_bool(0.4).then(|| pick(&OTHER_LINES, random));
    known.other_line = other_line;
    known.has_failure_lines = of.health == Health::Failing;
    let mut text = pick(&["", "Loading the checkpoint\nModel loaded in 3.2 s\n"], random).to_owned();
    for (index, call) in of.calls.iter().enumerate() {
        let prefix = prefix.replace("{}", &stamp.write(stamp_s(call, known)));
        let usual = sentence
            .replace("{n}", &index.to_string())
            .replace("{t}", &latency(call))
            .replace("{u}", known.unit);
        text += &format!("{prefix}{}\n", if call.has_failed { failure.replace("{}", &usual) } else { usual });
        if let Some(line) = other_line.filter(|_| index % 10 == 9) {
            text += &format!("{prefix}{line}\n");
        }
    }
    (text + pick(&["", "Done.\n"], random)).into()
}

pub type Row = Vec<(String, String)>;

fn rows(
    of: &Loop,
    latency: &dyn Fn(&Call) -> String,
    has_clock: bool,
    known: &mut Knowledge,
    random: &mut impl Rng,
) -> Vec<Row> {
    known.latency = pick(&LATENCY_NAMES, random).replace("{}", known.unit);
    known.clock = has_clock.then(|| pick(&CLOCK_NAMES, random));
    known.outcome = (of.health == Health::Failing || random.random()).then(|| pick(&OUTCOMES, random));
    let stamp = pick(&STAMPS, random);
    let others: Vec<&str> = ["step", "gpu_temp", "task", "joint_0", "seed"]
        .into_iter()
        .filter(|_| random.random_bool(0.3))
        .collect();
    known.other_columns.clone_from(&others);
    let mut rows = Vec::new();
    for (index, call) in of.calls.iter().enumerate() {
        let mut row = vec![(known.latency.clone(), latency(call))];
        row.extend(known.clock.map(|name| (name.into(), stamp.write(stamp_s(call, known)))));
        row.extend(known.outcome.map(|outcome| (outcome.0.into(), outcome_of(call, outcome, random).into())));
        for &name in &others {
            let cell = match name {
                "step" => index.to_string(),
                "gpu_temp" => (55 + index / 40).to_string(),
                "task" => "pick up the cube".into(),
                "joint_0" => format!("{:.4}", (index as f64 / 30.0).sin()),
                _ => "42".into(),
            };
            row.push((name.into(), cell));
        }
        rows.push(row);
    }
    let first_column = random.random_range(0..rows[0].len());
    rows.iter_mut().for_each(|row| row.rotate_left(first_column));
    match random.random_range(0..10) {
        0 | 1 => rows.reverse(),
        2 => rows.shuffle(random),
        _ => {}
    }
    rows
}

fn table(rows: &[Row], random: &mut impl Rng) -> Vec<u8> {
    let record = |row: &Row| -> Value {
        let value = |cell: &str| serde_json::from_str(cell).unwrap_or_else(|_| json!(cell));
        row.iter().map(|(name, cell)| (name.clone(), value(cell))).collect::<Map<_, _>>().into()
    };
    let records = || rows.iter().map(record);
    match random.random_range(0..9) {
        0..=2 => delimited(rows, b','),
        3 => delimited(rows, pick(b";\t", random)),
        4 => records().map(|record| format!("{record}\n")).collect::<String>().into(),
        5 => records()
            .map(|record| format!("{}\n", json!({"robot": "arm", "call": record})))
            .collect::<String>()
            .into(),
        6 => format!("{:#}", json!({"model": "pi0", "calls": records().collect::<Vec<_>>()})).into(),
        7 => crate::logs::gzip(json!(records().collect::<Vec<_>>()).to_string().as_bytes()),
        _ => parquet(rows),
    }
}

pub fn delimited(rows: &[Row], delimiter: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(rows[0].iter().map(|(name, _)| name)).unwrap();
    let local = |cell: &String| match cell.parse::<f64>() {
        Ok(_) if delimiter == b';' => cell.replace('.', ","),
        _ => cell.clone(),
    };
    for row in rows {
        writer.write_record(row.iter().map(|(_, cell)| local(cell))).unwrap();
    }
    writer.into_inner().unwrap()
}

fn parquet(rows: &[Row]) -> Vec<u8> {
    let column = |index: usize| {
        let (name, cells) = (rows[0][index].0.as_str().into(), rows.iter().map(|row| row[index].1.as_str()));
        match cells.clone().map(str::parse).collect::<Result<Vec<f64>, _>>() {
            Ok(numbers) => Column::new(name, numbers),
            Err(_) => Column::new(name, cells.collect::<Vec<_>>()),
        }
    };
    let mut frame = DataFrame::new(rows.len(), (0..rows[0].len()).map(column).collect()).unwrap();
    let mut bytes = Vec::new();
    ParquetWriter::new(&mut bytes).finish(&mut frame).unwrap();
    bytes
}
