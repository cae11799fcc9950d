//! Which of a table's durations is the whole call, and which are its stages.

use anyhow::{Context, Result, bail, ensure};

use super::columns::{AVERAGES_ONLY, listed, no_unit};
use super::names::{Header, TimeUnit, names_an_average};
use super::options::TableOptions;
use super::times::{Claim, TimeColumn};
use crate::schema::{ColumnInfo, Field, Role};
use crate::stats::median;
use crate::steps::{Numbers, settle_parents};

/// Stages add up to their step within this share.
const STAGE_TOLERANCE: f64 = 0.05;
/// A sum this exact is no chance, whatever the column is called.
const EXACT_TOLERANCE: f64 = 0.002;
const MOST_SEARCHED_COLUMNS: usize = 12;
const MOST_SEARCHED_ROWS: usize = 200;
/// Words for a turn of the loop, which may be longer than the call in it.
const LOOP_WORDS: [&str; 9] = ["loop", "tick", "step", "cycle", "frame", "iteration", "iter", "dt", "period"];
const OTHER_LONG_WORDS: [&str; 10] =
    ["interval", "sleep", "idle", "age", "episode", "since", "gap", "chunk", "horizon", "load"];

/// Whether a column is a duration by its name, and not only in case it adds up with others.
pub fn is_duration(column: &TimeColumn) -> bool {
    match column.claim {
        Claim::Clock | Claim::End => false,
        Claim::Other => {
            column.is_stage
                || (column.header.unit.is_some() && !column.has_fault() && !column.runs_like_a_clock())
        }
        _ => true,
    }
}

/// The place of the wall time among `columns`; `None` if there is none.
pub fn choose_wall(
    columns: &[TimeColumn],
    names: &[String],
    options: &TableOptions,
) -> Result<Option<usize>> {
    let with_claim = |claim: Claim| {
        (0..columns.len()).filter(move |&at| columns[at].claim == claim && !columns[at].is_stage)
    };
    if let Some(wall) = with_claim(Claim::Wall).next() {
        return Ok(Some(wall));
    }
    let median_ms = |place: &usize| columns[*place].median_ms(options).unwrap_or(0.0);
    let durations: Vec<usize> = (0..columns.len()).filter(|&place| is_duration(&columns[place])).collect();
    let likely: Vec<usize> = with_claim(Claim::LikelyWall).collect();
    let wall = match likely.iter().max_by(|a, b| median_ms(a).total_cmp(&median_ms(b))) {
        Some(&longest) => {
            refuse_rivals(columns, longest, &likely, options)?;
            Some(longest)
        }
        None if durations.len() == 1 => with_claim(Claim::WallIfAlone).next(),
        None => {
            durations.iter().copied().find(|&place| is_obvious_total(columns, place, &durations, options))
        }
    };
    if let Some(TimeColumn { name, .. }) = wall.map(|wall| &columns[wall]) {
        let is_spread = |other: &String| {
            let stem = Header::parse(other).stem;
            ["std", "stddev", "stdev", "p50", "p90", "p95", "p99"]
                .iter()
                .any(|word| stem.starts_with(word) || stem.ends_with(word))
        };
        ensure!(
            !names.iter().any(is_spread),
            "{AVERAGES_ONLY}; if each row is one call after all, say so with --map e2e_ms={name:?}"
        );
    }
    Ok(wall)
}

/// Refuses a wall time that another column contradicts.
fn refuse_rivals(
    columns: &[TimeColumn],
    wall: usize,
    likely: &[usize],
    options: &TableOptions,
) -> Result<()> {
    let wall_ms = columns[wall].median_ms(options).unwrap_or(0.0);
    let is_rival = |(place, column): &(usize, &TimeColumn)| {
        let is_longer = column.median_ms(options) > Some((1.0 + STAGE_TOLERANCE) * wall_ms + 0.5);
        let is_a_turn = column.header.words.iter().all(|word| {
            LOOP_WORDS.contains(&word.as_str()) || ["time", "duration", "control"].contains(&word.as_str())
        });
        let is_longer_by_nature =
            (is_a_turn && column.header.has_word(&LOOP_WORDS)) || column.header.has_word(&OTHER_LONG_WORDS);
        match column.claim {
            // A running total is the longest of all, and no call's time.
            Claim::LikelyWall => {
                *place != wall && likely.contains(place) && columns[wall].runs_like_a_clock()
            }
            Claim::WallIfAlone => is_longer,
            Claim::Other => is_longer && is_duration(column) && !is_longer_by_nature && column.ever_falls(),
            _ => false,
        }
    };
    if let Some((_, rival)) = columns.iter().enumerate().find(is_rival) {
        bail!(
            "{:?} is named as a call's whole time, but the numbers beside it in {:?} say otherwise, which is \
             ambiguous; name the whole with --map e2e_ms=NAME, or its parts with --map e2e_ms= --stages NAME,NAME",
            columns[wall].name,
            rival.name
        );
    }
    Ok(())
}

