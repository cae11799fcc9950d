//! A report's content, before it takes the form of terminal text, Markdown or HTML. All of it is plain text.

use vlaprof_verdict::Verdict;
use vlaprof_verdict::stats::Estimate;

use crate::findings::{Cause, Warning};
use crate::text::number::{plain, short};

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: String,
    pub verdict: Option<Verdict>,
    /// The result in one sentence, for the terminal and for CI.
    pub headline: String,
    pub overview: Overview,
    /// The line that follows the headline.
    pub next_line: Option<String>,
    /// Why it is slow, the costliest first.
    pub causes: Vec<Cause>,
    /// What the figures do and do not show.
    pub notes: Vec<String>,
    /// What follows from the figures, and what to change.
    pub findings: Vec<String>,
    /// Findings for the terminal alone, because a report has them in a table or in its method.
    pub asides: Vec<String>,
    pub warnings: Vec<Warning>,
    pub tables: Vec<Table>,
    pub environment: Vec<(String, String)>,
    /// The command that measures the same again. Without one, the report shows the command that wrote it.
    pub command: Option<String>,
    /// Other reports, each with its name and its relative address.
    pub links: Vec<(String, String)>,
    /// What the terminal shows without `--verbose`, where that is less than the main tables and the findings.
    pub brief: Option<Box<Page>>,
}

/// The first screen of a report.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub created_utc: Option<String>,
    /// What ran, where the title does not say so.
    pub context: Option<String>,
    /// The result in a few words, without the verdict's own word.
    pub answer: String,
    /// Why that is the answer. Without it, the headline stands in.
    pub evidence: Option<String>,
    pub figures: Vec<KeyFigure>,
    /// What to do next, where there is no cause to mend.
    pub advice: Option<String>,
}

#[derive(Clone, Debug)]
pub struct KeyFigure {
    pub name: String,
    pub value: String,
    /// Its interval, or what it refers to.
    pub note: String,
}

/// The sections of a report, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::VariantArray)]
pub enum Topic {
    #[default]
    Latency,
    Slopes,
    Stages,
    Tail,
    Robot,
    Memory,
    Method,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub topic: Topic,
    pub title: String,
    pub headers: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// What a reader needs to know of its names and figures; it may be empty.
    pub key: String,
    /// Left out of the terminal, which shows only the main tables. On a page it is folded.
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
    pub fn evidence(&self) -> String {
        let word = self.verdict.map(|verdict| format!("{}: ", verdict.as_ref().to_uppercase()));
        let clause = word.and_then(|word| self.headline.strip_prefix(&word));
        // A clause may begin with a user's name for a run, which keeps its letters.
        let reason = clause.map_or_else(|| self.headline.clone(), |clause| format!("Reason: {clause}"));
        self.overview.evidence.as_deref().map_or(reason, capitalised)
    }

    /// The paragraphs of the first screen that say what to do.
    pub fn first_advice(&self) -> Vec<String> {
        let main_cause = self.cause_sentences().into_iter().next();
        let in_order = match self.verdict {
            Some(Verdict::Pass | Verdict::Inconclusive) => [self.overview.advice.clone(), main_cause],
            _ => [main_cause, self.overview.advice.clone()],
        };
        self.next_line.clone().into_iter().chain(in_order.into_iter().flatten()).collect()
    }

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

impl Overview {
    /// `smolvla, 2026-03-14 09:30 UTC`.
    pub fn dateline(&self) -> String {
        let date = self.created_utc.as_ref().map(|time| format!("{time:.16} UTC").replacen('T', " ", 1));
        self.context.clone().into_iter().chain(date).collect::<Vec<_>>().join(", ")
    }
}

impl KeyFigure {
    pub fn new(name: impl Into<String>, value: Option<String>, note: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.unwrap_or(NOT_MEASURED.into()), note: note.into() }
    }

    pub fn time(name: impl Into<String>, ms: Option<f64>, note: impl Into<String>) -> Self {
        Self::new(name, ms.map(|ms| format!("{} ms", short(ms))), note)
    }

    pub fn estimated_time(name: impl Into<String>, ms: Option<Estimate>) -> Self {
        let interval = ms.and_then(|ms| ms.interval());
        let note = interval.map(|(low, high)| format!("95% interval: {} to {}", short(low), short(high)));
        Self::time(name, ms.map(|ms| ms.value), note.unwrap_or_default())
    }

    pub fn budget(budget_ms: Option<f64>, note: impl Into<String>) -> Self {
        Self::new("Budget", budget_ms.map(|ms| format!("{} ms", plain(ms))), note)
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
            ..Self::default()
        }
    }

    pub fn on(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }

    pub fn detail(self) -> Self {
        Self { is_detail: true, ..self }
    }

    /// Whether it shows anything beyond its rows' names.
    pub fn has_figures(&self) -> bool {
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

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
