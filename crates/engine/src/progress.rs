//! How long jobs tell their caller what is going on, without knowing of a terminal.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgressUnit {
    Steps,
    Bytes,
}

/// Never called inside a timed step.
pub trait Progress {
    fn begin(&self, _task: &str, _total: u64, _unit: ProgressUnit) {}
    /// A new part of the task, which goes on being counted as one.
    fn part(&self, _name: &str) {}
    /// More work for the task, which turned out to be needed after it began.
    fn extend(&self, _name: &str, _amount: u64) {}
    fn advance(&self, _amount: u64) {}
    fn finish(&self) {}
    fn notice(&self, _message: &str) {}

    /// Whether the user has asked to stop.
    fn interrupted(&self) -> bool {
        false
    }
}

pub struct Silent;

impl Progress for Silent {}