fn is_obvious_total(
    columns: &[TimeColumn],
    total: usize,
    durations: &[usize],
    options: &TableOptions,
) -> bool {
    let column = &columns[total];
    let is_a_part = |place: &&usize| match columns[**place].claim {
        Claim::BuiltIn(field) => field.parent() == Some(Field::E2eMs),
        _ => **place != total,
    };
    let parts: Vec<usize> = durations.iter().filter(is_a_part).copied().collect();
    if matches!(column.claim, Claim::BuiltIn(_)) || column.is_stage || parts.len() < 2 {
        return false;
    }
    let rows = searched_rows(&column.values);
    let in_ms = |place: usize| -> Vec<f64> {
        let unit = columns[place].header.unit.or(options.unit).unwrap_or(TimeUnit::Ms);
        rows.iter().map(|&row| unit.to_ms(columns[place].values[row])).collect()
    };
    let parts_ms: Vec<Vec<f64>> = parts.into_iter().map(in_ms).collect();
    let is_named_so = column.header.has_word(&LOOP_WORDS)
        || column.header.has_word(&["total", "sum", "all", "full", "call"])
        || column.claim == Claim::WallIfAlone;
    let varies = column.rises().iter().any(|&rise| rise != 0.0);
    let misfit = misfit(&in_ms(total), parts_ms.iter());
    (is_named_so && misfit <= STAGE_TOLERANCE) || (varies && misfit <= EXACT_TOLERANCE)
}

/// Rows spread over the table that have a wall time.
fn searched_rows(wall: &[f64]) -> Vec<usize> {
    (0..wall.len())
        .step_by(wall.len().div_ceil(MOST_SEARCHED_ROWS).max(1))
        .filter(|&row| wall[row] > 0.0)
        .collect()
}

/// By what share of the wall time the sum of the parts usually misses it.
fn misfit<'a>(wall_ms: &[f64], parts_ms: impl Iterator<Item = &'a Vec<f64>> + Clone) -> f64 {
    let of_row = |(row, wall_ms): (usize, &f64)| {
        let sum_ms: f64 = parts_ms.clone().map(|part| part[row].max(0.0)).sum();
        (sum_ms / wall_ms - 1.0).abs()
    };
    median(wall_ms.iter().enumerate().map(of_row)).unwrap_or(f64::INFINITY)
}

/// A table's durations in ms, other than the wall time.
pub struct Parts {
    pub columns: Vec<Numbers>,
    /// For each, the table's name for it, and whether that states a unit.
    sources: Vec<(String, bool)>,
}

impl Parts {
    pub fn new(
        columns: Vec<TimeColumn>,
        options: &TableOptions,
        place_of: &dyn Fn(usize) -> String,
    ) -> Result<Self> {
        let mut parts = Self { columns: Vec::new(), sources: Vec::new() };
        for column in columns.into_iter().filter(|column| !matches!(column.claim, Claim::Clock | Claim::End))
        {
            let is_needed = column.is_stage || matches!(column.claim, Claim::BuiltIn(_));
            let (field, mut info) = match column.claim {
                Claim::BuiltIn(field) => (field, field.info()),
                _ => (
                    Field::DecodeMs,
                    ColumnInfo::other_time(&format!("{}_ms", column.header.words.join("_"))),
                ),
            };
            let is_taken = |name: &String| parts.columns.iter().any(|known| known.info.name == *name);
            if !matches!(column.claim, Claim::BuiltIn(_)) && (info.field().is_some() || is_taken(&info.name))
            {
                info.name = format!("{}_{}_ms", info.stem(), column.index + 1);
            }
            if column.is_stage {
                info = ColumnInfo::stage(&info.name);
            }
            if !is_needed && column.runs_like_a_clock() {
                continue;
            }
            let source = (column.name.clone(), column.header.unit.is_some());
            let unit = column.header.unit.or(options.unit).with_context(|| no_unit(&column.name));
            match unit.and_then(|unit| column.into_ms(unit, field, place_of)) {
                Ok(values) if values.iter().all(|value| value.is_nan()) && !is_needed => {}
                Ok(values) => {
                    parts.columns.push(Numbers { info, values });
                    parts.sources.push(source);
                }
                Err(error) if is_needed => return Err(error),
                // Text, or an offset that goes below zero: no duration after all.
                Err(_) => {}
            }
        }
        settle_parents(&mut parts.columns);
        Ok(parts)
    }

