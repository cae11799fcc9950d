//! Decides which calls a sweep makes next: its first samples, more until it has been watched for a minute, more while
//! a pass is in reach, and last a few after the pause that the robot would leave.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use vlaprof_engine::ProgressUnit;
use vlaprof_verdict::Verdict;
use vlaprof_verdict::settling::is_time_to_look;
use vlaprof_verdict::watch::{MoreSamples, PACED_CALLS, SoFar, WATCH_S, Watch};

use super::baton;
use super::forecast::{Announcer, Extent};
use super::stepper::Stepper;
use crate::analysis::{self, Analysis, Depth, pauses};
use crate::measure::{Order, Pacer, Planned, approach};
use crate::run::{self, Manifest, Round, RunStatus, Together};
use crate::settings::{MAX_ROWS, Settings, VerdictSettings};
use crate::steps::{Phase, Timings};

/// A very fast policy measures its samples again beyond these, because each takes time to make and space to store.
const MOST_DISTINCT_SAMPLES: usize = 8192;

/// A policy that is still warming up looks like a clear fail, so a search's trial does not stop at one any sooner.
const LEAST_TRIAL_S: f64 = 10.0;

/// When a run stops.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StopAt {
    /// Counted from the start of the warm-up. A call that has started is finished.
    pub time: Option<Duration>,
    /// For a scenario's turn, its first sample and the one that it stops before.
    pub round: Option<[usize; 2]>,
    /// How long the run must have been watched by then, unless `--samples` is given.
    pub watch_s: f64,
    pub until_settled: bool,
    /// Only its own verdict is used, and none of its advice.
    pub is_trial: bool,
    /// It waits for its parent before each turn of measured calls. The waits count neither as time used nor as time watched.
    pub together: Option<Together>,
    /// An undecided gate asks for more samples than the settings do.
    pub least_samples: usize,
}

impl Default for StopAt {
    fn default() -> Self {
        Self {
            time: None,
            round: None,
            watch_s: WATCH_S,
            until_settled: false,
            is_trial: false,
            together: None,
            least_samples: 0,
        }
    }
}

impl StopAt {
    /// Such a run is resumed by the command of its study or search.
    pub fn is_part_of_a_job(&self) -> bool {
        self.round.is_some() || self.together.is_some() || self.is_trial
    }
}

/// Whether the run goes on, or the status that it ends with.
type Flow = ControlFlow<RunStatus>;

pub struct Driver<'a, 'policy> {
    stepper: &'a mut Stepper<'policy>,
    order: Order,
    settings: &'a Settings,
    stop_at: StopAt,
    folder: &'a Path,
    began: Instant,
    pace: Option<Pacer>,
    announcer: Announcer,
    /// When the latest call ended.
    idle_since: Instant,
    /// The time that this process's measured calls cover.
    covered_s: f64,
    /// The time limit is so near that the paced calls were made already, or found needless.
    has_used_its_reserve: bool,
    /// This process's share of the run, until its first measured call stores it.
    round: Option<Round>,
    /// With those of earlier processes.
    measured_calls: usize,
}

impl<'a, 'policy> Driver<'a, 'policy> {
    pub fn new(
        stepper: &'a mut Stepper<'policy>,
        order: Order,
        settings: &'a Settings,
        stop_at: StopAt,
        folder: &'a Path,
    ) -> Result<Self> {
        let control = settings.workload.paced.then(|| settings.verdict.control_loop()).transpose()?;
        Ok(Self {
            stepper,
            measured_calls: order.measured_calls(),
            round: None,
            order,
            settings,
            stop_at,
            folder,
            began: Instant::now(),
            pace: control.as_ref().map(Pacer::new),
            announcer: Announcer::default(),
            idle_since: Instant::now(),
            covered_s: 0.0,
            has_used_its_reserve: false,
        })
    }

