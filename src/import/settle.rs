//! From a table's columns, read whole, to its steps.

use anyhow::{Context, Result, bail, ensure};

use super::clock;
use super::columns::no_unit;
use super::durations::{Parts, choose_wall, is_duration};
use super::failures::fail_untimed;
use super::filter::Kinds;
use super::names::names_an_average;
use super::options::TableOptions;
use super::times::{Claim, TimeColumn};
use crate::schema::{Field, Progress, Role, Status};
use crate::stats::median;
use crate::steps::{LogKind, Numbers, StepsBuilder, Timings};

pub const NO_TIME: &str = "the call's time is missing or not a number; fill it in, or mark the row with a status of error or timeout";

/// A table whose every cell has been read.
pub struct Draft<'a> {
    pub options: &'a TableOptions,
    pub names: &'a [String],
    /// With everything but the times.
    pub steps: StepsBuilder,
    pub times: Vec<TimeColumn>,
    pub ignores_wall: bool,
    pub has_schedule: bool,
    pub kinds: Option<Kinds>,
    /// Names a row, as `line 7`.
    pub place_of: &'a dyn Fn(usize) -> String,
    /// `"Latency (s)" as e2e_ms`, for each column that has another name than ours.
    pub renamings: Vec<String>,
    pub notes: Vec<String>,
}

