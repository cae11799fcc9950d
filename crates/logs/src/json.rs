//! JSON Lines, and the arrays inside a JSON document, as a table.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use vlaprof_text::escape::excerpt;
use vlaprof_text::{MAX_LINE_BYTES, MIB};

use crate::input::{DOCUMENT_TOO_LARGE, MAX_DOCUMENT_BYTES};
use crate::json_value::{
    Children, MAX_DEPTH, is_array, is_number, is_object, quote_python_numbers, set_cells,
};
use crate::log::{Effect, Unread};
use crate::names::{AVERAGE_WORDS, AVERAGES_ONLY, FAILURE_WORDS, Header, Names, SPREAD_WORDS};
use crate::options::{TableOptions, flag, matches_pattern};
use crate::table::{BARE_COLUMN, MAX_ROWS, Table, too_many_rows};

/// A whole tree takes many times its text's size in memory.
const MOST_BYTES_OF_A_TREE: u64 = 64 * MIB;
const SAMPLED_ITEMS: usize = 1000;
/// The path of the outermost records.
const TOP: &str = ".";

/// A printed line may begin with a bracket too: `[INFO]`, `[1718.25] took 20 ms`, or a dictionary of Python.
pub fn begins(text: &str) -> bool {
    let start = text.trim_start();
    let first_line =
        quote_python_numbers(start[..start.floor_char_boundary(MAX_LINE_BYTES)].lines().next().unwrap_or(""));
    let mut values = serde_json::Deserializer::from_str(&first_line).into_iter::<serde::de::IgnoredAny>();
    let is_valid_so_far = values.find_map(Result::err).is_none_or(|error| error.is_eof());
    start.starts_with("{\"") || (start.starts_with(['{', '[']) && is_valid_so_far)
}

/// The text as a tree, if it is one small object.
pub fn as_one_object(text: &str) -> Option<Value> {
    let may_be_one = text.len() as u64 <= MOST_BYTES_OF_A_TREE && text.trim_start().starts_with('{');
    may_be_one.then(|| serde_json::from_str(&quote_python_numbers(text)).ok())?
}

pub fn read(text: &str, names: &Names, options: &TableOptions) -> Result<Table> {
    let text = quote_python_numbers(text);
    let documents = serde_json::Deserializer::from_str(&text).into_iter().take(MAX_ROWS + 1);
    let documents: Vec<&RawValue> = documents.collect::<Result<_, _>>().map_err(|error| {
        anyhow::anyhow!(
            "it is not valid JSON ({error}); complete or remove that line, or skip it with --ignore-lines"
        )
    })?;
    ensure!(documents.len() <= MAX_ROWS, too_many_rows());
    ensure!(
        documents.iter().all(|document| document.get().len() as u64 <= MAX_DOCUMENT_BYTES),
        DOCUMENT_TOO_LARGE
    );
    let mut survey = Survey { arrays: IndexMap::new(), failures: Vec::new(), names, options };
    for document in documents.iter().take(SAMPLED_ITEMS) {
        survey.visit(document, TOP, TOP, 0)?;
    }
    let is_one_object = matches!(documents[..], [only] if is_object(only));
    let by_column = if is_one_object && options.records.is_none() {
        read_by_column(documents[0], &survey)?
    } else {
        None
    };
    let (mut table, used) = match by_column {
        Some(table) => {
            let used = table.columns.iter().map(|column| column.name.clone()).collect();
            (table, used)
        }
        None => {
            let path = options.records.clone().map_or_else(|| survey.choose(is_one_object), Ok)?;
            let table = read_records(&text, &documents, &path)?;
            ensure!(
                table.len() > 0 || survey.arrays.contains_key(&path),
                "--records: it has no array {path:?}. Its arrays: {}",
                survey.listed()
            );
            (table, vec![path])
        }
    };
    survey.weigh_the_rest(&used, &mut table);
    table.finish()
}

#[derive(Default)]
struct Array {
    items: usize,
    has_records: bool,
    has_times: bool,
    has_averages: bool,
}

/// What the first records of each array contain.
struct Survey<'a> {
    /// By dotted path, without indices.
    arrays: IndexMap<String, Array>,
    /// The numbers whose names say that they count failures.
    failures: Vec<(String, usize)>,
    names: &'a Names,
    options: &'a TableOptions,
}

