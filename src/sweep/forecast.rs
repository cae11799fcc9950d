//! How long a run will take, from its first calls.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use vlaprof_engine::Progress;
use vlaprof_verdict::stats::binomial::fewest_to_certify;
use vlaprof_verdict::watch::{MOST_ADDED_S, MOST_DOUBLINGS, PACED_CALLS};
use vlaprof_verdict::{ControlLoop, Mode};

use super::{Session, StopAt};
use crate::analysis::pauses::LONGEST_PAUSE_MS;
use crate::measure::{Order, Planned, warm_up};
use crate::settings::{Settings, WorkloadSettings};
use crate::text::number::{counted, duration_words};
use crate::workload::Inputs;

const LONG_S: f64 = 600.0;

#[derive(Debug, Default, Serialize)]
pub struct Forecast {
    /// The number of calls, including the warm-up and those after a pause.
    pub steps: usize,
    /// The expected time, without loading the model.
    pub expected_s: f64,
    /// The time if the verdict stays inconclusive, and the samples are doubled.
    pub longest_s: f64,
    /// Flags that would shorten the run, if it takes over ten minutes.
    pub shortening_flags: Vec<&'static str>,
}

impl Forecast {
    pub fn with_shortening_flags(self, workload: &WorkloadSettings, is_until_settled: bool) -> Self {
        let flags = [
            ("--until-settled", !is_until_settled && !workload.paced),
            ("--lengths with fewer values", workload.sweep.is_none() && workload.variants().len() > 1),
            ("--repeats 1", workload.repeats > 1),
            ("fewer --samples, though a pass needs 59", true),
            ("--time-limit", true),
        ];
        let helping = flags.into_iter().filter(|(_, helps)| *helps && self.expected_s > LONG_S);
        Self { shortening_flags: helping.map(|(flag, _)| flag).collect(), ..self }
    }

    pub fn sentence(&self) -> String {
        let (calls, time) = (counted(self.steps, "call"), duration_words(self.expected_s));
        let mut plan = format!("At this speed, {calls} will take about {time}");
        if self.longest_s > self.expected_s {
            plan += &format!(", or up to {} if the verdict is close", duration_words(self.longest_s));
        }
        if self.shortening_flags.is_empty() {
            plan + "."
        } else {
            format!("{plan}. To shorten it: {}.", self.shortening_flags.join("; "))
        }
    }
}

/// What a process is to do beyond its first calls.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// The samples that the run has after those calls, with those of earlier processes.
    samples: usize,
    /// `None` with `--samples`.
    watch_s: Option<f64>,
    ends_the_run: bool,
    is_until_settled: bool,
}

impl Extent {
    pub fn of(settings: &Settings, stop_at: StopAt, samples: usize) -> Self {
        Self {
            samples,
            watch_s: settings.workload.samples.is_none().then_some(stop_at.watch_s),
            ends_the_run: stop_at.round.is_none_or(|[_, end]| end == settings.workload.first_samples()),
            is_until_settled: stop_at.until_settled,
        }
    }
}

/// The latest time of each variant.
#[derive(Default)]
struct StepTimes {
    by_variant_s: HashMap<usize, f64>,
    latest_s: f64,
}

impl StepTimes {
    fn note(&mut self, variant: usize, seconds: f64) {
        self.by_variant_s.insert(variant, seconds);
        self.latest_s = seconds;
    }

    /// For a process that has taken `elapsed_s` for the first `made` calls of its `plan`.
    fn forecast(
        &self,
        (plan, made): (&[Planned], usize),
        elapsed_s: f64,
        extent: Extent,
        settings: &Settings,
        control: Option<ControlLoop>,
        returned_actions: Option<u32>,
    ) -> Forecast {
        let workload = &settings.workload;
        let least_s =
            control.filter(|_| workload.paced).map_or(0.0, |control| control.call_interval_ms() / 1000.0);
        let call_s = |variant: usize| self.by_variant_s.get(&variant).unwrap_or(&self.latest_s).max(least_s);
        let mut steps = plan.len();
        let mut expected_s =
            elapsed_s + plan[made..].iter().map(|planned| call_s(planned.variant)).sum::<f64>();

        let sample_s = workload.repeats as f64 * (0..workload.variants().len()).map(call_s).sum::<f64>();
        let samples = extent.samples.max((extent.watch_s.unwrap_or(0.0) / sample_s).ceil() as usize);
        steps = steps.saturating_add((samples - extent.samples).saturating_mul(workload.calls_per_sample()));
        expected_s += (samples - extent.samples) as f64 * sample_s;

        let fewest = fewest_to_certify(settings.verdict.max_miss_rate) as usize;
        let may_pass = samples * if settings.verdict.fixed_inputs { workload.repeats } else { 1 } >= fewest;
        if let Some(control) = control.filter(|_| extent.ends_the_run && may_pass && !workload.paced) {
            // A policy that is too slow for its mode is tried with a queue.
            let is_too_slow = 1000.0 * call_s(0) > control.budget_ms();
            let queued = returned_actions
                .filter(|_| is_too_slow && control.mode == Mode::Step)
                .and_then(|chunk| control.in_async_mode(chunk));
            steps += PACED_CALLS;
            let interval_s = queued.unwrap_or(control).call_interval_ms() / 1000.0;
            expected_s +=
                PACED_CALLS as f64 * interval_s.clamp(call_s(0), call_s(0) + LONGEST_PAUSE_MS / 1000.0);
        }
        let mut longest_s = expected_s;
        if extent.ends_the_run && extent.watch_s.is_some() {
            longest_s += (f64::from((1 << MOST_DOUBLINGS) - 1) * samples as f64 * sample_s).min(MOST_ADDED_S);
        }
        Forecast { steps, expected_s, longest_s, shortening_flags: Vec::new() }
            .with_shortening_flags(workload, extent.is_until_settled)
    }
}

