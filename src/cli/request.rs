//! What a measuring command was asked for: flags, over a sweep file, over a resumed run, over the defaults.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::CommandFactory;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::flags::{Cli, CommandOptions, MeasureArgs, SweepOrScenarios};
use crate::compare::grid::{self, SWEEP, SetUp};
use crate::compare::scenarios::{Scenario, ScenarioOptions};
use crate::run::{Folder, ScenarioEntry, default_folder};
use crate::settings::{Layered, Overrides, RunOptions, Settings};
use crate::soak::SoakOptions;
use crate::sweep_file::{self, SCENARIOS, merged};

pub struct Request<Own> {
    pub settings: Settings,
    pub control: RunOptions,
    pub own: Own,
    pub folder: PathBuf,
    pub scenarios: Vec<Scenario>,
    /// The flags over the sweep file's keys, which a search stores for `--resume`.
    pub keys: Overrides,
}

impl<Own: CommandOptions> Request<Own> {
    pub fn resolve(arguments: &MeasureArgs<Own>) -> Result<Self> {
        let mut flags = merged([arguments.options.keys(), arguments.settings.keys(), arguments.own.keys()]);
        if !arguments.sweep.is_empty() {
            flags.insert(SWEEP.into(), arguments.sweep.clone().into());
        }
        sweep_file::anchor_paths(&mut flags, Path::new(""))?;
        let mut file = arguments.sweep_file.as_deref();
        let file_keys = match file.take_if(|path| flags.contains_key("resume") && path.is_dir()) {
            Some(folder) => Overrides::from_iter([("out".to_owned(), serde_json::to_value(folder)?)]),
            None => file.map(sweep_file::read).transpose()?.unwrap_or_default(),
        };
        let scenarios = scenarios(&file_keys, &flags)?;
        let mut keys = merged([&file_keys, &flags]);
        keys.shift_remove(SCENARIOS);
        refuse_unused::<Own>(&keys, &flags, &scenarios)?;
        // A grid's own settings are in its scenarios, and a single run has at most one axis.
        keys = grid::expand(&keys)?.swap_remove(0).keys;

        let control = RunOptions::defaults().with_own(&keys)?;
        let mut settings = Settings::defaults();
        if control.resume {
            let folder =
                control.out.as_ref().context("--resume needs --out, the folder of the run to finish")?;
            let shown = folder.display();
            match Folder::open(folder)? {
                Folder::Tuning(asked) | Folder::Limit(Some(asked)) => keys = merged([&asked, &keys]),
                Folder::Scenarios(_) => {
                    ensure!(
                        !scenarios.is_empty(),
                        "{shown} contains scenarios; resume it with its sweep file, or with the same --sweep"
                    )
                }
                Folder::Sweep(manifest) => settings = manifest.settings,
                // A job that is queued again starts here too. Without a model, the default one would be measured.
                Folder::Other => ensure!(
                    keys.contains_key("model") || file.is_some(),
                    "there is no run to resume in {shown}; check --out, or give --model or a sweep file to start one"
                ),
                other => {
                    let contents = other.contents().unwrap_or("a bag");
                    bail!("{shown} contains {contents}, which cannot be resumed; choose another --out")
                }
            }
        }
        let mut settings = settings.with_own(&keys)?;
        settings.workload.leaves_out_cut_lengths = !keys.contains_key("lengths");
        let name = match file.and_then(Path::file_stem).and_then(|stem| stem.to_str()) {
            Some(study) if !scenarios.is_empty() => study,
            _ => &settings.policy.model,
        };
        let folder = control.out.clone().unwrap_or_else(|| default_folder(name));
        Ok(Self { own: Own::defaults().with_own(&keys)?, settings, control, folder, scenarios, keys })
    }
}