    fn places(&self, is_wanted: impl Fn(&ColumnInfo) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|&place| is_wanted(&self.columns[place].info)).collect()
    }

    fn undecided(&self) -> Vec<usize> {
        self.places(|info| info.field().is_none() && info.role == Role::Measure)
    }

    /// Makes stages of the columns that, with the known stages, add up to the wall time.
    pub fn find_stages(&mut self, wall_ms: &[f64]) {
        let rows = searched_rows(wall_ms);
        let sampled = |values: &[f64]| -> Vec<f64> { rows.iter().map(|&row| values[row]).collect() };
        let (wall_ms, parts_ms) =
            (sampled(wall_ms), self.columns.iter().map(|part| sampled(&part.values)).collect::<Vec<_>>());
        let (known, mut undecided) = (self.places(ColumnInfo::is_stage_of_step), self.undecided());
        let misfit_with =
            |more: &[usize]| misfit(&wall_ms, known.iter().chain(more).map(|&place| &parts_ms[place]));
        // A second name for the wall time adds up to it too, and is no stage.
        undecided.retain(|&place| misfit(&wall_ms, [&parts_ms[place]].into_iter()) > EXACT_TOLERANCE);
        let mut best: Vec<usize> = undecided.iter().copied().filter(|&place| self.sources[place].1).collect();
        if best.is_empty() || misfit_with(&best) > STAGE_TOLERANCE {
            undecided.truncate(MOST_SEARCHED_COLUMNS);
            let subset = |bits: usize| -> Vec<usize> {
                (0..undecided.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| undecided[bit]).collect()
            };
            let scored = (0..1 << undecided.len()).map(subset).map(|more| (misfit_with(&more), more));
            best = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, more)| more).unwrap_or_default();
        }
        if misfit_with(&best) <= STAGE_TOLERANCE {
            for place in best {
                self.columns[place].info = ColumnInfo::stage(&self.columns[place].info.name);
            }
        }
    }

    /// Refuses to add up the stages where that would leave out some of the call.
    pub fn refuse_partial_sum(&self, names: &[String]) -> Result<()> {
        let timed = |places: Vec<usize>| -> Vec<&str> {
            places
                .into_iter()
                .filter(|&place| self.sources[place].1)
                .map(|place| self.sources[place].0.as_str())
                .collect()
        };
        let all = timed(self.places(|info| info.is_stage_of_step() || info.field().is_none()));
        let has_stages = self.columns.iter().any(|column| column.info.is_stage_of_step());
        match (&timed(self.undecided())[..], has_stages) {
            ([], true) => Ok(()),
            ([], false) | ([_], false) => {
                ensure!(
                    !names.iter().any(|name| names_an_average(name)),
                    "{AVERAGES_ONLY}. Its columns: {}",
                    listed(names)
                );
                bail!(
                    "no column holds a call's time; name it with --map e2e_ms=NAME. Its columns: {}",
                    listed(names)
                )
            }
            ([other, ..], _) => bail!(
                "it has no wall time, and {other:?} may be a part of a call or the whole, which is ambiguous; if one \
                 column covers all the others, name it with --map e2e_ms=NAME, and if they follow each other, add \
                 them up with --stages {:?}",
                all.join(",")
            ),
        }
    }

    /// For each row the sum of its stages. With `needs_all` that is NaN if one lacks a value, else only if all do.
    pub fn stage_sums_ms(&self, rows: usize, needs_all: bool) -> Vec<f64> {
        let stages: Vec<&Numbers> =
            self.columns.iter().filter(|column| column.info.is_stage_of_step()).collect();
        let sum_ms = |row: usize| {
            let values = stages.iter().map(|stage| stage.values[row]);
            values.filter(|value| needs_all || !value.is_nan()).reduce(|a, b| a + b).unwrap_or(f64::NAN)
        };
        (0..rows).map(sum_ms).collect()
    }

    pub fn add_rest(&mut self, values: Vec<f64>) {
        self.columns.push(Numbers { info: Field::UnaccountedMs.info(), values });
        self.sources.push((String::new(), true));
    }

    /// The table's names for the times that are no stages, and are not built in.
    pub fn left_out(&self) -> Vec<&str> {
        self.undecided()
            .into_iter()
            .filter(|&place| self.sources[place].1)
            .map(|place| self.sources[place].0.as_str())
            .collect()
    }

    /// Without the columns that state no unit and proved to be no stage. Built-in stages come in their own order.
    pub fn into_columns(self) -> Vec<Numbers> {
        let is_a_time = |(column, (_, has_unit)): &(Numbers, (String, bool))| {
            *has_unit || column.info.role != Role::Measure || column.info.field().is_some()
        };
        let mut columns: Vec<Numbers> =
            self.columns.into_iter().zip(self.sources).filter(is_a_time).map(|(column, _)| column).collect();
        if columns.iter().all(|column| column.info.field().is_some()) {
            columns.sort_by_key(|column| column.info.field());
        }
        columns
    }
}
