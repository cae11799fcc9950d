//! Finds the passing set-up nearest to the preferred one. Each trial runs in a process of its own.

use std::path::Path;

use anyhow::{Result, anyhow};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_engine::Progress;
use vlaprof_verdict::{Ruling, Verdict};

use super::grid::Grid;
use super::nearest::{Choice, NearestFirst};
use super::trial::Plan;
use super::{Search, SearchRequest, Strategy, Trial, latest_trials};
use crate::compare::agreement::{self, Agreement};
use crate::findings::{Warning, WarningCode};
use crate::policy::PolicyInfo;
use crate::report;
use crate::run::{self, Resumable};
use crate::search::{PathBuf, results};
use crate::settings::{Overrides, Settings};
use crate::sweep::turn::Turn;
use crate::sweep::{self, StopAt, Stopped};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tuning {
    pub verdict: Verdict,
    pub verdict_reason: String,
    /// The tuned keys of the set-up that passed twice.
    pub best: Option<Overrides>,
    pub sweep_file: Option<PathBuf>,
    /// Without one, the trial whose median step is the least share of its budget.
    pub closest: Option<Trial>,
    pub combinations: usize,
    pub stopped_early: bool,
    pub tried: Vec<Trial>,
    /// These are the best's or the closest's.
    pub policy: Option<PolicyInfo>,
    pub warnings: Vec<Warning>,
    pub accepted: Vec<WarningCode>,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct TuneOptions {
    /// A setting and its values, from most to least preferred; repeat it for each setting
    #[arg(id = "try", long = "try", value_name = "KEY=A,B,C")]
    #[serde(rename = "try")]
    pub tries: Vec<String>,
}

pub fn run(request: SearchRequest, options: &TuneOptions) -> Result<Tuning> {
    let given = request.keys_of::<Settings>()?;
    let grid = Grid::parse(&options.tries)?;
    grid.check(&given)?;
    let mut search = Search::open::<TuneOptions>(request, Resumable::Tune)?;
    let mut tuner = Tuner { given, order: NearestFirst::new(&grid.sizes()), grid, choice: Choice::new() };
    let stopped_early = !search.run(&mut tuner)?;

    let mut tried = std::mem::take(&mut search.tried);
    if let Some(error) = tried.first().and_then(|trial| trial.error.as_ref())
        && tried.iter().all(|trial| trial.error.is_some())
    {
        let error = anyhow!("the preferred one failed with: {error}");
        return Err(error.context(Stopped("no set-up could be measured".into())));
    }
    if let [preferred, others @ ..] = &mut tried[..] {
        for trial in others.iter_mut().filter(|trial| !trial.is_confirmation) {
            compare_with(trial, preferred)?;
        }
    }
    let mut found = Tuning { combinations: tuner.grid.combinations(), ..conclude(tried, stopped_early) };
    let winner = found.best.as_ref().map(|best| tuner.with_given(best));
    found.sweep_file = winner.as_ref().map(|_| request.folder.join(report::WINNER));
    report::tuning_files(&found, winner.as_ref())?.write(request.folder)?;
    Ok(found)
}

fn conclude(tried: Vec<Trial>, stopped_early: bool) -> Tuning {
    let Ruling { verdict, reason } = vlaprof_verdict::search::of_tuning(&results(&tried), stopped_early);
    let winner = if verdict == Verdict::Pass {
        tried.iter().find(|trial| trial.is_confirmation && trial.verdict == verdict)
    } else {
        None
    };
    let loads = latest_trials(&tried).into_iter().filter_map(|trial| Some((trial.load()?, trial)));
    let closest =
        loads.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| trial).filter(|_| winner.is_none());
    let Trial { policy, warnings, accepted, .. } = winner.or(closest).cloned().unwrap_or_default();
    Tuning {
        verdict,
        verdict_reason: reason,
        best: winner.map(|trial| trial.settings.clone()),
        closest: closest.cloned(),
        stopped_early,
        policy,
        warnings,
        accepted,
        tried,
        ..Tuning::default()
    }
}

struct Tuner {
    /// The settings that all trials share.
    given: Overrides,
    grid: Grid,
    order: NearestFirst,
    /// The choice of the latest trial.
    choice: Choice,
}

impl Tuner {
    fn with_given(&self, keys: &Overrides) -> Overrides {
        self.given.clone().into_iter().chain(keys.clone()).collect()
    }

    fn plan(&self) -> Result<Plan> {
        let keys = self.grid.keys(&self.choice);
        let places: Vec<String> = self.choice.iter().map(|place| (place + 1).to_string()).collect();
        Ok(Plan {
            name: format!("trial-{}", places.join("-")),
            settings: Settings::from_given(&self.with_given(&keys))?,
            trial: Trial { settings: keys, ..Trial::default() },
            is_short: true,
            full_soak_s: 0.0,
        })
    }
}

impl Strategy for Tuner {
    fn next_trial(&mut self, tried: &[Trial]) -> Result<Option<Plan>> {
        if let Some(trial) = tried.iter().rfind(|trial| !trial.is_confirmation) {
            self.order.note(&self.choice, trial.load());
        }
        if tried.last().is_some_and(|last| last.verdict == Verdict::Pass) {
            return Ok(None);
        }
        let Some(choice) = self.order.next() else { return Ok(None) };
        self.choice = choice;
        self.plan().map(Some)
    }

    fn unconfirmed_answer(&self, tried: &[Trial]) -> Result<Option<Plan>> {
        if !tried.last().is_some_and(|last| last.verdict == Verdict::Pass && !last.is_confirmation) {
            return Ok(None);
        }
        // The first of many set-ups to pass may have been lucky, so it is confirmed with another seed.
        let mut plan = self.plan()?;
        plan.settings.verdict.seed = plan.settings.verdict.seed.wrapping_add(tried.len() as u64);
        Ok(Some(plan))
    }

    fn measure(
        &mut self,
        plan: &Plan,
        folder: &Path,
        stop_at: StopAt,
        progress: &dyn Progress,
    ) -> Result<Option<String>> {
        let mut settings = plan.settings.clone();
        // A confirmation that is resumed keeps its seed, even if the path to it has changed.
        if let Some(stored) = sweep::stored_settings(folder)? {
            settings.verdict.seed = stored.verdict.seed;
        }
        let turn = Turn {
            settings,
            folder: folder.to_owned(),
            stop_at,
            soak: None,
            wants_layers: false,
            variables: Default::default(),
        };
        Ok(turn.take(progress)?.map(|failure| failure.reason().to_owned()))
    }
}

fn compare_with(trial: &mut Trial, preferred: &Trial) -> Result<()> {
    let Some((before_ms, after_ms)) = preferred.e2e_ms_median.zip(trial.e2e_ms_median) else { return Ok(()) };
    trial.saved_ms = Some(before_ms - after_ms);
    let before = run::read_inputs_and_outputs(&preferred.folder)?;
    let after = run::read_inputs_and_outputs(&trial.folder)?;
    if let Some(Agreement { max_action_error, action_range, token_match_rate, .. }) =
        agreement::between(&before, &after)
    {
        (trial.max_action_change, trial.token_match_rate) = (max_action_error, token_match_rate);
        trial.max_action_change_share = max_action_error
            .zip(action_range.filter(|&range| range > 0.0))
            .map(|(change, range)| change / range);
    }
    Ok(())
}