    /// `round` has the figures of this process's load. It is stored if this process measures any call.
    pub fn drive(mut self, mut round: Round) -> Result<RunStatus> {
        let first_samples = self.settings.workload.first_samples();
        let [first, end] = self.stop_at.round.unwrap_or([0, first_samples]);
        let first_calls = self.order.missing_calls(end);
        round.first_sample = first_calls.first().map_or(first, |planned| planned.sample);
        round.started_unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        self.round = Some(round);
        match self.measure(&first_calls, end == first_samples)? {
            Flow::Break(status) => Ok(status),
            Flow::Continue(()) => self.stepper.complete(),
        }
    }

    fn measure(&mut self, first_calls: &[Planned], is_last_round: bool) -> Result<Flow> {
        let mut flow = self.measure_first(first_calls)?;
        while flow.is_continue()
            && let Some((more, samples)) = self.more_samples(is_last_round)?
        {
            flow = self.measure_more(more, samples)?;
        }
        match flow {
            Flow::Continue(()) if !is_last_round => Ok(Flow::Break(RunStatus::TimeLimit)),
            Flow::Continue(()) => {
                self.watch().planned_samples = self.order.measured_samples();
                self.make_paced_calls()
            }
            // Its shorter variants may pass.
            Flow::Break(RunStatus::Settled) => {
                Ok(self.make_paced_calls()?.break_value().map_or(flow, Flow::Break))
            }
            stopped => Ok(stopped),
        }
    }

    fn watch(&mut self) -> &mut Watch {
        self.stepper.manifest.watch.get_or_insert_default()
    }

    fn measure_first(&mut self, calls: &[Planned]) -> Result<Flow> {
        if calls.is_empty() {
            return Ok(Flow::Continue(()));
        }
        let extent = Extent::of(self.settings, self.stop_at, self.order.measured_samples());
        self.announcer = Announcer::new([&self.stepper.warm_up[..], calls].concat(), extent);
        let task =
            if self.settings.workload.samples.is_some() { "Running" } else { "Running the first samples" };
        let mut flow = self.warm_up(task, calls.len())?;
        let mut samples = calls.chunk_by(|a, b| a.sample == b.sample);
        let mut measured = self.order.measured_samples() - samples.clone().count();
        while flow.is_continue()
            && let Some(calls) = samples.next()
        {
            measured += 1;
            flow = self.measure_sample(calls, measured)?;
        }
        Ok(flow)
    }

    /// Prepares for `calls` more. A process warms its policy up before the first of them.
    fn warm_up(&mut self, task: &str, calls: usize) -> Result<Flow> {
        let progress = self.stepper.progress;
        if self.stepper.has_called {
            progress.extend(task, calls as u64);
            return Ok(Flow::Continue(()));
        }
        let warm_up = self.stepper.warm_up.clone();
        progress.begin(task, (warm_up.len() + calls) as u64, ProgressUnit::Steps);
        let flow = self.make_calls(&warm_up)?;
        if flow.is_continue() {
            progress.part("Measuring");
        }
        Ok(flow)
    }

    /// With the samples to choose from; `None` means new ones.
    fn more_samples(&mut self, is_last_round: bool) -> Result<Option<(MoreSamples, Option<Range<usize>>)>> {
        let workload = &self.settings.workload;
        if let Some(samples @ 1..) = self.stop_at.least_samples.checked_sub(self.order.measured_samples()) {
            return Ok(Some((MoreSamples { samples, most_s: f64::INFINITY }, None)));
        }
        // Each pass may double the calls, and a run must stay readable.
        let is_too_long = 3 * self.order.measured_samples() * workload.calls_per_sample() > MAX_ROWS;
        if workload.samples.is_some() || is_too_long {
            return Ok(None);
        }
        let timings = self.stored_timings()?;
        let so_far =
            SoFar { samples: self.order.measured_samples(), watched_s: analysis::watched_s(&timings) };
        if let Some(more) = so_far.to_reach(self.stop_at.watch_s) {
            // A scenario repeats the samples of its round, so that each stays paired with the other scenarios'.
            return Ok(Some((more, self.stop_at.round.map(|[first, end]| first..end))));
        }
        if !is_last_round {
            return Ok(None);
        }
        let summary = self.analyse(&timings, Depth::Verdicts)?.summary;
        let doublings = self.watch().doublings;
        let more = so_far.to_double(self.watch(), summary.is_promising());
        if self.watch().doublings > doublings {
            self.stepper
                .progress
                .notice("The verdict is inconclusive, but few calls missed, so the samples are doubled.");
            run::write_manifest(self.folder, &self.stepper.manifest)?;
        }
        Ok(more.map(|more| (more, None)))
    }

