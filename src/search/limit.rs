//! Finds the longest instruction, or the most clients, that meet the rate, by bisection with fresh measurements.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlaprof_engine::Progress;
use vlaprof_verdict::search::Bracket;
use vlaprof_verdict::watch::WATCH_S;

use super::trial::Plan;
use super::{CLIENTS_AXIS, LimitReport, Search, SearchRequest, Strategy, Trial};
use crate::findings::Warning;
use crate::policy::PolicyInfo;
use crate::report;
use crate::run::{self, FolderLock, Resumable};
use crate::search::results;
use crate::settings::{LENGTH_AXIS, Layered, Lengths, Overrides, Settings, Span, WorkloadSettings};
use crate::soak::clients::{self, Clients};
use crate::soak::{self, SoakOptions};
use crate::sweep::{self, Session, StopAt, Stopped};
use crate::text::length_variant_id;
use crate::workload::Inputs;

#[derive(Clone, Debug, PartialEq, Args, Serialize, Deserialize, JsonSchema)]
pub struct SearchOptions {
    /// Search for the most robots that one server can serve, as in 1,16, instead of the longest instruction
    #[arg(long, value_name = "FEWEST,MOST")]
    #[schemars(with = "Value", extend("type" = ["string", "integer", "array"]))]
    pub clients: Option<Clients>,
    /// With --clients, space the clients' calls evenly. Without it they call at the same moment
    #[arg(long)]
    pub stagger: bool,
    /// With --clients, how long to soak each number of clients [default: until each has made --samples x --repeats
    /// calls, and 60 s to confirm the answer]
    #[arg(long, value_name = "SPAN")]
    #[schemars(with = "Value", extend("type" = ["string", "number"]))]
    pub duration: Option<Span>,
    /// The most calls that the search may plan; with --clients, the most for each client. The calls that a run adds
    /// before a pass do not count
    #[arg(long, value_name = "N", default_value_t = 3000)]
    pub max_steps: usize,
    /// Stop once the limit is known to within this many tokens, or clients
    #[arg(long, value_name = "TOKENS", default_value_t = 1)]
    pub resolution: u32,
}

pub fn run(request: SearchRequest, settings: &Settings, options: &SearchOptions) -> Result<LimitReport> {
    settings.check()?;
    ensure!(
        options.clients.is_some() || options.duration.is_none(),
        "--duration applies to a search over --clients; --samples and --repeats size a search over lengths"
    );
    ensure!(
        options.clients.is_some() || !options.stagger,
        "--stagger spaces the calls of several robots; give --clients, or drop it"
    );
    let mut search = Search::open::<SearchOptions>(request, Resumable::Limit)?;
    search.asked.insert("stagger".into(), options.stagger.into());
    let mut bisection = match options.clients {
        Some(clients) => Bisection::over_clients(settings, options, clients)?,
        None => Bisection::over_lengths(settings, options, request.progress)?,
    };
    let outcome = search.run(&mut bisection);
    if search.tried.is_empty()
        && let Err(error) = outcome
    {
        run::forget_empty_limit(request.folder);
        return Err(error);
    }
    // What was found before an error is kept too.
    let found = bisection.conclude(std::mem::take(&mut search.tried))?;
    report::limit_files(&found)?.write(request.folder)?;
    outcome.with_context(|| {
        Stopped(format!("the search stopped, and what it had found is in {}", request.folder.display()))
    })?;
    Ok(found)
}