impl Draft<'_> {
    pub fn settle(mut self, progress: &dyn Progress) -> Result<Timings> {
        if let Some(notice) = clock::sort_out(&mut self.times, self.options)? {
            progress.notice(&notice);
        }
        let is_wall_stated = self.times.iter().any(|column| column.claim == Claim::Wall);
        // A duration that states no unit must not be passed over for the timestamps.
        let may_have_durations = self.times.iter().any(|column| {
            column.claim == Claim::Other && column.header.names_a_time() && !column.runs_like_a_clock()
        });
        let mut wall_ms = self.take_wall()?;
        let has_durations = wall_ms.is_some() || self.times.iter().any(is_duration);
        let starts = self.take_starts(has_durations, wall_ms.as_deref())?;
        if let Some((starts_ms, Some(ends_ms))) = &starts {
            match &wall_ms {
                None => wall_ms = Some(self.between(starts_ms, ends_ms)?),
                Some(wall_ms) if !is_wall_stated => refuse_longer_spans(wall_ms, starts_ms, ends_ms)?,
                Some(_) => {}
            }
        }
        let starts_ms = starts.map(|(starts_ms, _)| starts_ms);
        if let Some(starts_ms) = &starts_ms {
            clock::split_at_restarts(starts_ms, &mut self.steps.episodes);
        }

        let mut parts = Parts::new(std::mem::take(&mut self.times), self.options, self.place_of)?;
        let has_averages = self.names.iter().any(|name| names_an_average(name));
        let is_bare = !has_durations && (self.ignores_wall || !(has_averages || may_have_durations));
        let wall_ms = match (wall_ms, starts_ms.as_ref()) {
            (Some(wall_ms), _) => {
                self.describe_parts(&mut parts, &wall_ms);
                wall_ms
            }
            (None, Some(starts_ms)) if is_bare => return self.into_ticks(starts_ms, progress),
            (None, _) => self.add_up(&parts)?,
        };
        if let Some(row) =
            (0..wall_ms.len()).find(|&row| wall_ms[row].is_nan() && self.steps.statuses[row] == Status::Ok)
        {
            bail!("{}: {NO_TIME}", (self.place_of)(row));
        }
        fail_untimed(&mut self.steps, &wall_ms);
        let doubts = Vec::from_iter(self.kinds.as_ref().and_then(|kinds| kinds.doubt(&wall_ms)));
        self.steps.other_columns = parts.into_columns();
        self.add_column(Field::E2eMs, wall_ms);
        starts_ms.into_iter().for_each(|starts_ms| self.add_column(Field::StartMs, starts_ms));
        Ok(Timings { doubts, ..self.finish(LogKind::Calls, progress)? })
    }

    fn add_column(&mut self, field: Field, values: Vec<f64>) {
        self.steps.other_columns.push(Numbers { info: field.info(), values });
    }

    fn rename(&mut self, column: &TimeColumn, ours: &str) {
        if !column.name.eq_ignore_ascii_case(ours) {
            self.renamings.push(format!("{:?} as {ours}", column.name));
        }
    }

    fn finish(self, kind: LogKind, progress: &dyn Progress) -> Result<Timings> {
        if !self.renamings.is_empty() {
            progress.notice(&format!("Reading {}.", self.renamings.join(", ")));
        }
        Ok(Timings { notes: self.notes, ..Timings::new(self.steps.finish()?, kind) })
    }

    fn take_wall(&mut self) -> Result<Option<Vec<f64>>> {
        for column in &self.times {
            if let Claim::BuiltIn(field) = column.claim
                && !column.name.eq_ignore_ascii_case(field.name())
            {
                self.renamings.push(format!("{:?} as {}", column.name, field.name()));
            }
        }
        let chosen =
            if self.ignores_wall { None } else { choose_wall(&self.times, self.names, self.options)? };
        let main =
            chosen.map(|place| &self.times[place]).or(self.times.iter().find(|column| is_duration(column)));
        if let (Some(main), Some(flag)) = (main, self.options.unit) {
            let needs_the_flag = |column: &TimeColumn| {
                column.header.unit.is_none() && (column.is_named_for_use() || column.claim == Claim::Clock)
            };
            ensure!(
                main.header.unit.is_none_or(|unit| unit == flag) || self.times.iter().any(needs_the_flag),
                "--unit disagrees with the name of the column {:?}; drop the flag, or rename the column",
                main.name
            );
        }
        let Some(wall) = chosen.map(|place| self.times.remove(place)) else { return Ok(None) };
        self.rename(&wall, "e2e_ms");
        let unit = wall.header.unit.or(self.options.unit).with_context(|| no_unit(&wall.name))?;
        wall.into_ms(unit, Field::E2eMs, self.place_of).map(Some)
    }

    /// The start times, and any end times.
    #[expect(clippy::type_complexity, reason = "the pair is taken apart at once")]
    fn take_starts(
        &mut self,
        has_durations: bool,
        wall_ms: Option<&[f64]>,
    ) -> Result<Option<(Vec<f64>, Option<Vec<f64>>)>> {
        let mut ends: Vec<TimeColumn> =
            self.times.extract_if(.., |column| column.claim == Claim::End).collect();
        ends.retain(|end| end.is_mapped || (!end.has_fault() && end.runs_like_a_clock()));
        let Some(start) = clock::take_start(&mut self.times, has_durations)? else { return Ok(None) };
        // Lateness is counted from a schedule, so only a column that is surely the start will do beside one.
        if self.has_schedule && !start.is_mapped && !start.header.has_word(&["start", "started", "begin"]) {
            return Ok(None);
        }
        // Without a wall time, the longest stage gives the scale.
        let longest_part_ms = || {
            self.times
                .iter()
                .filter(|part| is_duration(part))
                .filter_map(|part| part.median_ms(self.options))
                .reduce(f64::max)
        };
        let latency_ms = wall_ms.and_then(|wall_ms| median(wall_ms.iter().copied())).or_else(longest_part_ms);
        let unit = clock::unit_of(&start, self.options, latency_ms)?;
        self.rename(&start, "start_ms");
        if Some(unit) != start.header.unit.or(self.options.unit) {
            self.notes.push(format!("By its numbers, {:?} is in {}.", start.name, unit.name()));
        }
        let stated_unit = start.header.unit;
        let ends_ms = match ends.into_iter().max_by_key(|end| end.is_mapped) {
            Some(end) => {
                self.rename(&end, "end_ms");
                let unit = end.header.unit.filter(|_| end.header.unit != stated_unit).unwrap_or(unit);
                Some(end.into_ms(unit, Field::StartMs, self.place_of)?)
            }
            None => None,
        };
        Ok(Some((start.into_ms(unit, Field::StartMs, self.place_of)?, ends_ms)))
    }

    fn between(&self, starts_ms: &[f64], ends_ms: &[f64]) -> Result<Vec<f64>> {
        let span_ms = |(row, (start_ms, end_ms)): (usize, (&f64, &f64))| match end_ms - start_ms {
            ms if ms.is_nan() => Ok(ms),
            ms => Field::E2eMs
                .checked(ms)
                .with_context(|| format!("{}, from start to end", (self.place_of)(row))),
        };
        starts_ms.iter().zip(ends_ms).enumerate().map(span_ms).collect()
    }

    /// Finds the stages, and what they leave of the wall time.
    fn describe_parts(&mut self, parts: &mut Parts, wall_ms: &[f64]) {
        if self.options.stages.is_empty() {
            parts.find_stages(wall_ms);
        }
        let mut rests_ms = parts.stage_sums_ms(wall_ms.len(), false);
        rests_ms.iter_mut().zip(wall_ms).for_each(|(sum_ms, wall_ms)| *sum_ms = wall_ms - *sum_ms);
        let stated = parts.columns.iter_mut().find(|column| column.info.role == Role::Rest);
        match stated {
            Some(Numbers { values, .. }) => {
                values
                    .iter_mut()
                    .zip(rests_ms)
                    .filter(|(ms, _)| ms.is_nan())
                    .for_each(|(ms, rest_ms)| *ms = rest_ms);
            }
            None => parts.add_rest(rests_ms),
        }
    }

    fn add_up(&mut self, parts: &Parts) -> Result<Vec<f64>> {
        let has_stages = parts.columns.iter().any(|column| column.info.is_stage_of_step());
        let is_asked_for = self.ignores_wall || !self.options.stages.is_empty();
        if !(is_asked_for && has_stages) {
            parts.refuse_partial_sum(self.names)?;
        }
        let mut note = "The table has no wall time, so e2e_ms is the sum of its stages, and time between them is not seen.".to_owned();
        if !parts.left_out().is_empty() {
            note += &format!(" The sum leaves out {}.", parts.left_out().join(", "));
        }
        self.notes.push(note);
        Ok(parts.stage_sums_ms(self.steps.len(), true))
    }

    fn into_ticks(mut self, starts_ms: &[f64], progress: &dyn Progress) -> Result<Timings> {
        if let Some(row) = starts_ms.iter().position(|ms| ms.is_nan()) {
            bail!("{}: the timestamp is missing; fill it in, or remove the row", (self.place_of)(row));
        }
        self.notes.push(make_ticks(&mut self.steps, starts_ms.to_vec(), self.options)?);
        let kind = LogKind::Ticks { jitter: self.options.jitter };
        self.finish(kind, progress)
    }
}

