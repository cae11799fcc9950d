//! JSON Lines, an array of records inside a JSON document, and `summary.json`.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::columns::{AVERAGES_ONLY, is_known};
use super::names::{BARE_COLUMN, names_an_average};
use super::options::TableOptions;
use super::records::{self, Numbered, Record, for_each_path, quote_python_numbers};
use super::{Source, peers};
use crate::schema::{FORMAT_VERSION, Progress, Summary};
use crate::steps::Timings;
use crate::text::{self, MIB};

/// A whole document takes many times its size in memory; JSON Lines are read one by one.
const MAX_DOCUMENT_BYTES: u64 = 512 * MIB;

/// Log lines may stand above the JSON, as llama-bench prints them.
pub fn looks_like_json(text: &str) -> bool {
    let start = text.trim_start();
    // A printed line may begin with a bracket too: `[INFO]`, `[12:30:05]`, `[1718.25] took 20 ms`.
    let first_line = start.lines().next().unwrap_or("");
    let has_more_after = |line: &str| {
        let line = quote_python_numbers(line);
        let mut values = serde_json::Deserializer::from_str(&line).into_iter::<serde::de::IgnoredAny>();
        values.find_map(Result::err).is_some_and(|error| !error.is_eof())
    };
    let opens_array = start
        .strip_prefix('[')
        .is_some_and(|rest| rest.trim_start().starts_with('{') || !has_more_after(first_line));
    start.starts_with('{') || opens_array || peers::is_llama_bench(text)
}

pub fn read(text: &str, options: &TableOptions, progress: &dyn Progress) -> Result<Source> {
    if peers::is_llama_bench(text) && !options.reshapes() {
        return Ok(peers::llama_bench(text)?.into());
    }
    let text = quote_python_numbers(text);
    let lines = || text.lines().zip(1u64..).filter(|(line, _)| !line.trim().is_empty());
    let first = lines().next().and_then(|(line, _)| serde_json::from_str::<Record>(line).ok());
    let holds_its_own_calls = |first: &Record| {
        let is_a_call = first.iter().any(|(key, value)| value.is_number() && is_known(key, options));
        !is_a_call
            && find_array(&Value::Object(first.clone()), options).is_ok_and(|(path, _)| !path.is_empty())
    };
    if first.is_some_and(|first| !holds_its_own_calls(&first)) && lines().nth(1).is_some() {
        ensure!(
            options.records.is_none(),
            "--records names an array inside one JSON document, and this is JSON Lines"
        );
        text::check_line_lengths(&text)?;
        let parse =
            |(line, number): (&str, u64)| match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
                Ok(record) => Ok(Numbered { number, record: Cow::Owned(record), begins_run: false }),
                Err(error) => bail!(
                    "line {number} is not a JSON object (column {}); complete or remove it",
                    error.column()
                ),
            };
        return Ok(records::read(|| lines().map(parse), "line", options, progress)?.into());
    }
    ensure!(
        text.len() as u64 <= MAX_DOCUMENT_BYTES,
        "it is over the limit of 512 MiB for one JSON document; save it as JSON Lines"
    );
    let documents = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
    let mut documents = documents.context("it is not valid JSON")?;
    if let [document] = &mut documents[..]
        && options.records.is_none()
    {
        if document.pointer("/summary/0/e2e_ms_median").is_some() {
            ensure!(
                !options.reshapes() && options.skip == 0,
                "a summary has no rows to choose from; give its run folder"
            );
            return read_summary(document.take());
        }
        if let Some(timings) = peers::recognise(document) {
            ensure!(
                options.conditions.is_empty(),
                "--where needs a table; this tool's results are read whole, each as a variant"
            );
            return Ok(timings?.into());
        }
        if let Some(records) = by_column_to_records(document) {
            *document = records;
        }
    }
    Ok(read_arrays(&documents, options, progress)?.into())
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

/// A table saved column by column: lists of one length, or pandas' objects by index. It becomes its records.
fn by_column_to_records(document: &Value) -> Option<Value> {
    let mut columns: Vec<(&String, Vec<&Value>)> = Vec::new();
    for (name, value) in document.as_object()? {
        let cells: Vec<&Value> = match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(by_index) if by_index.keys().all(|key| key.parse::<u64>().is_ok()) => {
                by_index.values().collect()
            }
            _ => continue,
        };
        if cells.iter().any(|cell| cell.is_array() || cell.is_object()) {
            return None;
        }
        columns.push((name, cells));
    }
    let rows = columns.first()?.1.len();
    if rows < 2 || columns.iter().any(|(_, cells)| cells.len() != rows) {
        return None;
    }
    let record = |row: usize| -> Record {
        columns.iter().map(|(name, cells)| ((*name).clone(), cells[row].clone())).collect()
    };
    Some((0..rows).map(record).collect())
}

/// Each document is a run of its own, appended to the file.
fn read_arrays(documents: &[Value], options: &TableOptions, progress: &dyn Progress) -> Result<Timings> {
    let arrays =
        documents.iter().map(|document| find_array(document, options)).collect::<Result<Vec<_>>>()?;
    // A bare list of times is one column, named by its key.
    let path = arrays.first().map_or("", |(path, _)| path);
    let column = path.rsplit('.').next().filter(|key| !key.is_empty()).unwrap_or(BARE_COLUMN);
    let items = || {
        arrays.iter().flat_map(|(path, items)| {
            items
                .iter()
                .enumerate()
                .map(move |(index, item)| (index == 0 && (items.len() > 1 || !path.is_empty()), item))
        })
    };
    let numbered = || {
        items().zip(1..).map(|((begins_run, item), number)| {
            let record = match item {
                Value::Object(record) => Cow::Borrowed(record),
                Value::Array(_) => {
                    bail!("record {number} is an array; each call needs an object with named values")
                }
                item => Cow::Owned(Record::from_iter([(column.to_owned(), item.clone())])),
            };
            Ok(Numbered { number, record, begins_run })
        })
    };
    records::read(numbered, "record", options, progress)
}

/// By a key at any depth.
fn may_hold_a_call(record: &Record, options: &TableOptions) -> bool {
    let mut is_call = false;
    for_each_path(record, &mut |path| {
        is_call |= is_known(path, options) || is_known(path.rsplit('.').next().unwrap_or(path), options)
    });
    is_call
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
            holds_numbers(path, items)
                || items
                    .iter()
                    .take(1000)
                    .filter_map(Value::as_object)
                    .any(|record| may_hold_a_call(record, options))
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
