//! A report's content, before it takes the form of terminal text, Markdown or HTML. All of it is plain text.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::stats::Estimate;

use crate::findings::{Cause, Warning};
use crate::text::number::short;

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: String,
    pub verdict: Option<Verdict>,
    /// The result in one sentence.
    pub headline: String,
    /// The line that follows the headline.
    pub next_line: Option<String>,
    /// Why it is slow, the costliest first.
    pub causes: Vec<Cause>,
    /// What the figures do and do not show.
    pub notes: Vec<String>,
    /// What follows from the figures, and what to change.
    pub findings: Vec<String>,
    pub warnings: Vec<Warning>,
    pub tables: Vec<Table>,
    pub environment: Vec<(String, String)>,
    /// What the terminal shows without `--verbose`, where that is less than the main tables and the findings.
    pub brief: Option<Box<Page>>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub title: String,
    pub headers: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// What a reader needs to know of its names and figures; it may be empty.
    pub key: String,
    /// Left out of the terminal, which shows only the main tables. On a page it follows the plots.
    pub is_detail: bool,
    /// The terminal shows all of its rows, however many they are.
    pub is_never_cut: bool,
    /// Its cells are for pasting, so each stays on one line.
    pub is_never_wrapped: bool,
}

/// A column's header, and its cell for one item; `None` is a figure that was not measured.
pub type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

pub const NOT_MEASURED: &str = "-";

impl Page {
    /// Each cause in words, with its rank.
    pub fn cause_sentences(&self) -> Vec<String> {
        let sentence = |(rank, cause): (usize, &Cause)| {
            let title = if rank == 0 { "Main cause".into() } else { format!("Cause {}", rank + 1) };
            let place = cause.location.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
            format!("{title} [{}]{place}: {} {}", cause.code, cause.message, cause.advice)
        };
        self.causes.iter().enumerate().map(sentence).collect()
    }

    /// Those that are not among the causes too.
    pub fn other_warnings(&self) -> impl Iterator<Item = &Warning> {
        self.warnings
            .iter()
            .filter(|warning| self.causes.iter().all(|cause| cause.message != warning.message))
    }

    pub fn main_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.has_figures() && !table.is_detail)
    }

    pub fn detail_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.has_figures() && table.is_detail)
    }
}

impl Table {
    /// A row for each item. A column with no figure at all is left out.
    pub fn of<T>(title: impl Into<String>, items: &[T], columns: &[Column<T>]) -> Self {
        let filled: Vec<_> =
            columns.iter().filter(|(_, cell)| items.iter().any(|item| cell(item).is_some())).collect();
        let row = |item: &T| {
            filled.iter().map(|(_, cell)| cell(item).unwrap_or_else(|| NOT_MEASURED.into())).collect()
        };
        Self {
            title: title.into(),
            headers: filled.iter().map(|(header, _)| (*header).to_owned()).collect(),
            rows: items.iter().map(row).collect(),
            key: String::new(),
            is_detail: false,
            is_never_cut: false,
            is_never_wrapped: false,
        }
    }

    pub fn detail(self) -> Self {
        Self { is_detail: true, ..self }
    }

    /// Whether it shows anything beyond its rows' names.
    fn has_figures(&self) -> bool {
        self.headers.len() > 1
    }

    /// Numbers are set to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let is_number = |cell: &str| {
            cell.len() < 40 && cell.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c))
        };
        column > 0 && self.rows.iter().all(|row| is_number(&row[column]))
    }
}

/// `12.3 [11.9, 12.8]`.
pub fn with_interval(value: f64, interval: Option<(f64, f64)>) -> String {
    interval.map_or_else(
        || short(value),
        |(low, high)| format!("{} [{}, {}]", short(value), short(low), short(high)),
    )
}

pub fn shown(estimate: &Estimate) -> String {
    with_interval(estimate.value, estimate.interval())
}