    fn measure_more(&mut self, more: MoreSamples, samples: Option<Range<usize>>) -> Result<Flow> {
        let workload = &self.settings.workload;
        let mut flow =
            self.warm_up("Adding samples", more.samples.saturating_mul(workload.calls_per_sample()))?;
        if flow.is_continue() && samples.is_none() {
            let count = self.order.distinct_samples().saturating_add(more.samples).min(MOST_DISTINCT_SAMPLES);
            let new_lengths = self.stepper.add_samples(count, workload.warmup)?;
            let idle_since = self.idle_since;
            flow = self.make_calls(&new_lengths)?;
            self.idle_since = idle_since;
        }
        if let Some(pace) = &mut self.pace {
            pace.postpone(self.idle_since.elapsed());
        }
        let samples = samples.unwrap_or(0..self.stepper.workload().samples.len());
        let (end_s, end) =
            (self.covered_s + more.most_s, self.order.measured_samples().saturating_add(more.samples));
        let mut measured = self.order.measured_samples();
        while flow.is_continue() && measured < end && self.covered_s < end_s {
            measured += 1;
            let calls = self.order.one_more_of(samples.clone());
            flow = self.measure_sample(&calls, measured)?;
        }
        Ok(flow)
    }

    /// `measured` counts the samples, with this one.
    fn measure_sample(&mut self, calls: &[Planned], measured: usize) -> Result<Flow> {
        let before = self.began.elapsed();
        let flow = self.make_calls(calls)?;
        if flow.is_break() {
            return Ok(flow);
        }
        if self.stop_at.until_settled
            && self.stepper.returned_actions.is_some()
            && (!self.stop_at.is_trial || self.covered_s >= LEAST_TRIAL_S)
            && is_time_to_look(measured)
            && self.analyse(&self.stored_timings()?, Depth::Verdicts)?.is_settled
        {
            return Ok(Flow::Break(RunStatus::Settled));
        }
        if !self.has_used_its_reserve
            && self.is_near_the_time_limit(self.began.elapsed().saturating_sub(before))
        {
            self.has_used_its_reserve = true;
            return self.make_paced_calls();
        }
        Ok(flow)
    }

    /// Whether one more sample would leave too little time for the paced calls. They get at most half of the time.
    fn is_near_the_time_limit(&self, sample_time: Duration) -> bool {
        let Some(limit) = self.stop_at.time else { return false };
        let paced_s = self
            .stepper
            .control
            .map_or(0.0, |control| (PACED_CALLS + 3) as f64 * control.call_interval_ms() / 1000.0);
        self.began.elapsed() + 2 * sample_time + Duration::from_secs_f64(paced_s).min(limit / 2) >= limit
    }

    /// Makes them only if a pass, or advice that promises one, would rest on them.
    fn make_paced_calls(&mut self) -> Result<Flow> {
        let has_only_failed = self.stepper.has_called && self.stepper.returned_actions.is_none();
        if self.settings.workload.paced || has_only_failed {
            return Ok(Flow::Continue(()));
        }
        let timings = self.stored_timings()?;
        let made = (0..timings.steps.len()).filter(|&row| timings.steps.phase(row) == Phase::Paced).count();
        if made >= PACED_CALLS {
            return Ok(Flow::Continue(()));
        }
        let summary = self.analyse(&timings, Depth::Full)?.summary;
        let is_needed = !self.stop_at.is_trial || summary.verdict == Verdict::Pass;
        let Some(pause) = pauses::to_measure(&summary).filter(|_| is_needed) else {
            return Ok(Flow::Continue(()));
        };
        self.watch().paced_interval_ms = Some(pause.interval_ms);
        let workload = self.stepper.workload();
        let samples = workload.samples.len();
        let variant = workload.variants.iter().position(|own| own.plan.id == pause.variant_id).unwrap_or(0);
        let mut flow = self.warm_up("Calling after a pause", PACED_CALLS - made)?;
        for call in made..PACED_CALLS {
            let due = Instant::now() + Duration::from_secs_f64(pause.pause_ms / 1000.0);
            if flow.is_continue() {
                let planned =
                    Planned { phase: Phase::Paced, sample: call % samples, variant, repeat: call / samples };
                flow = self.make_call(planned, Some(due))?;
            }
        }
        Ok(flow)
    }

