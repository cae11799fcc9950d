//! JSON records as rows: nested values by their dotted paths, and numbers as Python writes them.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::cell::Cell;
use super::names::{Header, Target};
use super::options::TableOptions;
use super::rows::RowReader;
use super::times::Claim;
use crate::schema::Progress;
use crate::steps::Timings;

const MAX_KEYS: usize = 10_000;

pub type Record = Map<String, Value>;

pub struct Numbered<'a> {
    pub number: u64,
    pub record: Cow<'a, Record>,
    /// It is the first of a run that was appended.
    pub begins_run: bool,
}

/// Python writes `NaN` and `Infinity` bare, which JSON does not allow. This puts them in quotes.
pub fn quote_python_numbers(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let (mut quoted, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let word =
            ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| !in_string && rest.starts_with(word));
        match word {
            Some(word) => quoted.extend(["\"", word, "\""]),
            None => quoted.push(next),
        }
        in_string = next != '\n' && in_string != (next == '"' && !is_escaped);
        is_escaped = next == '\\' && !is_escaped;
        rest = &rest[word.map_or(next.len_utf8(), str::len)..];
    }
    quoted.into()
}

/// Visits the path of every value, an object's before those inside it.
pub fn for_each_path(record: &Record, visit: &mut dyn FnMut(&str)) {
    for (key, value) in record {
        visit(key);
        if let Value::Object(inner) = value {
            for_each_path(inner, &mut |path| visit(&format!("{key}.{path}")));
        }
    }
}

/// A key may itself hold dots.
fn value_at<'a>(record: &'a Record, path: &str) -> Option<&'a Value> {
    let inside = |(dot, _): (usize, &str)| match (record.get(&path[..dot])?, &path[dot + 1..]) {
        (Value::Object(inner), rest) => value_at(inner, rest),
        (Value::Array(items), index) => items.get(index.parse::<usize>().ok()?),
        _ => None,
    };
    record.get(path).or_else(|| path.match_indices('.').find_map(inside))
}

fn cell_of(value: Option<&Value>) -> Cell<'_> {
    match value {
        None => Cell::Absent,
        Some(Value::Null) => Cell::Empty,
        Some(Value::String(text)) => Cell::from(text.trim()),
        Some(Value::Number(number)) if number.is_f64() => number.as_f64().map_or(Cell::Empty, Cell::Number),
        // Whole numbers go as text, so that 64-bit ids stay distinct.
        Some(other) => Cell::Text(other.to_string().into()),
    }
}

/// What a path's name says. A nested value goes by its own key, with a unit from the keys above if it has none.
pub fn header_of(path: &str) -> Header {
    let mut keys = path.rsplit('.').map(Header::parse);
    let own = keys.next().unwrap_or_else(|| Header::parse(path));
    Header { unit: own.unit.or_else(|| keys.find_map(|above| above.unit)), ..own }
}

/// Nested values can be times. They are anything else of ours only where the call's own time is nested too.
fn headers(paths: &[String], is_nested: impl Fn(&str) -> bool, options: &TableOptions) -> Vec<Header> {
    let is_parent = |path: &str| {
        paths.iter().any(|other| other.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
    };
    let is_wall = |path: &String| {
        let header = Header::parse(path);
        let by_name = Claim::by_name(path, &header, options)
            .is_some_and(|claim| claim.may_be_wall() && claim != Claim::WallOrClock);
        by_name && !is_nested(path) && !is_parent(path)
    };
    let has_plain_wall = paths.iter().any(is_wall);
    let header = |path: &String| {
        let own = if is_nested(path) { header_of(path) } else { Header::parse(path) };
        let is_outcome = Target::all().any(|target| target.is_outcome() && target.match_strength(&own) > 0);
        let names_ours = |path: &String| {
            Target::all().any(|target| {
                target.match_strength(&Header::parse(path)) > 0 && target.match_strength(&own) > 0
            })
        };
        let is_shadowed =
            || paths.iter().any(|other| !is_nested(other) && !is_parent(other) && names_ours(other));
        if is_parent(path) && !is_outcome {
            Header::parse("")
        } else if is_nested(path)
            && ((has_plain_wall && own.unit.is_none()) || (!is_outcome && is_shadowed()))
        {
            Header::parse(path)
        } else {
            own
        }
    };
    paths.iter().map(header).collect()
}

/// Two passes, since a key may first appear in any record.
pub fn read<'a, Records>(
    records: impl Fn() -> Records,
    place: &'static str,
    options: &TableOptions,
    progress: &dyn Progress,
) -> Result<Timings>
where
    Records: Iterator<Item = Result<Numbered<'a>>>,
{
    // Each path, with whether it is nested.
    let mut found = Record::new();
    let named =
        options.map.iter().map(|(_, path)| path).chain(options.conditions.iter().map(|(path, _)| path));
    let named: Vec<&String> = named.filter(|path| path.contains('.')).collect();
    for numbered in records() {
        let record = numbered?.record;
        let mut note = |path: &str| {
            if !found.contains_key(path) {
                found.insert(path.to_owned(), (!record.contains_key(path)).into());
            }
        };
        for_each_path(&record, &mut note);
        named.iter().filter(|path| value_at(&record, path).is_some()).for_each(|path| note(path));
        ensure!(
            found.len() <= MAX_KEYS,
            "its records have over {MAX_KEYS} different keys; give every call the same keys"
        );
    }
    ensure!(!found.is_empty(), "it has no rows; one is needed for each call");
    let paths: Vec<String> = found.keys().cloned().collect();
    let mut reader = RowReader::with_headers(
        &paths,
        &headers(&paths, |path| found[path] == true, options),
        options,
        place,
    )?;
    for numbered in records() {
        let Numbered { number, record, begins_run } = numbered?;
        if begins_run {
            reader.begin_run();
        }
        reader.push(number, |column| cell_of(value_at(&record, &paths[column])))?;
    }
    reader.finish(progress)
}
