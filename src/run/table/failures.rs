//! Which calls of a table failed, by its columns of statuses, errors and flags.
//!
//! A number can be read only beside the rest of its column: 0 is success among exit codes, and no answer at all
//! among HTTP statuses.

use anyhow::{Result, bail};

use super::cell::Cell;
use super::columns::Column;
use super::names::Target;
use crate::schema::{Status, Steps};
use crate::text::escape::excerpt;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub status: Status,
    pub text: String,
}

/// No call takes no time: loggers write 0 for one that failed.
pub fn fail_untimed(steps: &mut Steps) {
    for row in 0..steps.len() {
        if steps.latency_ms(row) == Some(0.0) {
            steps.fail(
                row,
                Status::Error,
                "its time is 0, as a failed call's is; if it was only fast, log more digits".into(),
            );
        }
    }
}

/// One column that tells how calls ended.
pub struct OutcomeColumn {
    pub column: Column,
    /// The rows with a number other than an HTTP success, and that number.
    codes: Vec<(usize, f64)>,
    has_http_success: bool,
    has_fraction: bool,
}

impl OutcomeColumn {
    pub fn new(column: Column) -> Self {
        Self { column, codes: Vec::new(), has_http_success: false, has_fraction: false }
    }

    /// A failure that the cell shows by itself. A code is kept for [`Self::failures_by_code`].
    pub fn read(&mut self, cell: &Cell, row: usize) -> Result<Option<Failure>> {
        let text = cell.text();
        let is_any = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        let failure = |status: Status, text: String| Ok(Some(Failure { status, text }));
        let (name, target) = (&self.column.name, self.column.target);
        if target == Target::Success {
            return match cell.flag()? {
                Some(false) => failure(
                    Status::Error,
                    format!(
                        "{name} is {text} (if that is the task's outcome, ignore it with --map success=)"
                    ),
                ),
                _ => Ok(None),
            };
        }
        // "200 OK" and "503 Service Unavailable" are codes too.
        let first_word = if target == Target::Status { text.split(' ').next().unwrap_or("") } else { &text };
        if let Some(code) = first_word.replace(',', ".").parse::<f64>().ok().filter(|code| !code.is_nan()) {
            self.note_code(code, row);
            return Ok(None);
        }
        match target {
            _ if cell.is_missing() || is_any(&["ok", "success", "succeeded"]) => Ok(None),
            Target::Status if is_any(&["error", "failed", "fail", "failure"]) => {
                failure(Status::Error, String::new())
            }
            Target::Status if is_any(&["timeout", "time-out", "timed out"]) => {
                failure(Status::Timeout, String::new())
            }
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

    fn note_code(&mut self, code: f64, row: usize) {
        if code.fract() != 0.0 {
            self.has_fraction = true;
        } else if (200.0..300.0).contains(&code) && (self.column.target == Target::Status || code == 200.0) {
            self.has_http_success = true;
        } else if code != 0.0 || self.column.target == Target::Status {
            self.codes.push((row, code));
        }
    }

    /// Whether the row has a code that may turn out to be a failure's.
    pub fn has_code(&self, row: usize) -> bool {
        self.codes.last().is_some_and(|(last, _)| *last == row)
    }

    pub fn failures_by_code(&self) -> Result<Vec<(usize, Failure)>> {
        let (name, is_status) = (&self.column.name, self.column.target == Target::Status);
        if self.has_fraction && is_status {
            bail!("{name:?} holds fractions, which are no status codes; ignore it with --map status=");
        }
        // A tracking error or the like, which says nothing of the call.
        if self.has_fraction {
            return Ok(Vec::new());
        }
        let is_http = self.has_http_success || name.to_lowercase().contains("http");
        let is_flag = self.codes.iter().all(|(_, code)| [0.0, 1.0].contains(code));
        if is_status && !is_http && is_flag && self.codes.iter().any(|(_, code)| *code == 1.0) {
            bail!(
                "1 in {name:?} may mean success or failure, which is ambiguous; \
                 say which with --map success={name:?} or --map error={name:?}"
            );
        }
        let failed = self.codes.iter().filter(|(_, code)| *code != 0.0 || is_http);
        Ok(failed
            .map(|&(row, code)| (row, Failure { status: Status::Error, text: format!("{name} {code}") }))
            .collect())
    }
}