fn is_inside(path: &str, outer: &str) -> bool {
    path != outer && (outer == TOP || path.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.')))
}

impl Survey<'_> {
    /// `owner` is the path of the nearest array around `value`.
    fn visit(&mut self, value: &RawValue, path: &str, owner: &str, depth: usize) -> Result<()> {
        if is_array(value) && depth < MAX_DEPTH {
            let items = Children::of(value)?.values;
            let has_records = items.first().is_some_and(|item| is_object(item));
            let array = self.arrays.entry(path.into()).or_default();
            array.items += items.len();
            array.has_records |= has_records;
            for item in items.into_iter().take(if has_records { SAMPLED_ITEMS } else { 1 }) {
                self.visit(item, path, path, depth + 1)?;
            }
            return Ok(());
        }
        let header = Header::of_path(path);
        let is_an_average = header.has_word(AVERAGE_WORDS) || header.has_word(SPREAD_WORDS);
        let is_a_time =
            header.unit.is_some() || self.names.find(&header).is_some_and(|(_, role)| role.is_time());
        let is_mapped =
            self.options.map.iter().any(|(_, theirs)| !theirs.is_empty() && path.ends_with(theirs));
        let array = self.arrays.entry(owner.into()).or_default();
        array.has_averages |= is_an_average;
        if is_object(value) && depth < MAX_DEPTH {
            for (key, inner) in Children::of(value)?.entries() {
                self.visit(
                    inner,
                    &if path == TOP { key.into() } else { format!("{path}.{key}") },
                    owner,
                    depth + 1,
                )?;
            }
        } else {
            array.has_times |= is_mapped || (is_a_time && !is_an_average);
            if header.has_word(FAILURE_WORDS)
                && !header.has_word("timeout max")
                && header.unit.is_none()
                && owner == TOP
            {
                self.failures.extend(value.get().parse().ok().map(|count| (path.into(), count)));
            }
        }
        Ok(())
    }

    fn listed(&self) -> String {
        let paths: Vec<&str> = self.arrays.keys().map(String::as_str).filter(|&path| path != TOP).collect();
        excerpt(&paths.join(", "), 400)
    }

    /// The one array that has times.
    fn choose(&self, is_one_object: bool) -> Result<String> {
        let holds_calls = |path: &str, array: &Array| array.has_times && !(path == TOP && is_one_object);
        // A list of numbers inside a call is one of its values, such as the times of its tokens.
        let is_a_value = |path: &str, array: &Array| {
            let mut outer = self.arrays.iter().filter(|(outer, _)| is_inside(path, outer));
            !array.has_records && outer.any(|(path, outer)| holds_calls(path, outer) && !outer.has_averages)
        };
        let timed = self.arrays.iter().filter(|(path, array)| holds_calls(path, array)).take(SAMPLED_ITEMS);
        let likely: Vec<&str> =
            timed.filter(|(path, array)| !is_a_value(path, array)).map(|(path, _)| path.as_str()).collect();
        ensure!(
            likely.len() <= 1,
            "several arrays could contain the calls, which is ambiguous; choose with --records from: {}",
            excerpt(&likely.join(", "), 400)
        );
        let path = likely.first().copied().unwrap_or(TOP);
        let is_raw = |(inner, array): (&String, &Array)| {
            is_inside(inner, path) && array.items > 1 && !array.has_averages
        };
        let has_raw_arrays = self.arrays.iter().any(is_raw);
        let has_averages =
            self.arrays.iter().any(|(own, array)| array.has_averages && (own == path || likely.is_empty()));
        if has_raw_arrays && (has_averages || (is_one_object && likely.is_empty())) {
            bail!(
                "no array is known to contain the calls; choose one with --records KEY, and name its times with --map \
                 e2e_ms=NAME and --unit. Its arrays: {}",
                self.listed()
            );
        }
        ensure!(!(has_averages && is_one_object && likely.is_empty()), AVERAGES_ONLY);
        Ok(path.into())
    }

    /// Rule 3 for a document: each item of another array, and each failure that it counts, counts as a miss.
    fn weigh_the_rest(&self, used: &[String], table: &mut Table) {
        let is_outside = |path: &str| {
            path != TOP
                && used.iter().all(|own| own != path && !is_inside(path, own) && !is_inside(own, path))
        };
        let arrays = self.arrays.iter().map(|(path, array)| (path, array.items));
        let mut outside: Vec<(&String, usize)> =
            arrays.chain(self.failures.iter().map(|(path, count)| (path, *count))).collect();
        // With an index in --records, the user has chosen among the arrays.
        outside.retain(|(path, _)| {
            is_outside(path) && !used.iter().any(|own| own.split('.').any(|key| key.parse::<u32>().is_ok()))
        });
        table.other_keys = outside.iter().map(|(path, _)| path.to_string()).collect();
        outside.retain(|&(path, count)| {
            count > 0 && !self.options.ignore.iter().any(|pattern| matches_pattern(pattern, path))
        });
        let Some((largest, _)) = outside.iter().max_by_key(|(_, count)| count) else { return };
        let reason =
            format!("{largest:?} is outside the list of calls, and may report failures or be their clock");
        let keys: Vec<&str> = outside.iter().map(|(path, _)| path.as_str()).collect();
        let advice = format!(
            "If it concerns the calls, put it into each call's record. If it does not, give {}.",
            flag("ignore", &excerpt(&keys.join(","), 1000))
        );
        let count = outside.iter().map(|(_, count)| count.min(&MAX_ROWS)).sum();
        table.unread.push(Unread::new(Effect::Misses(count), reason, advice));
    }
}