fn refuse_longer_spans(wall_ms: &[f64], starts_ms: &[f64], ends_ms: &[f64]) -> Result<()> {
    let span_ms = median(starts_ms.iter().zip(ends_ms).map(|(start_ms, end_ms)| end_ms - start_ms));
    ensure!(
        span_ms <= median(wall_ms.iter().copied()).map(|ms| 2.0 * ms + 0.5),
        "its calls take over twice as long from start to end as its column of latencies says, which is ambiguous; \
         use the start and the end with --map e2e_ms=, or that column with --map e2e_ms=NAME"
    );
    Ok(())
}

/// Gives `steps` their start times and the intervals between them, and returns the note that says so.
pub fn make_ticks(steps: &mut StepsBuilder, starts_ms: Vec<f64>, options: &TableOptions) -> Result<String> {
    let intervals_ms = clock::intervals_ms(&starts_ms, &steps.episodes);
    ensure!(
        median(intervals_ms.iter().copied()) > Some(0.0),
        "it has start times alone, and they do not move on from row to row; log one row for each tick with a \
         finer clock, or choose the rows with --where"
    );
    let has_interval: Vec<bool> = intervals_ms.iter().map(|ms| !ms.is_nan()).collect();
    for (field, values) in [(Field::StartMs, starts_ms), (Field::E2eMs, intervals_ms)] {
        steps.other_columns.push(Numbers { info: field.info(), values });
    }
    steps.retain(|row| has_interval[row]);
    Ok(format!(
        "There are start times alone, so a step is the time from one tick to the next. It is late when that \
         exceeds the period by {} (--jitter).",
        crate::text::number::percent(options.jitter)
    ))
}
