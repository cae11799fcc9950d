//! `--where`, and the rows of several kinds that call for it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::cell::Cell;
use super::columns::find_column;
use super::names::Header;
use crate::schema::{Doubt, Warning, WarningCode};
use crate::stats::median;
use crate::text::escape::excerpt;
use crate::text::number::short;

const MOST_LISTED_VALUES: usize = 20;
const KIND_NAMES: [&str; 10] =
    ["section", "event", "op", "operation", "stage", "kind", "type", "name", "span", "metric"];

struct Condition {
    column: usize,
    name: String,
    /// Any one of them will do.
    wanted: Vec<String>,
    seen: Vec<String>,
}

pub struct Filter {
    conditions: Vec<Condition>,
}

impl Filter {
    pub fn new(names: &[String], conditions: &[(String, String)]) -> Result<Self> {
        let mut by_column: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for (name, value) in conditions {
            by_column.entry(find_column(names, name, "--where")?).or_default().push(value.clone());
        }
        let condition = |(column, wanted): (usize, _)| Condition {
            column,
            name: names[column].clone(),
            wanted,
            seen: Vec::new(),
        };
        Ok(Self { conditions: by_column.into_iter().map(condition).collect() })
    }

    pub fn keeps<'a>(&mut self, cell: impl Fn(usize) -> Cell<'a>) -> bool {
        let mut is_kept = true;
        for Condition { column, wanted, seen, .. } in &mut self.conditions {
            let cell = cell(*column);
            let text = cell.text();
            if !wanted.iter().any(|wanted| is_same_value(wanted, &text)) {
                is_kept = false;
            }
            if seen.len() < MOST_LISTED_VALUES && !seen.iter().any(|known| *known == text) {
                seen.push(text.into_owned());
            }
        }
        is_kept
    }

    pub fn explain_no_rows(&self) -> Result<()> {
        let values = |condition: &Condition| {
            format!("{:?} holds {}", condition.name, excerpt(&condition.seen.join(", "), 300))
        };
        if self.conditions.iter().any(|condition| !condition.seen.is_empty()) {
            bail!(
                "--where leaves no call; {}",
                self.conditions.iter().map(values).collect::<Vec<_>>().join(", and ")
            );
        }
        Ok(())
    }
}

/// Python writes `True` and `16.0` where others write `true` and `16`.
fn is_same_value(wanted: &str, text: &str) -> bool {
    // Whole numbers may be ids too long for a float to tell apart.
    let has_point = wanted.contains('.') || text.contains('.');
    let as_numbers = wanted.parse::<f64>().ok().zip(text.parse::<f64>().ok());
    wanted.eq_ignore_ascii_case(text) || (has_point && as_numbers.is_some_and(|(a, b)| a == b))
}

/// A column that says what each row timed. Quick rows of another kind would dilute the policy's misses.
pub struct Kinds {
    pub column: usize,
    name: String,
    kinds: Vec<String>,
    /// By row.
    places: Vec<u8>,
}

impl Kinds {
    /// Among the columns that nothing else reads.
    pub fn find(names: &[String], is_free: impl Fn(usize) -> bool) -> Option<Self> {
        let column = (0..names.len())
            .find(|&column| is_free(column) && KIND_NAMES.contains(&&*Header::parse(&names[column]).stem))?;
        Some(Self { column, name: names[column].clone(), kinds: Vec::new(), places: Vec::new() })
    }

    pub fn push(&mut self, cell: &Cell) {
        let text = cell.text();
        let place = self.kinds.iter().position(|known| *known == text).unwrap_or(self.kinds.len());
        if place == self.kinds.len() && place <= MOST_LISTED_VALUES {
            self.kinds.push(text.into_owned());
        }
        self.places.push(place as u8);
    }

    pub fn doubt(&self, wall_ms: &[f64]) -> Option<(Warning, Doubt)> {
        // So many values are names of inputs, not kinds of work.
        if self.kinds.len() > MOST_LISTED_VALUES {
            return None;
        }
        let of_kind = |(place, kind)| {
            let own = self.places.iter().zip(wall_ms).filter(|(own, _)| usize::from(**own) == place);
            Some((median(own.map(|(_, ms)| *ms).filter(|&ms| ms > 0.0))?, kind))
        };
        let mut medians: Vec<(f64, &String)> = self.kinds.iter().enumerate().filter_map(of_kind).collect();
        medians.sort_by(|a, b| a.0.total_cmp(&b.0));
        if medians.last()?.0 <= 2.0 * medians[0].0 {
            return None;
        }
        let listed: Vec<String> =
            medians.iter().map(|(ms, kind)| format!("{} ({} ms)", excerpt(kind, 40), short(*ms))).collect();
        let message =
            format!("Rows of different kinds are pooled: {:?} is {}.", self.name, listed.join(", "));
        let doubt =
            Doubt::new(WarningCode::MixedRows, format!("rows with different {:?} are pooled", self.name));
        Some((Warning::new(WarningCode::MixedRows, message), doubt))
    }
}
