//! From calls to their figures, evidence, findings and verdicts. Each stage is a pure function of those before it.

pub mod ages;
mod causes;
pub mod chunked;
pub mod cliffs;
mod commands;
mod detail;
pub mod difference;
pub mod evidence;
mod figures;
mod groups;
pub mod interruptions;
pub mod jumps;
pub mod link;
mod metric_figures;
mod metrics;
mod outlook;
pub mod pauses;
pub mod queue;
pub mod remedy;
pub mod roofline;
mod schedule;
pub mod server;
pub mod slopes;
mod stalls;
mod summary;
mod summary_only;
mod tail;
mod ticks;
mod warnings;
pub mod windows;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use vlaprof_verdict::{ControlLoop, Doubt, Verdict};

pub use self::detail::{Analysis, PerSample, SampleColumn, VariantDetail};
use self::evidence::{AtRate, Observed};
pub use self::link::analyse_over_link;
pub use self::metric_figures::{Figures, HEADLINE_METRICS, MetricFigures, Statistics};
use self::metrics::SampleTable;
use self::outlook::Judged;
pub use self::roofline::add_layer_shares;
use self::schedule::Timeline;
pub use self::summary::{BootstrapSettings, IntervalMethod, PlotScale, Summary, VariantSummary};
pub use self::summary_only::recheck;
use self::ticks::Pace;
use crate::findings::{self, Finding, Found};
use crate::lerobot::table;
use crate::policy::note_on_compiled_stages;
use crate::run::{CPU_WAIT, FORMAT_VERSION, GARBAGE_COLLECTION, Manifest, RunStatus};
use crate::settings::{LENGTH_AXIS, Quantiles, VariantPlan, VerdictSettings};
use crate::steps::{Field, Role, StepKind, Steps, Timings};
use crate::text::escape::excerpt;
use crate::text::number::short;

fn aggregation(quantiles: Quantiles) -> &'static str {
    match quantiles {
        Quantiles::AllCalls => {
            "all-calls: _p95 and _p99 are quantiles of all calls; _mean is the mean of the samples' means, and \
             _median is the median of the samples' medians"
        }
        Quantiles::PerSample => {
            "per-sample: mean, median, p95 and p99 over each sample's repeats; then the mean over samples for \
             _mean, and the median over samples for _median, _p95 and _p99"
        }
    }
}

/// How much of a summary is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The verdicts with their causes, for a soak. It gets no advice on other rates.
    Causes,
    Full,
    /// The verdicts, the warnings and each sample's medians, which are all that a comparison uses.
    Verdicts,
}

/// A pure function of the timings and the settings.
pub fn analyse(timings: &Timings, settings: &VerdictSettings, depth: Depth) -> Result<Analysis> {
    analyse_with(timings, settings, depth, |_, _| ()).map(|(analysis, ())| analysis)
}

/// The same, with whatever `extras` makes of the evidence that the verdicts rest on.
pub fn analyse_with<Extras>(
    timings: &Timings,
    settings: &VerdictSettings,
    depth: Depth,
    extras: impl FnOnce(&Observed, AtRate) -> Extras,
) -> Result<(Analysis, Extras)> {
    let returned_actions = fewest_actions(&timings.steps);
    let judged = table::with_best_refill(timings, settings.for_policy(timings.lerobot(), returned_actions)?)?;
    let (mut analysis, extras) = analyse_as_set(timings, &judged, depth, extras)?;
    if let Some(manifest) = &timings.manifest {
        analysis.summary.created_utc = Some(manifest.created_utc.clone());
        analysis.summary.command = commands::repetition(manifest, settings);
    }
    if depth == Depth::Full {
        analysis.summary.under_lerobot = table::rows(timings, settings, returned_actions);
        analysis.summary.tune_command = timings
            .manifest
            .as_ref()
            .and_then(|manifest| commands::tuning(&analysis.summary, manifest, settings));
    }
    Ok((analysis, extras))
}

/// For settings that already have their inference type and their chunk.
pub fn verdicts_as_set(timings: &Timings, settings: &VerdictSettings) -> Result<Summary> {
    Ok(analyse_as_set(timings, settings, Depth::Verdicts, |_, _| ())?.0.summary)
}