/// A table saved column by column: lists of one length, or pandas' objects by index.
fn read_by_column(document: &RawValue, survey: &Survey) -> Result<Option<Table>> {
    let document = Children::of(document)?;
    let mut columns: Vec<(&str, Vec<&RawValue>)> = Vec::new();
    for (name, value) in document.entries().filter(|(_, value)| is_array(value) || is_object(value)) {
        let cells = Children::of(value)?;
        if cells.keys.iter().all(|key| key.parse::<u64>().is_ok()) {
            columns.push((name, cells.values));
        }
    }
    let is_timed = |(name, cells): &&(&str, Vec<&RawValue>)| {
        let is_named = survey.options.names_column(name) || crate::is_a_known_name(name, survey.names);
        is_named && cells.first().is_some_and(|cell| is_number(cell))
    };
    let rows = columns.iter().filter(is_timed).map(|(_, cells)| cells.len()).max().unwrap_or(0);
    if rows < 2 || survey.arrays.iter().any(|(_, array)| array.has_records && array.has_times) {
        return Ok(None);
    }
    let mut table = Table::new("record");
    for row in 0..rows {
        table.add_row(row as u64 + 1)?;
        for (name, cells) in columns.iter().filter(|(_, cells)| cells.len() == rows) {
            set_cells(&mut table, name, cells[row], 0)?;
        }
    }
    Ok(Some(table))
}

/// Each array at `path` is a run of its own. Objects at the top are the records of JSON Lines.
fn read_records(text: &str, documents: &[&RawValue], path: &str) -> Result<Table> {
    let is_by_line = path == TOP && documents.iter().all(|document| is_object(document));
    let mut table = Table::new(if is_by_line { "line" } else { "record" });
    let (keys, mut line, mut counted_to) = (Vec::from_iter(path.split('.').filter(|_| path != TOP)), 1, 0);
    for document in documents {
        if is_by_line {
            let offset = document.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted_to..offset].matches('\n').count() as u64;
            counted_to = offset;
            table.add_row(line)?;
            set_cells(&mut table, "", document, 0)?;
        } else {
            add_arrays(&mut table, document, &keys, 0, None)?;
        }
    }
    Ok(table)
}

/// `outer` is the key of the nearest array around the calls' own, and the index in it. It becomes a column, because
/// its items may be episodes or set-ups.
fn add_arrays(
    table: &mut Table,
    value: &RawValue,
    keys: &[&str],
    depth: usize,
    outer: Option<(&str, usize)>,
) -> Result<()> {
    let last_key = depth.checked_sub(1).map(|before| keys[before]);
    let Some(children) = (is_array(value) || is_object(value)).then(|| Children::of(value)).transpose()?
    else {
        return Ok(());
    };
    match keys.get(depth) {
        Some(key) if is_array(value) && key.parse::<usize>().is_err() => {
            for (index, item) in children.values.into_iter().enumerate().filter(|(_, item)| is_object(item)) {
                add_arrays(table, item, keys, depth, Some((last_key.unwrap_or("group"), index)))?;
            }
        }
        Some(key) => {
            children.get(key).map_or(Ok(()), |inner| add_arrays(table, inner, keys, depth + 1, outer))?
        }
        None if is_array(value) => {
            if children.values.len() > 1 || depth > 0 {
                table.begin_run();
            }
            for item in children.values {
                let row = table.add_row(table.len() as u64 + 1)?;
                ensure!(
                    !is_array(item),
                    "record {} is an array; each call needs an object with named values",
                    row + 1
                );
                set_cells(
                    table,
                    if is_object(item) { "" } else { last_key.unwrap_or(BARE_COLUMN) },
                    item,
                    0,
                )?;
                outer
                    .map_or(Ok(()), |(key, index)| table.set(key, &format!("#{index}")))
                    .context("an array has too many keys")?;
            }
        }
        None => {}
    }
    Ok(())
}