/// Announces the forecast after the second call, since the first may compile, and again after the warm-up if it
/// has changed. The default one has no plan, and says nothing.
#[derive(Default)]
pub struct Announcer {
    plan: Vec<Planned>,
    extent: Extent,
    made: usize,
    times: StepTimes,
    elapsed_s: f64,
    told_s: Option<f64>,
}

impl Announcer {
    pub fn new(plan: Vec<Planned>, extent: Extent) -> Self {
        Self { plan, extent, ..Self::default() }
    }

    /// What to say once the next call has taken `seconds`.
    pub fn after_call(
        &mut self,
        seconds: f64,
        settings: &Settings,
        control: Option<ControlLoop>,
        returned_actions: Option<u32>,
    ) -> Option<String> {
        const WORTH_TELLING: f64 = 1.25;
        let planned = *self.plan.get(self.made)?;
        self.made += 1;
        self.elapsed_s += seconds;
        self.times.note(planned.variant, seconds);
        let ends_warm_up = self.plan.get(self.made).is_some_and(|next| next.phase != planned.phase);
        if self.made != 2 && !(self.made > 2 && ends_warm_up) {
            return None;
        }
        let forecast = self.times.forecast(
            (&self.plan, self.made),
            self.elapsed_s,
            self.extent,
            settings,
            control,
            returned_actions,
        );
        let expected_s = forecast.expected_s;
        if self.told_s.is_some_and(|told_s| told_s.max(expected_s) < WORTH_TELLING * told_s.min(expected_s)) {
            return None;
        }
        self.told_s = Some(expected_s);
        let sooner = if self.extent.is_until_settled { " It stops sooner at a clear fail." } else { "" };
        Some(forecast.sentence() + sooner)
    }
}

/// Makes one warm-up call, and one call each of the first and last variant. The other variants are interpolated.
pub fn dry_run(settings: &Settings, progress: &dyn Progress) -> Result<Forecast> {
    settings.validate()?;
    let mut session =
        Session::open(Inputs::load(&settings.workload, settings.verdict.seed)?, settings, progress)?;
    let mut settings = session.without_cut_lengths(settings)?;
    for note in &session.notes {
        progress.notice(note);
    }
    let (workload, _) = session.plan(&settings)?;
    let (last, samples) = (workload.variants.len() - 1, workload.samples.len());
    let mut plan = warm_up(&workload, settings.workload.warmup);
    plan.extend(Order::new(&settings.workload, settings.verdict.seed).missing_calls(samples));
    let (mut seconds, mut returned_actions) = ([0.0; 3], None);
    for (step, variant) in [0, 0, last].into_iter().enumerate() {
        let began = Instant::now();
        let (_, output) = session.try_step(&workload, step % samples, variant)?;
        seconds[step] = began.elapsed().as_secs_f64();
        settings.verdict = session.with_played_chunk(&settings.verdict, &output)?;
        returned_actions = Some(output.actions.len() as u32);
    }
    let ([cold_s, first_s, last_s], mut times) = (seconds, StepTimes::default());
    for variant in 0..=last {
        times.note(variant, first_s + (last_s - first_s) * variant as f64 / last.max(1) as f64);
    }
    let extent = Extent::of(&settings, StopAt::default(), samples);
    Ok(times.forecast(
        (&plan, 1),
        cold_s,
        extent,
        &settings,
        Some(settings.verdict.control_loop()?),
        returned_actions,
    ))
}
