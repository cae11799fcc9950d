//! JSON values that are opened one level at a time. A whole tree would take many times the file's size in memory.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::names::{TimeUnit, is_among};
use crate::table::{MAX_ROWS, Table, too_many_rows};

/// Below this, a value stays text.
pub const MAX_DEPTH: usize = 16;

pub fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

pub fn is_array(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

pub fn is_number(value: &RawValue) -> bool {
    value.get().starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

/// As a table's cell.
fn text(value: &RawValue) -> Result<Cow<'_, str>> {
    Ok(match value.get() {
        "null" => "".into(),
        quoted if quoted.starts_with('"') => {
            serde_json::from_str::<String>(quoted).context("it is not valid JSON")?.into()
        }
        other => other.into(),
    })
}

/// Sets cells of the table's last row. The values in an object go under their dotted paths.
pub fn set_cells(table: &mut Table, path: &str, value: &RawValue, depth: usize) -> Result<()> {
    // `"error": {...}` tells an outcome as a whole.
    if !is_object(value) || depth >= MAX_DEPTH || is_among(path, "error errors exception") {
        return table.set(path, &text(value)?);
    }
    let inner = Children::of(value)?;
    // `{"value": 79.66, "unit": "ms"}` is `79.66 ms`.
    if let (Some(number), Some(unit), 2) = (inner.get("value"), inner.get("unit"), inner.values.len())
        && let Some(unit) = TimeUnit::named(&text(unit)?.to_lowercase())
    {
        return table.set(path, &format!("{} {}", text(number)?, unit.symbol()));
    }
    for (key, value) in inner.entries() {
        set_cells(
            table,
            &if path.is_empty() { key.into() } else { Cow::from(format!("{path}.{key}")) },
            value,
            depth + 1,
        )?;
    }
    Ok(())
}

/// What lies directly inside an object or an array.
#[derive(Default)]
pub struct Children<'a> {
    /// Empty for an array.
    pub keys: Vec<String>,
    pub values: Vec<&'a RawValue>,
}

impl<'a> Children<'a> {
    pub fn of(value: &'a RawValue) -> Result<Self> {
        // serde adds a position to the message, which means nothing inside one value.
        serde_json::from_str(value.get())
            .map_err(|error| anyhow!("{}", error.to_string().split(" at line ").next().unwrap_or("")))
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &'a RawValue)> {
        self.keys.iter().map(String::as_str).zip(self.values.iter().copied())
    }

    /// By an object's key, or an array's index.
    pub fn get(&self, wanted: &str) -> Option<&'a RawValue> {
        let place = if self.keys.is_empty() {
            wanted.parse().ok()
        } else {
            self.keys.iter().rposition(|key| key == wanted)
        };
        self.values.get(place?).copied()
    }
}

impl<'a> Deserialize<'a> for Children<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.values.push(item);
            if self.values.len() > MAX_ROWS {
                return Err(A::Error::custom(too_many_rows()));
            }
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.keys.push(key);
            self.values.push(value);
            if self.values.len() > MAX_ROWS {
                return Err(A::Error::custom(too_many_rows()));
            }
        }
        Ok(self)
    }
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
