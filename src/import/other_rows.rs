//! The rows of a log that hold no call, and whether they may be calls whose times were lost.

use anyhow::{Result, bail};

use super::settle::NO_TIME;
use crate::schema::WarningCode;
use crate::steps::Timings;
use crate::text::number::counted;

#[derive(Default)]
pub struct OtherRows {
    count: usize,
    /// The number of the first that has a cell for the time, and leaves it blank.
    first_blank: Option<u64>,
    /// By the number of calls before them.
    blanks: Vec<usize>,
    timed_otherwise: usize,
}

impl OtherRows {
    pub fn add(&mut self, number: u64, calls_before: usize, is_left_blank: bool, is_timed_otherwise: bool) {
        self.count += 1;
        self.timed_otherwise += usize::from(is_timed_otherwise);
        if is_left_blank {
            self.first_blank.get_or_insert(number);
            self.blanks.resize(calls_before + 1, 0);
            self.blanks[calls_before] += 1;
        }
    }

    /// Among calls, a blank time is a call whose time is lost. Only where most rows are blank may they be no calls.
    pub fn refuse_lost_times(&self, place: &str, calls: usize) -> Result<()> {
        match self.first_blank {
            Some(number) if self.blanks.iter().sum::<usize>() <= calls || calls == 0 => {
                bail!(
                    "{place} {number}: {NO_TIME}; if such rows hold no call, choose the others with --where"
                )
            }
            _ => Ok(()),
        }
    }

    /// A loop that calls its policy every so many ticks leaves blanks in even stretches. Failures do not.
    fn has_uneven_blanks(&self) -> bool {
        let mut stretches = self.blanks.clone();
        stretches.sort_unstable();
        stretches.last().is_some_and(|&longest| longest > 2 * stretches[stretches.len() / 2] + 1)
    }

    pub fn describe(&self, timings: &mut Timings, place: &str, calls: usize) {
        if self.count > 0 {
            let (others, all) = (self.count, self.count + calls);
            timings.notes.push(format!("{others} of the {all} {place}s hold no call, and are left out."));
        }
        let reason = if self.timed_otherwise > 0 {
            format!(
                "{} with a latency under another name may be calls too",
                counted(self.timed_otherwise, place)
            )
        } else if self.has_uneven_blanks() {
            format!("the {place}s with a blank time come unevenly, and may be calls that failed")
        } else {
            return;
        };
        timings.withhold(
            WarningCode::MixedRows,
            reason,
            "If they hold no call, say so with --accept mixed_rows.",
        );
    }
}