fn analyse_as_set<Extras>(
    timings: &Timings,
    settings: &VerdictSettings,
    depth: Depth,
    extras: impl FnOnce(&Observed, AtRate) -> Extras,
) -> Result<(Analysis, Extras)> {
    let control = settings.control_loop()?;
    let steps = &timings.steps;
    let all_rows = steps.time_order();
    let rows = steps.measured(all_rows.iter().copied());
    let (variants, groups) = groups::by_variant_and_sample(steps, &rows)?;

    let summary = unmeasured_summary(timings, &all_rows, settings, &control);
    let tables = SampleTable::all(steps, &groups, &variants, depth, settings.quantiles)?;
    let (summary, details) = figures::describe(summary, timings, &tables, settings, depth)?;

    let timeline = Timeline::new(steps, timings.cadence, &rows);
    let observed = Observed {
        timeline,
        pace: Pace::of(timeline, timings.clock_resolution_ms),
        variants: &variants,
        groups: &groups,
        stale_rows: ages::stale_rows(steps, &rows, settings.frame_age_limit_ms()),
        needs_action_ages: settings.max_action_age_ms.is_some(),
        never_made: calls_never_made(timings, rows.len()),
        back_to_back: pauses::evidence(timeline, &variants, &summary.variants).map(Arc::new),
    };
    let at_rate = observed.at(&control);
    let clock_ms = timeline.clock_ms(timeline.is_scheduled() || at_rate.as_loop.is_some());
    let windows = windows::find(timeline, &at_rate, &clock_ms, control.call_interval_ms());
    let summary = with_pace(summary, timings, &observed, &at_rate, &clock_ms);
    let summary = ages::with_ages(summary, timeline, settings.frame_age_limit_ms());

    let (stall, jumps) = match depth {
        Depth::Full => (stalls::find(&observed, &at_rate), jumps::find(timings, settings)),
        Depth::Causes | Depth::Verdicts => Default::default(),
    };
    let mut found = warnings::find(&warnings::Run {
        timings,
        observed: &observed,
        all_rows: &all_rows,
        at_rate: &at_rate,
        summary: &summary,
        settings,
        has_a_regular_stall: stall.is_some(),
    });
    found.extend(jumps.finding.map(Found::from));
    let doubts: Vec<Vec<Finding>> =
        (0..variants.len()).map(|variant| findings::doubts_of(&found, variant)).collect();
    let standing: Vec<Vec<Doubt>> =
        doubts.iter().map(|own| findings::standing(own, &settings.accept)).collect();

    let judgements = observed.judge(&at_rate, &standing, settings);
    let variant_rows = summary.variants.into_iter().zip(judgements).map(tail::with_judgement).collect();
    let mut summary = concluded(Summary {
        variants: variant_rows,
        accepted: findings::overruled(doubts.iter().flatten(), &settings.accept),
        warnings: findings::warnings(&found),
        action_jumps: jumps.figures,
        ..summary
    });
    summary.notes = notes(&summary, timings, timeline, &found).into_iter().chain(jumps.note).collect();
    summary.link = server::link(&summary);
    if depth == Depth::Full {
        summary.returned_actions = fewest_actions(steps);
        let judged =
            Judged { summary: &summary, observed: &observed, at_rate: &at_rate, doubts: &standing, settings };
        let has_cold_episodes =
            found.iter().any(|found| matches!(found.finding, Finding::ColdEpisodes { .. }));
        let (max_hz, remedy) =
            judged.highest_rate_and_remedy(timings.recording().is_some(), stall, has_cold_episodes);
        summary = Summary {
            max_hz,
            remedy,
            under_async: chunked::under_async(&summary, &observed, &standing, settings),
            ..summary
        };
        summary.causes = causes::find(&summary, timings, &found);
    } else if depth == Depth::Causes {
        let mut remedy = remedy::find(&summary, false, None);
        remedy.iter_mut().for_each(|remedy| remedy::name_stage_behind_misses(remedy, &observed, &at_rate));
        summary.causes = causes::find(&Summary { remedy, ..summary.clone() }, timings, &found);
    }
    let is_ruled_out = standing.iter().flatten().any(|doubt| doubt.at_best == Verdict::Fail);
    // A comparison asks only whether the times can be trusted.
    let on_the_times =
        |doubts: Vec<Finding>| doubts.into_iter().filter(|own| !own.code().is_about_lerobot()).collect();
    let analysis = Analysis {
        is_settled: is_ruled_out || at_rate.has_clear_fail(&summary.variants, settings),
        details: details
            .into_iter()
            .zip(doubts)
            .map(|(detail, doubts)| VariantDetail { doubts: on_the_times(doubts), ..detail })
            .collect(),
        summary,
        sample_ids: steps.sample_ids.clone(),
        windows,
        jump_trace: jumps.trace,
        rows: Vec::new(),
    };
    let extras = extras(&observed, at_rate);
    Ok((Analysis { rows, ..analysis }, extras))
}