enum Probe {
    /// A sweep of one length. The policy is loaded once for all of them.
    Length(Box<Session<'static>>),
    /// A soak of this duration.
    Clients(Span),
}

struct Bisection {
    probe: Probe,
    settings: Settings,
    options: SearchOptions,
    ends: [u32; 2],
    /// The calls that one probe plans. Those that it adds before a pass do not count towards `--max-steps`.
    probe_steps: usize,
}

fn refuse_beyond_max_steps(probe_steps: usize, options: &SearchOptions) -> Result<()> {
    ensure!(
        options.max_steps >= probe_steps,
        "one probe takes up to {probe_steps} calls; raise --max-steps, or lower --samples or --repeats"
    );
    Ok(())
}

impl Bisection {
    fn over_lengths(settings: &Settings, options: &SearchOptions, progress: &dyn Progress) -> Result<Self> {
        let WorkloadSettings { repeats, warmup, .. } = settings.workload;
        let samples = settings.workload.first_samples();
        // A probe's prompts may differ by a token or two, and each such length adds a warm-up call.
        let probe_steps = samples * repeats + warmup + if warmup > 0 { 2.min(samples - 1) } else { 0 };
        refuse_beyond_max_steps(probe_steps, options)?;
        let mut session =
            Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
        let settings = session.without_cut_lengths(settings)?;
        let settings = session.with_chunk(&settings)?;
        let ends: [u32; 2] = settings.workload.lengths.range().into();
        // A length that the policy cannot take is refused before anything is measured.
        session.plan(&at_length(&settings, ends[1]))?;
        Ok(Self {
            probe: Probe::Length(Box::new(session)),
            settings,
            options: options.clone(),
            ends,
            probe_steps,
        })
    }

    /// Every client sends the longest of the lengths.
    fn over_clients(settings: &Settings, options: &SearchOptions, range: Clients) -> Result<Self> {
        clients::refuse_other_policies(settings)?;
        let settings =
            clients::completed(settings, Inputs::load(&settings.workload, settings.verdict.seed)?)?;
        let settings = at_length(&settings, settings.workload.lengths.range().1);
        let control = settings.verdict.control_loop()?;
        let usual_ms = (settings.workload.first_samples() * settings.workload.repeats) as f64
            * control.call_interval_ms();
        let duration = options.duration.unwrap_or(Span(Duration::from_secs_f64(usual_ms / 1000.0)));
        let probe_steps = soak::calls_within(duration.0, &control) as usize;
        refuse_beyond_max_steps(probe_steps, options)?;
        let ends = [range.fewest.unwrap_or(1), range.most];
        Ok(Self { probe: Probe::Clients(duration), settings, options: options.clone(), ends, probe_steps })
    }

    /// Tries both ends first. Then it tries the midpoint between a value that passed and one that did not.
    fn next_value(&self, bracket: Bracket) -> Option<u32> {
        let [least, most] = self.ends;
        match (bracket.passing, bracket.not_passing) {
            (None, None) => Some(least),
            (Some(passing), None) if passing < most => Some(most),
            (Some(passing), Some(beyond)) if beyond - passing > self.options.resolution.max(1) => {
                Some(passing.midpoint(beyond))
            }
            _ => None,
        }
    }

    fn steps_used(&self, tried: &[Trial]) -> usize {
        tried.iter().map(|trial| (trial.steps + trial.warm_up_steps).min(self.probe_steps)).sum()
    }

    fn probes_left(&self, tried: &[Trial]) -> usize {
        self.options.max_steps.saturating_sub(self.steps_used(tried)) / self.probe_steps
    }

    fn plan(&self, value: u32, is_short: bool) -> Plan {
        let (name, key, settings) = match self.probe {
            Probe::Length(_) => {
                (length_variant_id(value.into()), "lengths", at_length(&self.settings, value))
            }
            Probe::Clients(_) => (format!("clients-{value}"), "clients", self.settings.clone()),
        };
        let keys = Overrides::from_iter([(key.to_owned(), value.into())]);
        let is_sized_by_the_user = self.options.duration.is_some() || settings.workload.samples.is_some();
        Plan {
            name,
            settings,
            trial: Trial { settings: keys, value: Some(value), ..Trial::default() },
            is_short,
            full_soak_s: if is_sized_by_the_user { 0.0 } else { WATCH_S },
        }
    }

