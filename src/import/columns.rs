//! Which of a table's columns holds what, and in which unit.

use anyhow::{Context, Result, bail, ensure};

use super::TableOptions;
use super::names::{Header, Target, TimeUnit};
use crate::schema::{Field, Stage};
use crate::text::escape::excerpt;
use crate::text::suggestion;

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
        let is_free = |index: &usize| mapped.iter().all(|(_, taken)| *taken != Some(*index));
        let strength = |index: &usize| target.match_strength(&headers[*index]);
        let index = match mapped.iter().rfind(|(mapped, _)| *mapped == target) {
            Some((_, index)) => *index,
            None if target.is_outcome() => {
                for index in (0..names.len()).filter(is_free).filter(|index| strength(index) > 0) {
                    columns.push(Column { index, name: names[index].clone(), target, unit: TimeUnit::Ms });
                }
                continue;
            }
            None => {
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
                        "both {first:?} and {second:?} could be {ours}, which is ambiguous; \
                         choose with --map {ours}=NAME"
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
                "it has no wall time, and {:?} would be left out of the sum of the stages, which is ambiguous; \
                 name its stage as in --map prefill_ms=NAME, or sum without it with --map e2e_ms=",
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
            "{name:?} may be only a part of a call, beside {:?}, which is ambiguous; \
             name the whole with --map e2e_ms=NAME, or add the parts with --map decode_ms={name:?}",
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
        let Some(target) = Target::all().find(|target| target.name().eq_ignore_ascii_case(ours)) else {
            bail!(
                "--map {ours}=...: samples.csv has no such column; write ours first, as in e2e_ms=t_total_s.{}",
                suggestion(ours, Target::all().map(Target::name))
            );
        };
        if theirs.is_empty() {
            return Ok((target, None));
        }
        let alike = || headers.iter().position(|header| *header == Header::parse(theirs));
        let index = names.iter().position(|name| name == theirs).or_else(alike);
        ensure!(index.is_some(), "--map: there is no column {theirs:?}. Its columns: {listed}");
        Ok((target, index))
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
