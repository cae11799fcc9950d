//! Which of a table's columns holds what, and in which unit.

use anyhow::{Context, Result, bail, ensure};

use super::TableOptions;
use crate::schema::{Field, Stage};
use crate::text::escape::excerpt;
use crate::text::suggestion;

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
    SampleId,
    VariantId,
}

impl Target {
    fn all() -> impl Iterator<Item = Target> {
        let texts = [Self::Phase, Self::IsWarmup, Self::Status, Self::Error, Self::SampleId, Self::VariantId];
        Field::ALL.iter().map(|&field| Self::Number(field)).chain(texts)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Number(field) => field.name(),
            Self::Phase => "phase",
            Self::IsWarmup => "is_warmup",
            Self::Status => "status",
            Self::Error => "error",
            Self::SampleId => "sample_id",
            Self::VariantId => "variant_id",
        }
    }

    fn is_time(self) -> bool {
        matches!(self, Self::Number(field) if field.is_time())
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
            Self::SampleId => &["sample"],
            Self::VariantId => &["variant"],
            _ => &[],
        }
    }

    /// How surely `header` names this column: 2 by its own name, 1 by an alias, 0 not at all.
    fn match_strength(self, header: &Header) -> u8 {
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
struct Header {
    /// The words before the unit, joined.
    stem: String,
    /// The stem without a leading `t` or a trailing `time` or `latency`.
    core: String,
    unit: Option<TimeUnit>,
}

impl Header {
    fn parse(name: &str) -> Self {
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

pub fn is_known(name: &str, options: &TableOptions) -> bool {
    let header = Header::parse(name);
    let is_mapped =
        options.map.iter().any(|(_, source)| !source.is_empty() && Header::parse(source) == header);
    is_mapped || Target::all().any(|target| target.match_strength(&header) > 0)
}

/// Whether a name is that of a statistic over many calls.
pub fn names_an_average(name: &str) -> bool {
    let words =
        ["mean", "avg", "average", "median", "p50", "p90", "p95", "p99", "stddev", "throughput", "tps"];
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
        || name.contains("per_s")
        || name == "t/s"
}

pub const AVERAGES_ONLY: &str =
    "it holds only averages, which say nothing of the slowest calls; per-call times are needed";

#[derive(Clone, Debug)]
pub struct Column {
    pub index: usize,
    pub name: String,
    pub target: Target,
    pub unit: TimeUnit,
}

/// Matches the table's headers with our columns.
pub fn resolve(names: &[String], options: &TableOptions) -> Result<Vec<Column>> {
    let headers: Vec<Header> = names.iter().map(|name| Header::parse(name)).collect();
    let listed = excerpt(&names.join(", "), 400);
    let mapped = resolve_map(names, &headers, options, &listed)?;
    let mut columns = Vec::new();
    for target in Target::all() {
        let index = match mapped.iter().rfind(|(mapped, _)| *mapped == target) {
            Some((_, index)) => *index,
            None => {
                let is_free = |index: &usize| mapped.iter().all(|(_, taken)| *taken != Some(*index));
                let strength = |index: &usize| target.match_strength(&headers[*index]);
                let best = (0..names.len())
                    .filter(is_free)
                    .map(|index| strength(&index))
                    .max()
                    .filter(|&best| best > 0);
                let mut found: Vec<usize> =
                    (0..names.len()).filter(is_free).filter(|index| Some(strength(index)) == best).collect();
                if found.len() > 1 {
                    // Beside a latency, a column called "time" is a clock.
                    found.retain(|&index| headers[index].stem != "time");
                }
                if let [first, second, ..] = found[..] {
                    let (ours, first, second) = (target.name(), &names[first], &names[second]);
                    bail!(
                        "both {first:?} and {second:?} could be {ours}, which is ambiguous; choose with --map {ours}=NAME"
                    );
                }
                found.first().copied()
            }
        };
        let Some(index) = index else { continue };
        let name = names[index].clone();
        let unit = if target.is_time() { headers[index].unit.or(options.unit) } else { Some(TimeUnit::Ms) };
        let unit = unit.with_context(|| {
            format!("the column {name:?} states no unit; give one with --unit s, ms, us or ns")
        })?;
        columns.push(Column { index, name, target, unit });
    }

    let holds = |field: Field| columns.iter().find(|column| column.target == Target::Number(field));
    let Some(main) = holds(Field::E2eMs).or_else(|| Stage::ALL.iter().find_map(|stage| holds(stage.field())))
    else {
        ensure!(!names.iter().any(|name| names_an_average(name)), "{AVERAGES_ONLY}. Its columns: {listed}");
        bail!("no column holds a call's time; name it with --map e2e_ms=NAME. Its columns: {listed}");
    };
    let is_chosen = mapped.iter().any(|(target, _)| *target == Target::Number(Field::E2eMs));
    if !is_chosen {
        refuse_partial_times(names, &headers, &columns)?;
    }
    let flag_is_needed =
        columns.iter().any(|column| column.target.is_time() && headers[column.index].unit.is_none());
    ensure!(
        flag_is_needed || options.unit.is_none_or(|unit| unit == main.unit),
        "--unit disagrees with the name of the column {:?}; drop the flag, or rename the column",
        main.name
    );
    Ok(columns)
}

/// Refuses a table whose likeliest reading would time only a part of each call, or no single call.
fn refuse_partial_times(names: &[String], headers: &[Header], columns: &[Column]) -> Result<()> {
    let holding = |field: Field| columns.iter().find(|column| column.target == Target::Number(field));
    let is_span = |index: &usize| {
        let is_instant = ["start", "end", "stamp", "scheduled", "budget", "deadline"]
            .iter()
            .any(|word| headers[*index].stem.contains(word));
        headers[*index].unit.is_some() && !is_instant && headers[*index].stem != "t"
    };
    let mut spans = (0..names.len()).filter(is_span);
    let Some(whole) = holding(Field::E2eMs) else {
        let in_prefill = [Field::VisionMs, Field::FirstTokenMs]
            .into_iter()
            .filter(|_| holding(Field::PrefillMs).is_some());
        let counted: Vec<usize> = Stage::ALL
            .map(Stage::field)
            .into_iter()
            .chain(in_prefill)
            .filter_map(|field| Some(holding(field)?.index))
            .collect();
        return match spans.find(|index| !counted.contains(index)) {
            Some(other) => bail!(
                "it has no wall time, and {:?} would be left out of the sum of the stages, which is ambiguous; name its stage \
                 as in --map prefill_ms=NAME, or sum without it with --map e2e_ms=",
                names[other]
            ),
            None => Ok(()),
        };
    };
    let (header, name) = (&headers[whole.index], &whole.name);
    let is_spread = |other: &Header| {
        ["std", "stddev", "stdev", "p50", "p90", "p95", "p99"]
            .iter()
            .any(|word| other.stem.starts_with(word) || other.stem.ends_with(word))
    };
    ensure!(
        header.stem == "e2e" || !headers.iter().any(is_spread),
        "{AVERAGES_ONLY}; if each row is one call after all, say so with --map e2e_ms={name:?}"
    );
    match spans.find(|&index| index != whole.index).filter(|_| header.core.starts_with("infer")) {
        Some(other) => bail!(
            "{name:?} may be only a part of a call, beside {:?}, which is ambiguous; name the whole with --map e2e_ms=NAME, or add the parts with --map decode_ms={name:?}",
            names[other]
        ),
        None => Ok(()),
    }
}

fn resolve_map(
    names: &[String],
    headers: &[Header],
    options: &TableOptions,
    listed: &str,
) -> Result<Vec<(Target, Option<usize>)>> {
    let resolve = |(ours, theirs): &(String, String)| {
        let target = Target::all().find(|target| target.name().eq_ignore_ascii_case(ours)).with_context(|| {
            let hint = suggestion(ours, Target::all().map(Target::name));
            format!("--map {ours}=...: samples.csv has no such column; write ours first, as in e2e_ms=t_total_s.{hint}")
        })?;
        if theirs.is_empty() {
            return Ok((target, None));
        }
        let index = names
            .iter()
            .position(|name| name == theirs)
            .or_else(|| headers.iter().position(|header| *header == Header::parse(theirs)));
        Ok((
            target,
            Some(
                index.with_context(|| {
                    format!("--map: there is no column {theirs:?}. Its columns: {listed}")
                })?,
            ),
        ))
    };
    options.map.iter().map(resolve).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn e2e_of(names: &[&str]) -> Result<(usize, TimeUnit)> {
        let names: Vec<String> = names.iter().map(|name| (*name).to_owned()).collect();
        let columns = resolve(&names, &TableOptions::default())?;
        let column =
            columns.iter().find(|column| column.target == Target::Number(Field::E2eMs)).context("none")?;
        Ok((column.index, column.unit))
    }

    #[test]
    fn usual_headers_are_understood() {
        for (name, unit) in [
            ("Latency (ms)", TimeUnit::Ms),
            ("E2E_MS", TimeUnit::Ms),
            ("t_total_s", TimeUnit::S),
            ("inferenceTimeUs", TimeUnit::Us),
            ("End-to-end latency [µs]", TimeUnit::Us),
            ("duration in ns", TimeUnit::Ns),
        ] {
            assert_eq!(e2e_of(&["", "timestamp_s", name]).unwrap(), (2, unit), "{name}");
        }
        assert_eq!(e2e_of(&["time_s", "latency_ms"]).unwrap().0, 1);
        assert_eq!(e2e_of(&["latency_ms", "e2e_s"]).unwrap(), (1, TimeUnit::S));
    }

    #[test]
    fn doubt_is_refused_with_the_flag_that_ends_it() {
        for (names, fix) in [
            (&["latency"][..], "--unit"),
            (&["latency_ms", "total_ms"], "--map"),
            (&["foo_ms"], "--map"),
            (&["mean_latency_ms", "p95_ms"], "per-call"),
        ] {
            assert!(e2e_of(names).unwrap_err().to_string().contains(fix), "{names:?}");
        }
    }
}
