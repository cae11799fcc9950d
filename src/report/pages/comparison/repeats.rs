//! The page of a study that was repeated.

use indexmap::IndexMap;
use vlaprof_engine::WeightsKind;

use super::tables::MOST_RUNS_SIDE_BY_SIDE;
use super::{curves, differs};
use crate::compare::repeats::{Machine, PooledRun, Repeats};
use crate::findings::Warning;
use crate::report::page::{Column, Page, Table, shown};
use crate::report::pages::overruled;
use crate::text::listed;
use crate::text::number::counted;

const METHOD: &str = "Set-ups are compared within each repeat. Brackets show 95% t-intervals over the repeats. Times and \
    speed-ups are geometric means, and slopes are means.";

pub fn repeats_page(found: &Repeats) -> Page {
    let Repeats { gate, runs, machines, skipped, outliers, repeats, .. } = found;
    let all_runs = || repeats.iter().flat_map(|repeat| &repeat.comparison.runs);
    let sentence = |run: &PooledRun| {
        let outputs = if all_runs().any(|own| own.name == run.name && differs(own)) {
            ", but ITS OUTPUTS DIFFER"
        } else {
            ""
        };
        let (speedup, baseline) = (shown(&run.speedup?), run.baseline.as_ref()?);
        Some(format!("{} runs at {speedup} times the speed of {baseline}{outputs}.", run.name))
    };
    let problems =
        skipped.iter().map(|own| format!("{} does not count in full, because {}.", own.name, own.reason));
    let far = outliers
        .iter()
        .map(|own| format!("{} is far from the others, and still counts: {}.", own.name, own.reason));
    let mut headline = match gate {
        Some(gate) => {
            format!("{}: {}.{}", gate.verdict.as_ref().to_uppercase(), gate.reason, overruled(&gate.accepted))
        }
        None => {
            format!("{} on {} of machine.", counted(repeats.len(), "repeat"), counted(machines.len(), "kind"))
        }
    };
    if !skipped.is_empty() {
        let names: Vec<&str> = skipped.iter().map(|own| own.name.as_str()).collect();
        headline += &format!(" These do not count in full: {}.", listed(&names));
    }
    let is_seeded = all_runs().any(|run| run.weights == Some(WeightsKind::Seeded));
    let labels = [
        is_seeded.then_some("Some or all runs have seeded random weights."),
        all_runs()
            .any(|run| run.is_emulated)
            .then_some("A GPU is emulated, so its times say nothing about a real card."),
    ];
    let overall = (machines.len() > 1).then(|| table("Over all machines".into(), runs));
    Page {
        title: format!(
            "Repeats of {}",
            listed(&runs.iter().map(|run| run.name.as_str()).collect::<Vec<_>>())
        ),
        verdict: gate.as_ref().map(|gate| gate.verdict),
        headline,
        overview: super::overview::of_repeats(found),
        notes: labels.into_iter().flatten().map(str::to_owned).collect(),
        findings: runs.iter().filter_map(sentence).chain(problems).chain(far).collect(),
        warnings: first_of_each_code(found),
        tables: overall.into_iter().chain(machines.iter().flat_map(tables_of)).collect(),
        ..Page::default()
    }
}

fn first_of_each_code(found: &Repeats) -> Vec<Warning> {
    let mut by_code = IndexMap::new();
    for repeat in &found.repeats {
        for warning in &repeat.comparison.warnings {
            let message = format!("First in {}: {}", repeat.name, warning.message);
            by_code.entry(warning.code).or_insert(Warning { message, ..warning.clone() });
        }
    }
    by_code.into_values().collect()
}

fn table(title: String, runs: &[PooledRun]) -> Table {
    let columns: &[Column<PooledRun>] = &[
        ("run", &|run| Some(run.name.clone())),
        ("repeats", &|run| Some(run.repeats.to_string())),
        ("median ms", &|run| run.median_ms.as_ref().map(shown)),
        ("speed-up", &|run| run.speedup.as_ref().map(shown)),
        ("against", &|run| run.baseline.clone()),
        ("worst control rate verdict", &|run| Some(run.verdict.to_string())),
    ];
    Table { key: METHOD.into(), is_never_cut: true, ..Table::of(title, runs, columns) }
}

fn tables_of(machine: &Machine) -> Vec<Table> {
    let hosts: Vec<&str> = machine.hosts.iter().map(String::as_str).collect();
    let title = format!("{}, on {}: {}", machine.machine, counted(hosts.len(), "host"), listed(&hosts));
    let by_axis = machine.curves.iter().flat_map(|found| curves::tables(found, MOST_RUNS_SIDE_BY_SIDE));
    let named = |own: Table| Table {
        title: format!("{}: {}", machine.machine, own.title),
        key: format!("{} {METHOD} The samples are those of all repeats.", own.key),
        ..own
    };
    [table(title, &machine.runs)].into_iter().chain(by_axis.map(named)).collect()
}

/// Each with the ending of its label.
pub fn repeats_for_a_paper(page: &Page) -> Vec<(String, Table)> {
    let labelled = |(place, table): (usize, &Table)| {
        let key = [std::slice::from_ref(&table.key), &page.notes].concat().join(" ");
        (format!("-repeats-{}", place + 1), Table { key, ..table.clone() })
    };
    page.tables.iter().enumerate().map(labelled).collect()
}
