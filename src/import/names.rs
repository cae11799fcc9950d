//! What a column's name says: which of ours it is, and in which unit.

use crate::schema::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl TimeUnit {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "s" | "sec" | "secs" | "second" | "seconds" => Self::S,
            "ms" | "msec" | "millis" | "millisecond" | "milliseconds" => Self::Ms,
            "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => Self::Us,
            "ns" | "nsec" | "nanos" | "nanoseconds" => Self::Ns,
            _ => return None,
        })
    }

    pub fn to_ms(self, value: f64) -> f64 {
        match self {
            Self::S => value * 1e3,
            Self::Ms => value,
            Self::Us => value / 1e3,
            Self::Ns => value / 1e6,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Number(Field),
    Phase,
    IsWarmup,
    Status,
    Error,
    Success,
    SampleId,
    VariantId,
}

impl Target {
    pub fn all() -> impl Iterator<Item = Target> {
        let texts = [
            Self::Phase,
            Self::IsWarmup,
            Self::Status,
            Self::Error,
            Self::Success,
            Self::SampleId,
            Self::VariantId,
        ];
        Field::ALL.iter().map(|&field| Self::Number(field)).chain(texts)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Number(field) => field.name(),
            Self::Phase => "phase",
            Self::IsWarmup => "is_warmup",
            Self::Status => "status",
            Self::Error => "error",
            Self::Success => "success",
            Self::SampleId => "sample_id",
            Self::VariantId => "variant_id",
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Number(field) if field.is_time())
    }

    /// Whether it tells how a call ended. A table may have several such columns, and each counts.
    pub fn is_outcome(self) -> bool {
        matches!(self, Self::Status | Self::Error | Self::Success)
    }

    /// Other people's names for the column, without separators or units.
    fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Number(Field::E2eMs) => &[
                "latency",
                "total",
                "endtoend",
                "elapsed",
                "duration",
                "inference",
                "infer",
                "wall",
                "response",
                "time",
            ],
            Self::Number(Field::TokenizeMs) => &["tokenise", "tokenization"],
            Self::Number(Field::ImagePreprocessMs) => &["preprocess", "preprocessing"],
            Self::Number(Field::HostToDeviceMs) => &["h2d"],
            Self::Number(Field::PostprocessMs) => &["postprocessing"],
            Self::Number(Field::FirstTokenMs) => &["ttft"],
            Self::Number(Field::LInstr) => &["instructiontokens", "instructionlength"],
            Self::Number(Field::LInput) => {
                &["inputtokens", "prompttokens", "inputlength", "promptlength", "length", "size"]
            }
            Self::Number(Field::Repeat) => &["rep"],
            Self::IsWarmup => &["warmup"],
            Self::Status => &[
                "statuscode",
                "code",
                "result",
                "httpstatus",
                "httpstatuscode",
                "httpcode",
                "responsecode",
                "responsestatus",
                "grpcstatus",
            ],
            Self::Error => &[
                "err",
                "errorcode",
                "errormsg",
                "errormessage",
                "errortype",
                "errno",
                "exception",
                "exitcode",
                "exitstatus",
                "returncode",
                "retcode",
                "rc",
                "failed",
                "iserror",
                "timedout",
            ],
            Self::Success => &["ok", "succeeded"],
            Self::SampleId => &["sample"],
            Self::VariantId => &["variant"],
            _ => &[],
        }
    }

    /// How surely `header` names this column: 2 by its own name, 1 by an alias, 0 not at all.
    pub fn match_strength(self, header: &Header) -> u8 {
        let own = Header::parse(self.name());
        if !self.is_time() {
            let strength =
                if header.stem == own.stem { 2 } else { u8::from(self.aliases().contains(&&*header.stem)) };
            return if header.unit.is_some() { 0 } else { strength };
        }
        // Without a unit, these names more often hold a date or an address than a span of time.
        let needs_unit =
            ["start", "scheduled", "time", "server", "transport", "response", "vision", "encode"];
        match () {
            () if header.unit.is_none() && needs_unit.contains(&&*header.stem) => 0,
            () if header.stem == own.stem => 2,
            () => u8::from(header.core == own.stem || self.aliases().contains(&&*header.core)),
        }
    }
}

/// A column's name, whatever its letter case and separators.
#[derive(Debug, PartialEq)]
pub struct Header {
    /// The words before the unit, joined.
    pub stem: String,
    /// The stem without a leading `t` or a trailing `time` or `latency`.
    pub core: String,
    pub unit: Option<TimeUnit>,
}

impl Header {
    pub fn parse(name: &str) -> Self {
        let mut spaced = String::new();
        for (previous, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
            spaced.extend((previous.is_lowercase() && c.is_uppercase()).then_some(' '));
            spaced.extend(c.to_lowercase());
        }
        let mut words: Vec<&str> =
            spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let is_rate = words.contains(&"per")
            || (name.contains('/') && words.iter().any(|word| word.starts_with("tok")));
        let unit = words.last().and_then(|word| TimeUnit::named(word)).filter(|_| !is_rate);
        if unit.is_some() {
            words.pop();
            words.pop_if(|word| *word == "in");
        }
        let core = match &words[..] {
            ["t" | "time", core @ ..] | [core @ .., "time" | "latency" | "duration"] if !core.is_empty() => {
                core.concat()
            }
            _ => words.concat(),
        };
        Self { stem: words.concat(), core, unit }
    }
}
