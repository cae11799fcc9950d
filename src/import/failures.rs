//! Which calls of a table failed, by its columns of statuses, errors and flags.
//!
//! A number can be read only beside the rest of its column: 0 is success among exit codes, and no answer at all
//! among HTTP statuses.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::cell::Cell;
use super::columns::Column;
use super::names::Target;
use crate::schema::Status;
use crate::steps::StepsBuilder;
use crate::text::escape::excerpt;

const MOST_ERROR_CODES: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub status: Status,
    pub text: String,
}

pub const TIME_OF_ZERO: &str = "its time is 0, as a failed call's is; if it was only fast, log more digits";

/// No call takes no time: loggers write 0 for one that failed.
pub fn fail_untimed(steps: &mut StepsBuilder, wall_ms: &[f64]) {
    for row in (0..wall_ms.len()).filter(|&row| wall_ms[row] == 0.0) {
        steps.fail(row, Status::Error, TIME_OF_ZERO.into());
    }
}

/// One column that tells how calls ended.
pub struct OutcomeColumn {
    pub column: Column,
    /// The rows with a whole number that may be a failure's, and that number.
    codes: Vec<(usize, f64)>,
    blank_rows: Vec<usize>,
    /// A success is spelled out here, as 200 or true, so a blank or a 0 is none.
    marks_success: bool,
    successes: usize,
    fractions: usize,
}

impl OutcomeColumn {
    pub fn new(column: Column) -> Self {
        let marks_success = column.name.to_lowercase().contains("http");
        Self { column, codes: Vec::new(), blank_rows: Vec::new(), marks_success, successes: 0, fractions: 0 }
    }

    /// A failure that the cell shows by itself. A code is kept for [`Self::failures_by_code`].
    pub fn read(&mut self, cell: &Cell, row: usize) -> Result<Option<Failure>> {
        let text = cell.text();
        let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        let failure = |status: Status, text: String| Ok(Some(Failure { status, text }));
        let (name, target) = (&self.column.name, self.column.target);
        if cell.is_missing() {
            self.blank_rows.extend((target != Target::Error).then_some(row));
            return Ok(None);
        }
        if target == Target::Success {
            // Anything but a flag is a score of the task.
            let flag = cell.flag().ok().flatten();
            self.marks_success |= flag.is_some();
            self.codes.extend((flag == Some(false)).then_some((row, 0.0)));
            self.successes += usize::from(flag == Some(true));
            return Ok(None);
        }
        // "200 OK" and "503 Service Unavailable" are codes too.
        let first_word = if target == Target::Status { text.split(' ').next().unwrap_or("") } else { &text };
        if let Ok(code) = first_word.replace(',', ".").parse::<f64>() {
            // curl writes 000 where it got no answer.
            self.marks_success |= first_word == "000";
            self.note_code(code, row);
            return Ok(None);
        }
        match target {
            _ if is_any(&["ok", "success", "succeeded"]) => Ok(None),
            Target::Status if is_any(&["error", "failed", "fail", "failure"]) => {
                failure(Status::Error, String::new())
            }
            Target::Status if is_any(&["timeout", "time-out", "timed out"]) => {
                failure(Status::Timeout, String::new())
            }
            Target::Status if self.has_vague_name() => Ok(None),
            Target::Status => bail!(
                "{:?} is not ok, error, timeout or a code; correct it, or ignore the column with --map status=",
                excerpt(&text, 40)
            ),
            _ => match cell.flag() {
                Ok(Some(true)) => failure(Status::Error, format!("{name} is {text}")),
                Ok(_) => Ok(None),
                Err(_) => failure(Status::Error, text.to_string()),
            },
        }
    }

    /// Such a column is a status only if its values say so.
    pub fn has_vague_name(&self) -> bool {
        let own = self.column.name.rsplit('.').next().unwrap_or("");
        !self.column.is_mapped
            && ["code", "result", "event", "level", "timeout"]
                .iter()
                .any(|name| own.eq_ignore_ascii_case(name))
    }

    fn note_code(&mut self, code: f64, row: usize) {
        let is_status = self.column.target == Target::Status;
        if code.fract() != 0.0 {
            self.fractions += 1;
        } else if self.has_vague_name() && !is_status {
            // A time-out with a number is a setting.
        } else if code == 200.0 || (is_status && (201.0..=208.0).contains(&code)) {
            self.marks_success = true;
        } else if code != 0.0 || is_status {
            self.codes.push((row, code));
        }
    }

    /// For a row without a time: whether it is a failed call, and not some other record. Nothing is kept of it.
    pub fn may_show_failure(&self, cell: &Cell) -> bool {
        let mut alone = Self { marks_success: self.marks_success, ..Self::new(self.column.clone()) };
        let shows_one = alone.read(cell, 0).is_ok_and(|failure| failure.is_some());
        shows_one
            || alone
                .codes
                .iter()
                .any(|(_, code)| alone.marks_success || (*code != 0.0 && !self.has_vague_name()))
    }

    pub fn failures_by_code(&self) -> Result<Vec<(usize, Failure)>> {
        let (name, is_status) = (&self.column.name, self.column.target == Target::Status);
        // Mostly fractions, or many values, make a tracking error or the like, which says nothing of the call.
        let distinct: HashSet<u64> = self.codes.iter().map(|(_, code)| code.to_bits()).collect();
        let has_many_values =
            name.eq_ignore_ascii_case("error") && !self.column.is_mapped && distinct.len() > MOST_ERROR_CODES;
        let is_measurement = self.fractions > self.codes.len() || has_many_values;
        if is_measurement || (self.has_vague_name() && !self.marks_success) {
            return Ok(Vec::new());
        }
        if self.column.target == Target::Success
            && !self.column.is_mapped
            && self.codes.len() > self.successes
        {
            bail!(
                "{name:?} is mostly false, as a task's outcome is and a failing call's too, which is ambiguous; \
                 ignore it with --map success=, or count those calls as failed with --map success={name:?}"
            );
        }
        let is_flag = self.codes.iter().all(|(_, code)| [0.0, 1.0].contains(code));
        if is_status && !self.marks_success && is_flag && self.codes.iter().any(|(_, code)| *code == 1.0) {
            bail!(
                "1 in {name:?} may mean success or failure, which is ambiguous; \
                 say which with --map success={name:?} or --map error={name:?}"
            );
        }
        let failure = |row: usize, text: String| (row, Failure { status: Status::Error, text });
        let failed = self.codes.iter().filter(|(_, code)| *code != 0.0 || self.marks_success);
        let blank = self.blank_rows.iter().filter(|_| self.marks_success);
        let by_code = failed.map(|&(row, code)| failure(row, format!("{name} {code}")));
        Ok(by_code.chain(blank.map(|&row| failure(row, format!("{name} is empty")))).collect())
    }
}
