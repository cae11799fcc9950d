//! What each of a table's columns may hold, by its name and the flags. The numbers have the last word on times.

use anyhow::{Context, Result, bail, ensure};

use super::names::{Header, Target, TimeUnit};
use super::options::TableOptions;
use super::times::{Claim, TimeColumn};
use crate::schema::{Field, MAX_NAMED_STAGES};
use crate::text::escape::excerpt;
use crate::text::suggestion;

pub const AVERAGES_ONLY: &str =
    "it holds only averages, which say nothing of the slowest calls; per-call times are needed";

/// Whether a line with this name in it is likely to be the header.
pub fn is_known(name: &str, options: &TableOptions) -> bool {
    let header = Header::parse(name);
    let is_mapped =
        options.map.iter().any(|(_, source)| !source.is_empty() && Header::parse(source) == header);
    let names_a_clock = header.names_a_clock() && header.words.len() <= 3;
    is_mapped || names_a_clock || Target::all().any(|target| target.match_strength(&header) > 0)
}

pub fn listed(names: &[String]) -> String {
    excerpt(&names.join(", "), 400)
}

/// The column that `flag` names, whatever its letter case and separators.
pub fn find_column(names: &[String], wanted: &str, flag: &str) -> Result<usize> {
    let (header, headers) = (Header::parse(wanted), || names.iter().map(|name| Header::parse(name)));
    let exactly = names.iter().position(|name| name == wanted);
    let alike = || headers().position(|other| other == header);
    let without_its_unit = || headers().position(|other| header.unit.is_none() && other.stem == header.stem);
    exactly
        .or_else(alike)
        .or_else(without_its_unit)
        .with_context(|| format!("{flag}: there is no column {wanted:?}. Its columns: {}", listed(names)))
}

/// One that is read cell by cell.
#[derive(Clone, Debug)]
pub struct Column {
    pub index: usize,
    pub name: String,
    pub target: Target,
    pub unit: TimeUnit,
    pub is_mapped: bool,
}

pub struct Plan {
    pub plain: Vec<Column>,
    /// In the table's order.
    pub times: Vec<TimeColumn>,
    /// `--map e2e_ms=` asks for the sum of the stages.
    pub ignores_wall: bool,
}

/// `headers` are the parsed `names`.
pub fn resolve(names: &[String], headers: &[Header], options: &TableOptions) -> Result<Plan> {
    let mapped = resolve_map(names, options)?;
    let stages = options
        .stages
        .iter()
        .map(|name| find_column(names, name.trim(), "--stages"))
        .collect::<Result<Vec<_>>>()?;
    let is_mapped = |target: Target| mapped.iter().any(|(mapped, _)| *mapped == target);
    let mut chosen: Vec<(Target, usize)> = Vec::new();
    for target in Target::all() {
        let is_free = |index: &usize| mapped.iter().all(|(_, taken)| *taken != Some(*index));
        let strength = |index: &usize| target.match_strength(&headers[*index]);
        let matches: Vec<usize> =
            (0..names.len()).filter(is_free).filter(|index| strength(index) > 0).collect();
        let best = matches.iter().map(strength).max();
        let found: Vec<usize> = match mapped.iter().rfind(|(mapped, _)| *mapped == target) {
            Some((_, index)) => Vec::from_iter(*index),
            None if target.is_outcome() => matches,
            // Among other names for the wall time, the numbers choose.
            None if target == Target::Number(Field::E2eMs) && best < Some(2) => Vec::new(),
            None => matches.into_iter().filter(|index| Some(strength(index)) == best).collect(),
        };
        if let ([first, second, ..], false) = (&found[..], target.is_outcome()) {
            let (ours, first, second) = (target.name(), &names[*first], &names[*second]);
            bail!(
                "both {first:?} and {second:?} could be {ours}, which is ambiguous; choose with --map {ours}=NAME"
            );
        }
        chosen.extend(found.into_iter().map(|index| (target, index)));
    }

    let mut plan = Plan { plain: Vec::new(), times: Vec::new(), ignores_wall: false };
    plan.ignores_wall = mapped.contains(&(Target::Number(Field::E2eMs), None));
    for (index, (name, header)) in names.iter().zip(headers).enumerate() {
        let is_stage = stages.contains(&index);
        let targets: Vec<Target> =
            chosen.iter().filter(|(_, own)| *own == index).map(|(target, _)| *target).collect();
        let mut claims: Vec<(Claim, bool)> = Vec::new();
        for &target in &targets {
            match Claim::of(target) {
                Some(claim) => claims.push((claim, is_mapped(target))),
                None => plan.plain.push(Column {
                    index,
                    name: name.clone(),
                    target,
                    unit: unit_of(target, name, header, options)?,
                    is_mapped: is_mapped(target),
                }),
            }
        }
        let is_ignored = Target::all().any(|target| is_mapped(target) && target.match_strength(header) == 2);
        if is_stage && claims.is_empty() {
            claims.push((Claim::Other, false));
        } else if targets.is_empty() && !is_ignored {
            claims.extend(Claim::by_name(name, header, options).map(|claim| (claim, false)));
        }
        for (claim, is_mapped) in claims {
            plan.times.push(TimeColumn::new(index, name, header.clone(), claim, is_mapped, is_stage));
        }
    }
    if is_mapped(Target::Number(Field::StartMs)) {
        plan.times.retain(|column| column.claim != Claim::Clock || column.is_mapped);
    }
    // A wide table of positions need not be held in memory in case some of them are times.
    if plan.times.len() > MAX_NAMED_STAGES {
        plan.times
            .retain(|column| column.claim != Claim::Other || column.is_stage || column.header.unit.is_some());
    }
    let others = plan.times.iter().filter(|column| column.claim == Claim::Other).count();
    ensure!(
        others <= 4 * MAX_NAMED_STAGES,
        "its {others} columns of times are over the limit of {}; remove some",
        4 * MAX_NAMED_STAGES
    );
    Ok(plan)
}

fn unit_of(target: Target, name: &str, header: &Header, options: &TableOptions) -> Result<TimeUnit> {
    if !target.is_time() {
        return Ok(TimeUnit::Ms);
    }
    header.unit.or(options.unit).with_context(|| no_unit(name))
}

pub fn no_unit(name: &str) -> String {
    format!("the column {name:?} states no unit; give one with --unit s, ms, us or ns")
}

fn resolve_map(names: &[String], options: &TableOptions) -> Result<Vec<(Target, Option<usize>)>> {
    let resolve = |(ours, theirs): &(String, String)| {
        let Some(target) = Target::all().find(|target| target.name().eq_ignore_ascii_case(ours)) else {
            bail!(
                "--map {ours}=...: samples.csv has no such column; write ours first, as in e2e_ms=t_total_s, \
                 and name stages of your own with --stages.{}",
                suggestion(ours, Target::all().map(Target::name))
            );
        };
        Ok((target, if theirs.is_empty() { None } else { Some(find_column(names, theirs, "--map")?) }))
    };
    options.map.iter().map(resolve).collect()
}