/// A key that only states its default asks for nothing, so that every command takes the file of `vlaprof init`.
fn refuse_unused<Own: CommandOptions>(
    keys: &Overrides,
    flags: &Overrides,
    scenarios: &[Scenario],
) -> Result<()> {
    let command = Own::COMMAND;
    ensure!(
        scenarios.is_empty() || command == SweepOrScenarios::COMMAND,
        "{command} takes one set-up, and these scenarios or --sweep values are several; use `vlaprof run`"
    );
    let has_a_soak = scenarios.iter().any(|scenario| scenario.soak.is_some());
    let of_scenarios = ScenarioOptions::defaults().to_overrides();
    let (settings, options) = (Settings::defaults().to_overrides(), RunOptions::defaults().to_overrides());
    let defaults = merged([&settings, &options, &Own::defaults().to_overrides()]);
    for (key, value) in keys {
        let (name, fix) = if flags.contains_key(key) {
            (format!("--{}", key.replace('_', "-")), "drop it")
        } else {
            (key.clone(), "remove it from the sweep file")
        };
        let default = defaults.get(key);
        if *value == false || default == Some(value) || (key == "min_free_memory_mb" && has_a_soak) {
            continue;
        }
        if default.is_none() || Own::UNUSED_KEYS.contains(&key.as_str()) {
            bail!("`vlaprof {command}` does not use {name}; {fix}, or use {}", commands_that_use(key));
        }
        if command == SweepOrScenarios::COMMAND && of_scenarios.contains_key(key) {
            // A scenario is a soak only by its own duration, which overrides the file's.
            ensure!(
                key != "duration" || (has_a_soak && flags.contains_key(key)),
                "`vlaprof run` uses {name} only for a scenario that is a soak; {fix}, or use `vlaprof soak`"
            );
            ensure!(
                !scenarios.is_empty(),
                "{name} needs a sweep file that lists scenarios, or a grid; {fix}"
            );
        }
    }
    Ok(())
}

fn commands_that_use(key: &str) -> String {
    let program = Cli::command();
    let uses_it = |command: &&clap::Command| {
        let has_flag =
            |id: &str| command.get_arguments().any(|flag| flag.get_id() == id && !flag.is_hide_set());
        has_flag("sweep_file") && has_flag(key)
    };
    let names =
        program.get_subcommands().filter(uses_it).map(|command| format!("`vlaprof {}`", command.get_name()));
    names.collect::<Vec<_>>().join(" or ")
}

/// A scenario overrides the rest of its file, and a flag overrides both. A grid makes several of each.
fn scenarios(file_keys: &Overrides, flags: &Overrides) -> Result<Vec<Scenario>> {
    let listed = file_keys.get(SCENARIOS).and_then(Value::as_array);
    let only_a_grid = [Value::from(Overrides::from_iter([("name".to_owned(), "".into())]))];
    let (mut scenarios, mut cells) = (Vec::new(), 0);
    for own in listed.map_or(&only_a_grid[..], Vec::as_slice).iter().filter_map(Value::as_object) {
        let entry = ScenarioEntry::deserialize(own).context("a scenario's name and baseline must be text")?;
        let is_soak = own.contains_key("duration");
        ensure!(
            is_soak || !own.contains_key("min_free_memory_mb"),
            "the scenario {:?} is no soak, so it does not use min_free_memory_mb; remove that, or add a duration",
            entry.name
        );
        if let Some(key) = SoakOptions::UNUSED_KEYS.iter().find(|&&key| is_soak && own.contains_key(key)) {
            bail!("the scenario {:?} is a soak, so it does not use {key}; remove that", entry.name);
        }
        let variables =
            variables_of(own).with_context(|| format!("the env of {:?} is not valid", entry.name))?;
        let env_sha256 =
            (!variables.is_empty()).then(|| format!("{:x}", Sha256::digest(json!(variables).to_string())));
        for SetUp { swept, keys } in grid::expand(&merged([file_keys, own, flags]))? {
            let (name, baseline) = (grid::name(&entry.name, &swept), entry.baseline.clone());
            let soak = is_soak.then(|| SoakOptions::defaults().with_own(&keys)).transpose()?;
            let settings = Settings::from_given(&keys)?;
            cells += if swept.is_empty() { 0 } else { settings.workload.variants().len() };
            grid::check_size(cells)?;
            let entry = ScenarioEntry { name, baseline, swept, env_sha256: env_sha256.clone() };
            scenarios.push(Scenario { entry, settings, soak, variables: variables.clone() });
        }
    }
    scenarios.retain(|scenario| !scenario.entry.name.is_empty());
    // In a grid of several scenarios, each cell is compared with the same cell of its baseline.
    let names: Vec<String> = scenarios.iter().map(|scenario| scenario.entry.name.clone()).collect();
    let first = listed.filter(|listed| listed.len() > 1).and_then(|listed| listed[0]["name"].as_str());
    for Scenario { entry, .. } in scenarios.iter_mut().filter(|scenario| !scenario.entry.swept.is_empty()) {
        let same_cell = entry.baseline.as_deref().or(first).map(|name| grid::name(name, &entry.swept));
        entry.baseline = same_cell.filter(|name| names.contains(name)).or(entry.baseline.take());
    }
    Ok(scenarios)
}

fn variables_of(scenario: &Overrides) -> Result<BTreeMap<String, String>> {
    let Some(table) = scenario.get("env") else { return Ok(BTreeMap::new()) };
    let table = table.as_object().context("write it like env = { OMP_NUM_THREADS = \"4\" }")?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(table.iter().map(|(name, value)| (name.clone(), text(value))).collect())
}