/// The time that the measured calls of a run cover.
pub fn watched_s(timings: &Timings) -> f64 {
    let rows = timings.steps.measured(timings.steps.time_order());
    Timeline::new(&timings.steps, timings.cadence, &rows).watched_ms() / 1000.0
}

fn fewest_actions(steps: &Steps) -> Option<u32> {
    let counts = steps.values(Field::ActionRows.name()).iter().filter(|count| !count.is_nan());
    counts.map(|&count| count as u32).min()
}

/// A soak that falls behind ends before it gets to its last calls.
fn calls_never_made(timings: &Timings, measured_steps: usize) -> usize {
    let soak = timings.manifest.as_ref().and_then(|manifest| manifest.soak);
    soak.map_or(0, |soak| (soak.calls_due as usize).saturating_sub(measured_steps))
}

fn with_pace(
    summary: Summary,
    timings: &Timings,
    observed: &Observed,
    at_rate: &AtRate,
    clock_ms: &[f64],
) -> Summary {
    let (timeline, pace, recording) = (observed.timeline, observed.pace.as_ref(), timings.recording());
    let hang_ms = recording.filter(|own| own.ends_in_a_tick).map_or(0.0, |own| own.silent_at_end_ms);
    let with_cpu_wait = recording.filter(|own| own.has_cpu_wait);
    let period_ms = summary.control_loop.period_ms();
    let watched_ms = if timings.has_streams {
        let timelines =
            observed.variants.iter().map(|own| Timeline { rows: &own.rows_in_time_order, ..timeline });
        timelines.filter_map(|own| own.clock_ms(at_rate.as_loop.is_some()).pop()).reduce(f64::min)
    } else {
        clock_ms.last().copied()
    };
    Summary {
        budget_ms: at_rate.budget_ms,
        watched_s: watched_ms.map(|ms| ms / 1000.0),
        slowdown_after_idle_ms: observed.back_to_back.as_ref().and_then(|own| own.slowdown_after_idle_ms()),
        paced: timeline.is_scheduled() || at_rate.as_loop.is_some(),
        loop_hz: at_rate.as_loop.as_ref().and(pace).map(|pace| pace.loop_hz(hang_ms)),
        calls_only: timeline.has_unstated_pace() && pace.is_none(),
        max_hz_is_of_calls_only: timeline.cadence.step == StepKind::Call
            && !timeline.is_scheduled()
            && pace.is_some_and(|pace| !pace.is_back_to_back),
        garbage_collection: recording
            .and_then(|_| interruptions::find(&GARBAGE_COLLECTION, observed, at_rate, period_ms)),
        cpu_wait: with_cpu_wait.and_then(|_| interruptions::find(&CPU_WAIT, observed, at_rate, period_ms)),
        busy_processes: with_cpu_wait.map(|own| own.busy_processes.clone()).unwrap_or_default(),
        ..summary
    }
}

fn notes(summary: &Summary, timings: &Timings, timeline: Timeline, found: &[Found]) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(Manifest { policy, notes: of_the_run, status, .. }) = &timings.manifest {
        notes = [&policy.notes[..], of_the_run].concat();
        // If the measurements confirm a model's note on its prompt limit, only the warning reports it.
        if found
            .iter()
            .any(|found| matches!(found.finding, Finding::Padding { .. } | Finding::Truncation { .. }))
        {
            notes.retain(|note| Some(note) != policy.prompt_limit_note.as_ref());
        }
        if *status == RunStatus::Settled {
            notes.push("The run stopped as soon as its verdict was settled, so its figures are based on few samples.".into());
        }
    }
    if let Some(stages) = timings.recording().map(|recording| &recording.compiled_stages) {
        notes.extend(note_on_compiled_stages(stages));
    }
    notes.extend_from_slice(&timings.notes);
    let interval_ms = summary.control_loop.call_interval_ms();
    if let Some(driven_ms) = timeline.driven_interval_ms
        && timeline.stretch_for(interval_ms).is_some()
    {
        notes.push(format!(
            "The calls were due {} ms apart. The time that they waited for earlier calls is recalculated for calls {} \
             ms apart.",
            short(driven_ms),
            short(interval_ms)
        ));
    }
    notes.extend(
        timings.manifest.as_ref().and_then(|manifest| pauses::note_on_a_longer_pause(summary, manifest)),
    );
    notes
}