    fn conclude(&self, mut probes: Vec<Trial>) -> Result<LimitReport> {
        let (bracket, control) = (Bracket::of(&results(&probes)), self.settings.verdict.control_loop()?);
        let (outcome, verdict) = bracket.conclusion(self.ends[1]);
        let unmeasured = || PolicyInfo { model: self.settings.policy.model.clone(), ..PolicyInfo::default() };
        let mut found = LimitReport {
            outcome,
            verdict,
            axis: CLIENTS_AXIS,
            max_passing_value: bracket.confirmed,
            min_failing_value: bracket.failing,
            searched_values: self.ends,
            target_control_hz: control.target_hz,
            budget_ms: control.budget_ms(),
            max_steps: self.options.max_steps,
            steps_used: self.steps_used(&probes),
            is_staggered: self.options.stagger,
            stopped_early: self.next_value(bracket).is_some() || bracket.confirmed != bracket.passing,
            policy: probes.last().and_then(|probe| probe.policy.clone()).unwrap_or_else(unmeasured),
            ..LimitReport::default()
        };
        if let Probe::Length(session) = &self.probe {
            found.axis = LENGTH_AXIS;
            (found.max_passing_length, found.min_failing_length) = (bracket.confirmed, bracket.failing);
            if probes.is_empty() {
                found.policy = session.policy.info().clone();
            }
        }
        for probe in &mut probes {
            // A limit search has a limited number of calls, and warm-up calls count towards it.
            probe.steps += probe.warm_up_steps;
            gather_warnings(&mut found, probe);
        }
        Ok(LimitReport { probes, ..found })
    }
}

/// Keeps the first warning of each code.
fn gather_warnings(found: &mut LimitReport, probe: &Trial) {
    for warning in &probe.warnings {
        if found.warnings.iter().all(|known| known.code != warning.code) {
            let message = format!("At {}: {}", found.words(probe.value.unwrap_or(0)), warning.message);
            found.warnings.push(Warning { message, ..warning.clone() });
        }
    }
    for code in &probe.accepted {
        if !found.accepted.contains(code) {
            found.accepted.push(*code);
        }
    }
}

impl Strategy for Bisection {
    fn next_trial(&mut self, tried: &[Trial]) -> Result<Option<Plan>> {
        let bracket = Bracket::of(&results(tried));
        let Some(value) = self.next_value(bracket) else { return Ok(None) };
        // The last of the allowed calls are kept for a run of full length.
        Ok(match self.probes_left(tried) {
            0 => None,
            1 if bracket.confirmed != bracket.passing && bracket.not_passing.is_some() => None,
            probes_left => Some(self.plan(value, probes_left > 1)),
        })
    }

    fn unconfirmed_answer(&self, tried: &[Trial]) -> Result<Option<Plan>> {
        let Bracket { passing, confirmed, .. } = Bracket::of(&results(tried));
        if passing == confirmed || self.probes_left(tried) == 0 {
            return Ok(None);
        }
        Ok(passing.map(|value| self.plan(value, false)))
    }

    fn measure(
        &mut self,
        plan: &Plan,
        folder: &Path,
        stop_at: StopAt,
        progress: &dyn Progress,
    ) -> Result<Option<String>> {
        match &mut self.probe {
            Probe::Length(session) => {
                let lock = FolderLock::take(folder, Some(Resumable::Run))?;
                sweep::measure(session, &plan.settings, &lock, stop_at, progress)?;
            }
            Probe::Clients(Span(short)) => {
                let least_s = if plan.is_short { 0.0 } else { plan.full_soak_s };
                let duration = Span(Duration::from_secs_f64(least_s).max(*short));
                if stop_at.time.is_some_and(|time| time < duration.0) {
                    return Ok(None);
                }
                // A soak cannot be resumed, so one that was cut off starts again.
                run::set_aside(folder)?;
                let clients = plan.trial.value.map(|most| Clients { fewest: None, most });
                let stagger = self.options.stagger;
                let options = SoakOptions { duration, clients, stagger, ..SoakOptions::defaults() };
                let outcome = clients::soak(&plan.settings, folder, &options, progress);
                if !progress.interrupted() && plan.read_finished(folder)?.is_none() {
                    outcome?;
                }
            }
        }
        Ok(None)
    }
}

fn at_length(settings: &Settings, tokens: u32) -> Settings {
    let mut probe = settings.clone();
    probe.workload.lengths = Lengths::single(tokens);
    probe.verdict.reference = None;
    probe
}