    fn make_calls(&mut self, calls: &[Planned]) -> Result<Flow> {
        for &planned in calls {
            let flow = self.make_call(planned, None)?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(Flow::Continue(()))
    }

    /// Without `due`, the call follows the run's schedule if there is one.
    fn make_call(&mut self, planned: Planned, due: Option<Instant>) -> Result<Flow> {
        if self.stop_at.time.is_some_and(|time| due.unwrap_or_else(Instant::now) - self.began >= time) {
            return Ok(Flow::Break(RunStatus::TimeLimit));
        }
        let is_measured = planned.phase == Phase::Measure;
        if is_measured && !self.begin_measured_call(planned)? {
            return Ok(Flow::Break(RunStatus::Interrupted));
        }
        let introduction = self.stepper.introduce(planned);
        let (began, progress) = (Instant::now(), self.stepper.progress);
        let due = match &mut self.pace {
            Some(pace) if is_measured => {
                pace.postpone(introduction);
                Some(pace.approach_next(progress))
            }
            _ => due.map(|due| approach(due + introduction, progress)),
        };
        if !self.stepper.step(planned, due)? {
            return Ok(Flow::Break(RunStatus::Interrupted));
        }
        self.idle_since = Instant::now();
        let seconds = began.elapsed().as_secs_f64();
        if is_measured {
            self.covered_s += seconds.max(self.stepper.latency_ms.unwrap_or(0.0) / 1000.0);
        }
        let (control, returned_actions) = (self.stepper.control, self.stepper.returned_actions);
        if let Some(sentence) = self.announcer.after_call(seconds, self.settings, control, returned_actions)
            && self.stop_at.together.is_none()
            && self.stop_at.round.is_none()
        {
            progress.notice(&sentence);
        }
        Ok(Flow::Continue(()))
    }

    /// Returns whether the call may be made.
    fn begin_measured_call(&mut self, planned: Planned) -> Result<bool> {
        let per_sample = self.settings.workload.calls_per_sample();
        let begins_a_turn = self.round.is_some() || Together::begins_a_turn(self.measured_calls, per_sample);
        if self.stop_at.together.is_some() && begins_a_turn {
            let asked_at = Instant::now();
            let place = [self.measured_calls / per_sample, self.measured_calls % per_sample];
            if !self.stepper.while_idle(|policy| baton::wait(place, policy)) {
                return Ok(false);
            }
            self.began += asked_at.elapsed();
        }
        self.measured_calls += 1;
        if let Some(round) = self.round.take() {
            let first_sample = if round.together.is_some() { planned.sample } else { round.first_sample };
            self.stepper.manifest.rounds.push(Round { first_sample, ..round });
            run::write_manifest(self.folder, &self.stepper.manifest)?;
        }
        Ok(true)
    }

    /// The calls on disk, so that `check` later gives the same verdict, as if the run ended here.
    fn stored_timings(&self) -> Result<Timings> {
        let mut timings = run::load_timings(self.folder)?;
        timings.manifest = Some(Manifest { status: RunStatus::Complete, ..self.stepper.manifest.clone() });
        Ok(timings)
    }

    fn analyse(&self, timings: &Timings, depth: Depth) -> Result<Analysis> {
        // No confidence interval is needed here.
        analysis::analyse(timings, &VerdictSettings { bootstrap: 1, ..self.settings.verdict.clone() }, depth)
    }
}
