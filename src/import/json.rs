//! JSON Lines, an array of records inside a JSON document, and `summary.json`.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::cell::Cell;
use super::columns::{AVERAGES_ONLY, is_known, names_an_average};
use super::rows::RowReader;
use super::{Source, TableOptions, peers};
use crate::schema::{FORMAT_VERSION, Progress, Summary, Timings};
use crate::text::{self, MIB};

/// A whole document takes many times its size in memory; JSON Lines are read one by one.
const MAX_DOCUMENT_BYTES: u64 = 512 * MIB;
const MAX_KEYS: usize = 10_000;

type Record = Map<String, Value>;

/// Log lines may stand above the JSON, as llama-bench prints them.
pub fn looks_like_json(text: &str) -> bool {
    let start = text.trim_start();
    let opens_array = start.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    start.starts_with('{') || opens_array || peers::is_llama_bench(text)
}

pub fn read(text: &str, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    if peers::is_llama_bench(text) && options.map.is_empty() {
        return peers::llama_bench(text).map(|timings| Source::Timings(Box::new(timings)));
    }
    let lines = || text.lines().zip(1u64..).filter(|(line, _)| !line.trim().is_empty());
    let first_is_whole = lines().next().is_some_and(|(line, _)| serde_json::from_str::<Record>(line).is_ok());
    let timings = if first_is_whole && lines().nth(1).is_some() {
        ensure!(
            options.records.is_none(),
            "--records names an array inside one JSON document, and this is JSON Lines"
        );
        text::check_line_lengths(text)?;
        let parse = |(line, number): (&str, u64)| {
            let record = serde_json::from_str(line).map_err(|error| {
                anyhow::anyhow!(
                    "line {number} is not a JSON object (column {}); JSON has no NaN or Infinity, \
                     and a cut-off line must be removed",
                    error.column()
                )
            })?;
            Ok((number, Cow::Owned(record)))
        };
        read_records(|| lines().map(parse), "line", options, progress)?
    } else {
        ensure!(
            text.len() as u64 <= MAX_DOCUMENT_BYTES,
            "it is over the limit of 512 MiB for one JSON document; save it as JSON Lines"
        );
        let document: Value = serde_json::from_str(text).context("it is not valid JSON")?;
        if options.records.is_none() && document["summary"][0].get("e2e_ms_median").is_some() {
            return read_summary(document);
        }
        match peers::recognise(&document).filter(|_| options.records.is_none()) {
            Some(timings) => timings?,
            None => read_array(&document, options, progress)?,
        }
    };
    Ok(Source::Timings(Box::new(timings)))
}

fn read_summary(document: Value) -> Result<Source> {
    let summary: Summary = serde_json::from_value(document).context("it is not a valid summary")?;
    let version = summary.format_version;
    ensure!(
        version <= FORMAT_VERSION,
        "it is a summary of format {version}, newer than this vlaprof; upgrade vlaprof"
    );
    Ok(Source::Summary(Box::new(summary)))
}

fn read_array(document: &Value, options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    let (path, items) = find_array(document, options)?;
    // A bare list of times is one column, named by its key.
    let column = path.rsplit('.').next().filter(|key| !key.is_empty()).unwrap_or("latency");
    let record = |index: usize| match (&items[index], index as u64 + 1) {
        (Value::Object(record), number) => Ok((number, Cow::Borrowed(record))),
        (Value::Array(_), number) => {
            bail!("record {number} is an array; each call needs an object with named values")
        }
        (item, number) => Ok((number, Cow::Owned(Record::from_iter([(column.to_owned(), item.clone())])))),
    };
    read_records(|| (0..items.len()).map(record), "record", options, progress)
}

fn find_array<'a>(document: &'a Value, options: &TableOptions) -> Result<(String, &'a [Value])> {
    let (mut arrays, mut has_averages) = (Vec::new(), false);
    let mut pending = vec![(String::new(), document)];
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Array(items) => arrays.push((path, &items[..])),
            Value::Object(record) => {
                has_averages |= record.keys().any(|key| names_an_average(key));
                let join = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
                pending.extend(record.iter().rev().map(|(key, value)| (join(key), value)));
            }
            _ => {}
        }
    }
    let listed = |arrays: &[(String, &[Value])]| {
        arrays.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>().join(", ")
    };
    if let Some(wanted) = &options.records {
        let found = document.pointer(&format!("/{}", wanted.replace('.', "/"))).and_then(Value::as_array);
        return Ok((
            wanted.clone(),
            found.with_context(|| {
                format!("--records: it has no array {wanted:?}. Its arrays: {}", listed(&arrays))
            })?,
        ));
    }
    let keys = |items: &'a [Value]| items.first().and_then(Value::as_object).into_iter().flat_map(Map::keys);
    has_averages |= arrays.iter().any(|(_, items)| keys(items).any(|key| names_an_average(key)));
    let is_single_call =
        document.as_object().is_some_and(|record| record.keys().any(|key| is_known(key, options)));
    if !document.is_array() {
        let holds_numbers = |path: &str, items: &[Value]| {
            items.first().is_some_and(Value::is_number) && is_known(path, options)
        };
        arrays.retain(|(path, items)| {
            holds_numbers(path, items) || keys(items).any(|key| is_known(key, options))
        });
    }
    match arrays.len() {
        0 if has_averages => bail!(AVERAGES_ONLY),
        0 if is_single_call => Ok((String::new(), std::slice::from_ref(document))),
        0 => bail!(
            "no array in it holds times; name one with --records KEY, and its column with --map e2e_ms=NAME"
        ),
        1 => Ok(arrays.remove(0)),
        _ => bail!(
            "several arrays could hold the calls, which is ambiguous; choose with --records from: {}",
            listed(&arrays)
        ),
    }
}

/// Two passes, since a key may first appear in any record.
fn read_records<'a, Records>(
    records: impl Fn() -> Records,
    place: &'static str,
    options: &TableOptions,
    progress: &dyn Progress,
) -> Result<Timings>
where
    Records: Iterator<Item = Result<(u64, Cow<'a, Record>)>>,
{
    let mut keys = Record::new();
    for record in records() {
        for key in record?.1.keys() {
            if !keys.contains_key(key) {
                keys.insert(key.clone(), Value::Null);
            }
        }
        ensure!(
            keys.len() <= MAX_KEYS,
            "its records have over {MAX_KEYS} different keys; give every call the same keys"
        );
    }
    ensure!(!keys.is_empty(), "it has no rows; one is needed for each call");
    let keys: Vec<String> = keys.into_iter().map(|(key, _)| key).collect();
    let mut reader = RowReader::new(&keys, options, place, progress)?;
    for record in records() {
        let (number, record) = record?;
        reader.push(number, |column| match record.get(&keys[column]) {
            None | Some(Value::Null) => Cell::Empty,
            Some(Value::String(text)) => Cell::from(text.trim()),
            Some(Value::Number(number)) if number.is_f64() => {
                number.as_f64().map_or(Cell::Empty, Cell::Number)
            }
            // Whole numbers go as text, so that 64-bit ids stay distinct.
            Some(other) => Cell::Text(other.to_string().into()),
        })?;
    }
    reader.finish()
}