/// An empty summary that states what the timings are judged against.
fn judged_summary(settings: &VerdictSettings, control: &ControlLoop) -> Summary {
    Summary {
        format_version: FORMAT_VERSION,
        budget_ms: control.budget_ms(),
        target_control_hz: settings.control.target_hz,
        max_miss_rate: settings.max_miss_rate,
        max_latency_ms: settings.max_latency_ms,
        max_consecutive_misses: settings.max_consecutive_misses,
        max_action_age_ms: settings.max_action_age_ms,
        fixed_inputs: settings.fixed_inputs,
        control_loop: *control,
        ..Summary::default()
    }
}

/// A summary that states what was measured, and as yet has no figures.
fn unmeasured_summary(
    timings: &Timings,
    all_rows: &[usize],
    settings: &VerdictSettings,
    control: &ControlLoop,
) -> Summary {
    let (steps, manifest) = (&timings.steps, timings.manifest.as_ref());
    Summary {
        axis: manifest.map_or(LENGTH_AXIS.into(), |manifest| manifest.settings.workload.axis_name()),
        aggregation: aggregation(settings.quantiles).into(),
        bootstrap: BootstrapSettings {
            unit: "sample_id".into(),
            iterations: settings.bootstrap,
            seed: settings.seed,
        },
        cold_start_ms: all_rows.first().and_then(|&row| steps.latency_ms(row)),
        columns: steps.columns().iter().filter(|column| column.role != Role::Label).cloned().collect(),
        modelled_link: timings.modelled_link,
        status: manifest.map(|manifest| manifest.status),
        layers: manifest.and_then(|manifest| manifest.layers.clone()),
        load_time_ms: manifest.and_then(|manifest| manifest.load_time_ms),
        peak_host_memory_mb: steps
            .measured(all_rows.iter().copied())
            .into_iter()
            .filter_map(|row| steps.get(Field::PeakHostMemoryMb, row))
            .reduce(f64::max),
        resident_memory: manifest.map(|manifest| manifest.resident_memory),
        device_limits: manifest.and_then(|manifest| manifest.device_limits.clone()),
        policy: manifest.map(|manifest| manifest.policy.clone()),
        environment: manifest.map(|manifest| manifest.environment.clone()),
        ..judged_summary(settings, control)
    }
}

/// With the overall verdict and the passing length, which follow from the variants' verdicts.
fn concluded(summary: Summary) -> Summary {
    let first_other = summary.variants.iter().find(|row| row.verdict != Verdict::Pass);
    let passing = summary.variants.iter().take_while(|row| row.verdict == Verdict::Pass);
    // Two variants may share a length, and both have to pass there.
    let last =
        passing.filter(|row| first_other.is_none_or(|other| other.axis_value != row.axis_value)).last();
    let last_length = last.and_then(|row| row.target_instruction_tokens.or(row.axis_value));
    Summary {
        verdict: vlaprof_verdict::worst(summary.variants.iter().map(|row| row.verdict)),
        max_passing_value: last.and_then(|row| row.axis_value),
        max_passing_length: if summary.axis == LENGTH_AXIS { last_length } else { None },
        ..summary
    }
}

/// `--reference` names a variant by its id or its place on the axis.
fn find_reference<'a>(
    variants: impl Iterator<Item = (&'a str, Option<f64>)>,
    settings: &VerdictSettings,
) -> Result<usize> {
    let Some(wanted) = &settings.reference else { return Ok(0) };
    let variants: Vec<_> = variants.collect();
    let by_name = variants.iter().position(|(id, _)| id.eq_ignore_ascii_case(wanted));
    let by_value = || variants.iter().position(|(_, value)| value.is_some() && *value == wanted.parse().ok());
    by_name.or_else(by_value).ok_or_else(|| {
        let names: Vec<&str> = variants.iter().map(|(id, _)| *id).collect();
        anyhow!(
            "--reference {wanted:?} is not a measured variant; choose from {}",
            excerpt(&names.join(", "), 300)
        )
    })
}

/// Checks `--reference` against the variants that a run is about to measure.
pub fn check_reference(plans: &[VariantPlan], settings: &VerdictSettings) -> Result<()> {
    find_reference(plans.iter().map(|plan| (plan.id.as_str(), Some(plan.axis_value.into()))), settings)
        .map(drop)
}
