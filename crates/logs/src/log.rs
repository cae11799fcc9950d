//! What a log is turned into: calls, and what was not read.

/// The calls of a log. Every list has one entry for each call, in the order that they happened in.
#[derive(Default)]
pub struct Log {
    pub span: Span,
    /// It is surely a control loop, and no benchmark.
    pub is_a_loop: bool,
    pub calls: Vec<Call>,
    pub columns: Vec<Numbers>,
    pub samples: Option<Labels>,
    pub variants: Option<Labels>,
    /// The values of `--by`.
    pub streams: Option<Labels>,
    /// What a call's number counts, such as `line`.
    pub row_noun: &'static str,
    /// The step that the timestamps are rounded to.
    pub clock_resolution_ms: f64,
    pub notes: Vec<String>,
    pub unread: Vec<Unread>,
    /// The columns that were read under another name than their own.
    pub renamings: Vec<String>,
    /// What `--explain` prints, under its headings.
    pub facts: Vec<(&'static str, String)>,
}

/// What `e2e_ms` measures.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Span {
    #[default]
    Call,
    SumOfStages,
    /// From one tick to the next.
    Interval,
    /// From an observation to its action, while the loop goes on.
    Delay,
}

#[derive(Clone, Default)]
pub struct Call {
    /// The number of its line or record in the file.
    pub number: u64,
    /// A pause between two episodes is not counted.
    pub episode: u32,
    pub phase: Phase,
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    Warmup,
    #[default]
    Measure,
    Paced,
}

#[derive(Clone)]
pub struct Failure {
    pub is_timeout: bool,
    pub text: String,
}

/// A column of numbers, with NaN where a call has none. Times are in ms.
pub struct Numbers {
    /// As in `samples.csv`.
    pub name: String,
    /// As in the file.
    pub heading: String,
    pub kind: Kind,
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    BuiltIn,
    Stage,
    /// Another time, which may prove to be a stage.
    Part,
}

impl Numbers {
    pub(crate) fn built_in(name: &str, heading: &str, values: Vec<f64>) -> Self {
        Self { name: name.into(), heading: heading.into(), kind: Kind::BuiltIn, values }
    }
}

/// A column of text, in which each different value is stored once.
pub struct Labels {
    pub(crate) texts: Vec<String>,
    pub(crate) places: Vec<u32>,
}

impl Labels {
    pub fn of(&self, call: usize) -> &str {
        &self.texts[self.places[call] as usize]
    }
}

/// A part of a log that was not read. It withholds a pass if it could change the verdict.
#[derive(Clone, Debug)]
pub struct Unread {
    pub effect: Effect,
    /// A clause.
    pub reason: String,
    /// It gives the flags for each choice.
    pub advice: String,
}

/// The worst that an unread part could mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Anything,
    /// This many calls failed, or never came.
    Misses(usize),
    /// The same, for rows of a table that have no time.
    OtherRows(usize),
    /// The loop began late or ended early.
    Silence,
    /// The log cannot be judged until the user chooses.
    NoVerdict,
}

impl Unread {
    pub(crate) fn new(effect: Effect, reason: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { effect, reason: reason.into(), advice: advice.into() }
    }
}
