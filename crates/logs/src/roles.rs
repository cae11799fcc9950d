//! Rule 1: flags, a known producer and the table of names choose the roles. Values can only refuse one.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use vlaprof_text::suggestion;

use crate::log::Phase;
use crate::names::{Header, Names, Role, is_among};
use crate::numbers::{Values, is_missing, parse_flag};
use crate::options::{TableOptions, matches_pattern};
use crate::table::{Column, Table};

const FEWEST_ROWS_OF_AN_EPISODE: usize = 4;

pub fn assign(table: &mut Table, names: &Names, options: &TableOptions) -> Result<()> {
    let left_out = assign_by_flags(table, names, options)?;
    let is_left_out =
        |role| left_out.contains(&role) || (role == Role::Clock && left_out.contains(&Role::Start));
    let mut named: Vec<(usize, usize, Role)> = Vec::new();
    for (index, column) in table.columns.iter().enumerate().filter(|(_, column)| column.role.is_none()) {
        named.extend(names.find(&column.header).map(|(rank, role)| (index, rank, role)));
    }
    // A plain key of JSON goes before a nested one.
    named.sort_by_key(|&(index, rank, _)| (table.columns[index].name.matches('.').count(), rank));
    for (index, _, role) in named {
        let allows_several = role.is_outcome() || matches!(role, Role::Clock | Role::Input);
        if is_left_out(role) {
            table.columns[index].role = Some(Role::Ignored);
        } else if (allows_several || table.with_role(role).is_none())
            && fits(&table.columns[index], role, options)
        {
            table.columns[index].role = Some(role);
        }
    }
    for column in table.columns.iter_mut().filter(|column| column.role.is_none()) {
        if has_dates_or_unix_times(column) {
            column.role = Some(if is_left_out(Role::Clock) { Role::Ignored } else { Role::Clock });
        }
    }
    Ok(())
}

/// Returns the roles that `--map OURS=` leaves out.
fn assign_by_flags(table: &mut Table, names: &Names, options: &TableOptions) -> Result<Vec<Role>> {
    for pattern in &options.ignore {
        let mut is_found = table.other_keys.iter().any(|key| matches_pattern(pattern, key));
        for column in table.columns.iter_mut().filter(|column| matches_pattern(pattern, &column.name)) {
            column.state(Role::Ignored);
            is_found = true;
        }
        if !is_found {
            let index = table.find(pattern, "--ignore")?;
            table.columns[index].state(Role::Ignored);
        }
    }
    let stages = options.stages.iter().map(|name| (name, "--stages", Role::Stage));
    let successes = options.successes.iter().map(|(name, _)| (name, "--success", Role::Status));
    for (name, flag, role) in
        stages.chain(successes).chain(options.by.iter().map(|name| (name, "--by", Role::Stream)))
    {
        let index = table.find(name.trim(), flag)?;
        table.columns[index].state(role);
    }
    let mut left_out = Vec::new();
    for (ours, theirs) in &options.map {
        let role = names.roles().find(|role| role.name().is_some_and(|name| name.eq_ignore_ascii_case(ours)));
        let role = role.with_context(|| {
            format!(
                "--map {ours}=...: samples.csv has no such column; write ours first, as in e2e_ms=t_total_s, and \
                 name stages of your own with --stages.{}",
                suggestion(ours, names.roles().filter_map(Role::name))
            )
        })?;
        for column in
            table.columns.iter_mut().filter(|column| column.role == Some(role) && !role.is_outcome())
        {
            (column.role, column.is_stated) = (None, false);
        }
        if theirs.is_empty() {
            left_out.push(role);
            continue;
        }
        let index = table.find(theirs, "--map")?;
        ensure!(
            table.columns[index].role != Some(Role::Stream),
            "--map and --by both name {theirs:?}; drop one"
        );
        table.columns[index].state(role);
    }
    Ok(left_out)
}

/// Whether the values allow the role that a name gives.
fn fits(column: &Column, role: Role, options: &TableOptions) -> bool {
    let has_unit = || column.values().unit.or(options.unit).is_some();
    match role {
        Role::Start | Role::End | Role::Clock => {
            let values = column.values();
            let is_flattened = column.is_constant() && !may_name_a_latency(&column.header);
            let is_in_order = values.runs_one_way() || values.unix_unit().is_some() || values.has_dates;
            values.is_mostly_numbers() && (is_in_order || is_flattened)
        }
        // A period that never changes is a setting, and was not measured.
        Role::Interval => has_unit() && !column.is_constant(),
        Role::Own(_) if role.is_time() => {
            column.header.unit.is_some() || (has_unit() && column.values().is_numeric())
        }
        Role::Own(_) | Role::Warmup => {
            let is_a_number =
                |cell: &str| role != Role::Warmup && cell.replace(',', "").parse::<f64>().is_ok();
            column.cells().all(|cell| is_a_number(cell) || is_missing(cell) || parse_flag(cell).is_some())
        }
        Role::Phase => column.cells().all(|cell| phase_named(cell).is_some()),
        // A number with decimals measures something, such as how far an arm is from its target.
        Role::Error | Role::Status => column.values().known().all(|number| number.fract() == 0.0),
        // A column that numbers the calls would excuse every pause.
        Role::Episode => {
            FEWEST_ROWS_OF_AN_EPISODE * column.cells().collect::<HashSet<_>>().len() <= column.cells().count()
        }
        _ => true,
    }
}

/// People use these names for how long a call took, and for when it came.
pub fn may_name_a_latency(header: &Header) -> bool {
    is_among(&header.stem, "time t")
}

fn has_dates_or_unix_times(column: &Column) -> bool {
    const SAMPLED_CELLS: usize = 100;
    let sampled = column.cells().filter(|cell| !is_missing(cell)).take(SAMPLED_CELLS);
    let values = Values::parse(sampled, column.header.unit, column.expects_commas);
    let is_unix = values.unix_unit().is_some_and(|unit| values.unit.is_none_or(|stated| stated == unit));
    values.is_mostly_numbers() && (values.has_dates || is_unix)
}

pub fn phase_named(cell: &str) -> Option<Phase> {
    if cell == "measure" || cell.is_empty() {
        return Some(Phase::Measure);
    }
    match &*cell.to_lowercase().replace(['-', '_', ' '], "") {
        "measure" | "measured" | "measurement" => Some(Phase::Measure),
        "warmup" => Some(Phase::Warmup),
        "paced" => Some(Phase::Paced),
        _ => None,
    }
}
