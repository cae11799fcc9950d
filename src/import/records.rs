//! JSON records as the rows of a table, with nested values under their dotted paths.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::value::RawValue;

use super::columns::Claim;
use super::json_value::{self, Children};
use super::names::{Header, Target, TimeUnit};
use super::options::TableOptions;
use super::outcomes::Sense;
use super::table::{Column, Table};

/// Below this, a value stays text.
pub const MAX_DEPTH: usize = 16;

pub struct Records<'a> {
    pub table: Table,
    options: &'a TableOptions,
    column_of_path: HashMap<String, usize>,
    /// By column.
    is_nested: Vec<bool>,
    cells: usize,
}

impl<'a> Records<'a> {
    pub fn new(place: &'static str, options: &'a TableOptions) -> Self {
        Self {
            table: Table::new(&[""; 0], place),
            options,
            column_of_path: HashMap::new(),
            is_nested: Vec::new(),
            cells: 0,
        }
    }

    pub fn add<'v>(
        &mut self,
        number: u64,
        record: impl IntoIterator<Item = (&'v str, &'v RawValue)>,
    ) -> Result<()> {
        self.table.add_row(number)?;
        for (key, value) in record {
            self.add_value(key, value, 0)?;
        }
        Ok(())
    }

    fn add_value(&mut self, path: &str, value: &RawValue, depth: usize) -> Result<()> {
        if json_value::is_object(value) && depth < MAX_DEPTH {
            let inner = Children::of(value)?;
            if let Some(time) = time_with_unit(&inner) {
                self.set(path, &time, depth)?;
                // A flag may still name the number inside.
                if !self.is_named_inside(path) {
                    return Ok(());
                }
            }
            // `"error": {...}` tells an outcome as a whole.
            let key = path.rsplit('.').next().unwrap_or(path);
            if is_an_error(key) {
                self.set(path, value.get(), depth)?;
            }
            return inner
                .entries()
                .try_for_each(|(key, value)| self.add_value(&format!("{path}.{key}"), value, depth + 1));
        }
        if json_value::is_array(value) && depth < MAX_DEPTH && self.is_named_inside(path) {
            for (index, item) in Children::of(value)?.values.into_iter().enumerate() {
                let item_path = format!("{path}.{index}");
                if self.named_paths().any(|named| named.starts_with(&item_path)) {
                    self.add_value(&item_path, item, depth + 1)?;
                }
            }
        }
        self.set(path, &json_value::text(value)?, depth)
    }

    fn named_paths(&self) -> impl Iterator<Item = &String> {
        let TableOptions { map, conditions, successes, stages, .. } = self.options;
        let chosen = conditions.iter().chain(successes).map(|(path, _)| path);
        map.iter().map(|(_, path)| path).chain(chosen).chain(stages)
    }

    fn is_named_inside(&self, path: &str) -> bool {
        self.named_paths().any(|named| named.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
    }

    fn set(&mut self, path: &str, cell: &str, depth: usize) -> Result<()> {
        let column = match self.column_of_path.get(path) {
            Some(&column) => column,
            None => {
                self.column_of_path.insert(path.into(), self.table.columns.len());
                self.table.columns.push(Column::new(path));
                self.is_nested.push(depth > 0);
                self.table.columns.len() - 1
            }
        };
        let row = self.table.len() - 1;
        self.table.columns[column].set(row, cell);
        self.cells += 1;
        self.table.check_density(self.cells)
    }

    /// Nested values can be times and outcomes. They are anything else of ours only where the call's own time is
    /// nested too, and no plain key has that name.
    pub fn finish(mut self) -> Result<Table> {
        let plain: Vec<&Column> = self
            .table
            .columns
            .iter()
            .zip(&self.is_nested)
            .filter(|(_, is_nested)| !**is_nested)
            .map(|(column, _)| column)
            .collect();
        let has_plain_wall = plain.iter().any(|column| {
            let claim = Claim::by_name(&column.name, &column.header, self.options);
            claim.may_be_wall() && claim != Claim::WallOrClock
        });
        let is_taken = |target: &Target| plain.iter().any(|column| target.match_strength(&column.header) > 0);
        let taken: Vec<Target> =
            Target::all().filter(|target| !target.is_outcome()).filter(is_taken).collect();
        let paths: HashSet<String> = self.column_of_path.into_keys().collect();
        for (column, _) in
            self.table.columns.iter_mut().zip(self.is_nested).filter(|(_, is_nested)| *is_nested)
        {
            let own = header_of(&column.name);
            let is_shadowed = taken.iter().any(|target| target.match_strength(&own) > 0);
            let is_in_an_error =
                column.name.rsplit_once('.').is_some_and(|(parent, _)| paths.contains(parent));
            let is_a_label = has_plain_wall && own.unit.is_none();
            if !is_shadowed && !is_in_an_error && !is_a_label {
                column.header = own;
            }
        }
        self.table.finish()
    }
}

fn is_an_error(key: &str) -> bool {
    Sense::surely_named(&Header::parse(key)) == Some(Sense::Error)
}

/// `{"value": 79.66, "unit": "ms"}` is `79.66 ms`.
fn time_with_unit(object: &Children) -> Option<String> {
    let unit = json_value::text(object.get("unit").or(object.get("units"))?).ok()?;
    let unit = TimeUnit::named(&unit.to_lowercase()).filter(|_| object.values.len() == 2)?;
    Some(format!("{} {}", json_value::text(object.get("value")?).ok()?, unit.symbol()))
}

/// What a path's name says. A nested value goes by its own key, with a unit from the keys above if it has none.
pub fn header_of(path: &str) -> Header {
    let mut keys = path.rsplit('.').map(Header::parse);
    let own = keys.next().unwrap_or_else(|| Header::parse(path));
    Header { unit: own.unit.or_else(|| keys.find_map(|above| above.unit)), ..own }
}
