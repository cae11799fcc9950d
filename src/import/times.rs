//! A column that may hold times. It is read whole before anything rests on it, since its numbers may
//! contradict its name.

use std::time::SystemTime;

use anyhow::{Context, Error, Result};

use super::cell::{Cell, NumberReader};
use super::names::{Header, Target, TimeUnit, names_an_average};
use super::options::TableOptions;
use crate::schema::Field;
use crate::stats::median;

/// What a column's name, or a flag, says of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// `e2e_ms`.
    Wall,
    /// `latency`, `total`, `request_latency`.
    LikelyWall,
    /// `inference`, which is the whole call only where nothing else is timed.
    WallIfAlone,
    /// `time`, `elapsed`.
    WallOrClock,
    BuiltIn(Field),
    Clock,
    End,
    Other,
}

impl Claim {
    pub fn of(target: Target) -> Option<Self> {
        match target {
            Target::Number(Field::E2eMs) => Some(Self::Wall),
            Target::Number(Field::StartMs) => Some(Self::Clock),
            Target::Number(field) if field.is_duration() => Some(Self::BuiltIn(field)),
            Target::End => Some(Self::End),
            _ => None,
        }
    }

    /// For a column that is none of ours by its own name.
    pub fn by_name(name: &str, header: &Header, options: &TableOptions) -> Option<Self> {
        let is_alias = Target::Number(Field::E2eMs).match_strength(header) > 0;
        let may_be_a_time = header.names_a_time() || options.unit.is_some();
        let is_setting =
            header.has_word(&["budget", "deadline", "timeout", "limit", "target", "scheduled", "uptime"]);
        let is_whole =
            header.has_word(&["total", "e2e", "request", "overall"]) && header.has_only_words_of_a_whole();
        Some(match header.stem.as_str() {
            "time" | "elapsed" | "elapsedtime" | "timeelapsed" | "walltime" | "wall" => Self::WallOrClock,
            _ if is_alias && header.core.starts_with("infer") => Self::WallIfAlone,
            _ if is_alias || (is_whole && header.names_a_time()) => Self::LikelyWall,
            _ if is_setting || names_an_average(name) => return None,
            _ if header.names_an_end() => Self::End,
            _ if header.names_a_clock() => Self::Clock,
            _ if may_be_a_time && !header.stem.is_empty() => Self::Other,
            _ => return None,
        })
    }

    pub fn may_be_wall(self) -> bool {
        matches!(self, Self::Wall | Self::LikelyWall | Self::WallIfAlone | Self::WallOrClock)
    }
}

pub struct TimeColumn {
    pub index: usize,
    pub name: String,
    pub header: Header,
    pub claim: Claim,
    pub is_mapped: bool,
    /// `--stages` names it.
    pub is_stage: bool,
    /// As written, with NaN for none.
    pub values: Vec<f64>,
    /// The first cell that is no number, and its row. It matters only if the column is used.
    fault: Option<(usize, Error)>,
}

impl TimeColumn {
    pub fn new(
        index: usize,
        name: &str,
        header: Header,
        claim: Claim,
        is_mapped: bool,
        is_stage: bool,
    ) -> Self {
        Self { index, name: name.into(), header, claim, is_mapped, is_stage, values: Vec::new(), fault: None }
    }

    /// Whether the result rests on it by its name alone, so that its decimal marks must agree with the rest.
    pub fn is_named_for_use(&self) -> bool {
        self.is_stage || self.is_mapped || matches!(self.claim, Claim::BuiltIn(_)) || self.claim.may_be_wall()
    }

    pub fn push(&mut self, cell: &Cell, numbers: &mut NumberReader, place: u64) {
        let may_be_a_date = matches!(self.claim, Claim::Clock | Claim::End | Claim::WallOrClock);
        let value = match cell {
            Cell::Text(text) if may_be_a_date && text.contains(':') => {
                self.header.unit = Some(TimeUnit::S);
                seconds_of_date(text).map(Some)
            }
            _ if self.fault.is_some() => Ok(None),
            _ => numbers.read(cell, place, true),
        };
        match value {
            Ok(value) => self.values.push(value.unwrap_or(f64::NAN)),
            Err(error) => {
                self.fault.get_or_insert((self.values.len(), error));
                self.values.push(f64::NAN);
            }
        }
    }

    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    /// A duration goes up and down. A clock, a total or a setting does not.
    pub fn ever_falls(&self) -> bool {
        self.rises().iter().any(|&rise| rise < 0.0)
    }

    pub fn median_ms(&self, options: &TableOptions) -> Option<f64> {
        Some(
            self.header
                .unit
                .or(options.unit)
                .unwrap_or(TimeUnit::Ms)
                .to_ms(median(self.values.iter().copied())?),
        )
    }

    /// From each value to the next.
    pub fn rises(&self) -> Vec<f64> {
        self.values.array_windows().map(|[a, b]| b - a).filter(|rise| !rise.is_nan()).collect()
    }

    /// A clock falls back only where another run is appended.
    pub fn runs_like_a_clock(&self) -> bool {
        let rises = self.rises();
        let falls = rises.iter().filter(|&&rise| rise < 0.0).count();
        let ties = rises.iter().filter(|&&rise| rise == 0.0).count();
        rises.len() >= 4
            && 10 * falls <= rises.len()
            && 2 * ties < rises.len()
            && falls <= 1 + rises.len() / 20
    }

    /// The values in ms, checked as `field`'s are. `place_of` names a row.
    pub fn into_ms(
        mut self,
        unit: TimeUnit,
        field: Field,
        place_of: &dyn Fn(usize) -> String,
    ) -> Result<Vec<f64>> {
        let in_column = |row: usize| format!("{}, column {:?}", place_of(row), self.name);
        if let Some((row, error)) = self.fault {
            return Err(error.context(in_column(row)));
        }
        for (row, value) in self.values.iter_mut().enumerate().filter(|(_, value)| !value.is_nan()) {
            *value = field.checked(unit.to_ms(*value)).with_context(|| in_column(row))?;
        }
        Ok(self.values)
    }
}

/// `2026-03-01 12:00:00.250`, or a time of day alone. The zone does not matter to intervals.
fn seconds_of_date(text: &str) -> Result<f64> {
    let text = text.trim().replace(',', ".").replace('/', "-");
    let after_the_minutes = text.find(':').unwrap_or(0);
    let local = &text
        [..text[after_the_minutes..].find(['+', '-', 'Z']).map_or(text.len(), |at| after_the_minutes + at)];
    let dated =
        if local.contains('-') { local.trim().to_owned() } else { format!("1970-01-01 {}", local.trim()) };
    let moment = humantime::parse_rfc3339_weak(&dated)
        .ok()
        .context("it is no number, and no date like 2026-03-01 12:00:00.250")?;
    Ok(moment.duration_since(SystemTime::UNIX_EPOCH)?.as_secs_f64())
}
