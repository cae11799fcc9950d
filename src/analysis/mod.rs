//! From raw rows to per-sample rows to the summary, its verdicts and its warnings.

pub mod chunked;
pub mod cliffs;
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
use rayon::prelude::*;

pub use self::detail::{Analysis, PerSample, SampleColumn, VariantDetail};
use self::evidence::{AtRate, Observed};
use self::groups::Variant;
pub use self::link::analyse_over_link;
pub use self::metric_figures::{Figures, HEADLINE_METRICS, MetricFigures, Statistics};
use self::metrics::SampleTable;
pub use self::roofline::add_layer_shares;
use self::schedule::Timeline;
pub use self::summary::{BootstrapSettings, IntervalMethod, PlotScale, Summary, VariantSummary};
pub use self::summary_only::recheck;
use self::ticks::Pace;
use crate::findings::Doubt;
use crate::judge::{self, ControlLoop, Verdict};
use crate::run::{FORMAT_VERSION, Manifest, RunStatus};
use crate::settings::{LENGTH_AXIS, Quantiles, VariantPlan, VerdictSettings};
use crate::steps::{Field, Role, Steps, Timings};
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
    Full,
    /// The verdicts, the warnings and each sample's medians, which are all that a soak or a comparison uses.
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
    let settings = &with_played_chunk(timings, settings)?;
    let control = settings.control_loop()?;
    let steps = &timings.steps;
    let all_rows = steps.time_order();
    let rows = steps.measured(all_rows.iter().copied());
    let (variants, groups) = groups::by_variant_and_sample(steps, &rows)?;
    let reference = find_reference(variants.iter().map(|v| (v.id.as_str(), v.axis_value)), settings)?;
    let tables = SampleTable::all(steps, &groups, &variants, depth, settings.quantiles)?;

    let mut summary = judged_summary(settings, &control);
    let workload = timings.manifest.as_ref().map(Manifest::workload).transpose()?;
    summary.axis = workload.map_or(LENGTH_AXIS.into(), |workload| workload.axis_name());
    let is_by_length = summary.axis == LENGTH_AXIS;
    summary.reference_variant = variants[reference].id.clone();
    summary.aggregation = aggregation(settings.quantiles).into();
    summary.bootstrap =
        BootstrapSettings { unit: "sample_id".into(), iterations: settings.bootstrap, seed: settings.seed };
    summary.cold_start_ms = all_rows.first().and_then(|&row| steps.latency_ms(row));
    summary.columns = steps.columns().iter().filter(|column| column.role != Role::Label).cloned().collect();
    describe_source(&mut summary, timings);

    let describe = |table: &SampleTable| {
        let variant = table.variant;
        let mut row = figures::summarise(table, settings);
        if depth == Depth::Full {
            figures::add_intervals(&mut row, table, settings);
        }
        let queue_trace = queue::describe(&mut row, timings, variant, &control);
        row.roofline =
            summary.device_limits.as_ref().map(|limits| roofline::stages(&row, limits)).unwrap_or_default();
        let sorted_latencies_ms = tail::describe(&mut row, steps, &variant.rows_in_time_order, depth);
        let detail = VariantDetail {
            sample_keys: variant.sample_keys.clone(),
            rows: variant.rows_in_time_order.clone(),
            doubts: Vec::new(),
            per_sample: table.per_sample.clone(),
            sorted_latencies_ms,
            queue_trace,
        };
        (row, detail)
    };
    let mut details: Vec<VariantDetail>;
    (summary.variants, details) = tables.par_iter().map(describe).unzip();
    if depth == Depth::Full {
        figures::add_deltas(&mut summary.variants, &tables, &tables[reference], settings);
    }
    // Any slope over a text that the policy never reads would be noise.
    let is_axis_unread = is_by_length && summary.policy.as_ref().is_some_and(|policy| policy.takes_no_text);
    if depth == Depth::Full && !is_axis_unread {
        (summary.slopes, (summary.cliffs, summary.slopes_between_cliffs)) = rayon::join(
            || slopes::overall(&tables, is_by_length, settings),
            || cliffs::find(&tables, is_by_length, settings),
        );
    }
    summary.plot = plot_scale(&variants);

    let timeline = Timeline::new(steps, timings.cadence, &rows);
    let observed = Observed {
        timeline,
        pace: Pace::of(timeline, timings.clock_resolution_ms),
        variants: &variants,
        groups: &groups,
        never_made: calls_never_made(timings, rows.len()),
        back_to_back: pauses::evidence(timeline, &variants, &summary.variants).map(Arc::new),
    };
    summary.slowdown_after_idle_ms =
        observed.back_to_back.as_ref().and_then(|own| own.slowdown_after_idle_ms());
    let at_rate = observed.at(&control);
    let clock_ms = observed.timeline.clock_ms(observed.timeline.is_scheduled() || at_rate.as_loop.is_some());
    summary.watched_s = clock_ms.last().map(|ms| ms / 1000.0);
    let course = windows::course(observed.timeline, &at_rate, &clock_ms, control.call_interval_ms());
    let hang_ms =
        timings.recording().filter(|recording| recording.ends_in_a_tick).map(|own| own.silent_at_end_ms);
    describe_pace(&mut summary, &observed, &at_rate, hang_ms.unwrap_or(0.0));
    if let Some(recording) = timings.recording() {
        interruptions::describe(&mut summary, recording, &observed, &at_rate);
    }

    let found = warnings::find(&warnings::Run {
        timings,
        observed: &observed,
        all_rows: &all_rows,
        at_rate: &at_rate,
        summary: &summary,
        settings,
    });
    summary.warnings = found.warnings.clone();
    warnings::fold_prompt_note(&mut summary);
    give_verdicts(&mut summary, &observed, &at_rate, &found.doubts, settings);
    if let Some(manifest) = &timings.manifest {
        summary.notes.extend(pauses::note_on_a_longer_pause(&summary, manifest));
    }
    let mut jump_trace = Vec::new();
    if depth == Depth::Full {
        jump_trace = jumps::describe(&mut summary, timings, settings);
        summary.returned_actions = returned_actions;
        look_beyond_the_target(&mut summary, timings, &observed, &at_rate, &found, settings);
        summary.under_lerobot = crate::lerobot::table::verdicts(&summary, &observed, &found.doubts, settings);
        summary.under_async = chunked::under_async(&summary, &observed, &found.doubts, settings);
    }
    let is_settled = at_rate.has_clear_fail(&summary.variants, settings);
    for (detail, doubts) in details.iter_mut().zip(found.doubts) {
        detail.doubts = doubts;
    }
    summary.link = server::link(&summary);
    let sample_ids = steps.sample_ids.clone();
    let extras = extras(&observed, at_rate);
    Ok((Analysis { summary, details, rows, sample_ids, course, jump_trace, is_settled }, extras))
}

/// The time that the measured calls of a run cover.
pub fn watched_s(timings: &Timings) -> f64 {
    let rows = timings.steps.measured(timings.steps.time_order());
    Timeline::new(&timings.steps, timings.cadence, &rows).watched_ms() / 1000.0
}

/// A chunked mode without `--chunk` takes the actions that the robot plays of a call.
fn with_played_chunk(timings: &Timings, settings: &VerdictSettings) -> Result<VerdictSettings> {
    let played = |returned: u32| match &timings.manifest {
        Some(manifest) => manifest.policy.played_actions(settings.mode, returned),
        None => returned,
    };
    settings.with_usable_chunk(fewest_actions(&timings.steps).map(played))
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

fn describe_pace(summary: &mut Summary, observed: &Observed, at_rate: &AtRate, hang_ms: f64) {
    let (timeline, pace) = (observed.timeline, observed.pace.as_ref());
    summary.budget_ms = at_rate.budget_ms;
    summary.paced = timeline.is_scheduled() || at_rate.as_loop.is_some();
    summary.loop_hz = at_rate.as_loop.as_ref().and(pace).map(|pace| pace.loop_hz(hang_ms));
    if timeline.has_unstated_pace() {
        summary.calls_only = pace.is_none();
        summary.max_hz_is_of_calls_only = pace.is_some_and(|pace| !pace.is_back_to_back);
    }
    let interval_ms = summary.control_loop.call_interval_ms();
    if let Some(driven_ms) = timeline.driven_interval_ms
        && timeline.stretch_for(interval_ms).is_some()
    {
        summary.notes.push(format!(
            "The calls were due {} ms apart. The time that they waited for earlier calls is recalculated for calls {} \
             ms apart.",
            short(driven_ms),
            short(interval_ms)
        ));
    }
}

fn give_verdicts(
    summary: &mut Summary,
    observed: &Observed,
    at_rate: &AtRate,
    doubts: &[Vec<Doubt>],
    settings: &VerdictSettings,
) {
    for (row, judgement) in summary.variants.iter_mut().zip(observed.judge(at_rate, doubts, settings)) {
        tail::record(row, judgement);
    }
    conclude(summary);
    summary.accepted = judge::overruled(doubts.iter().flatten(), &settings.accept);
}

/// Adds the highest rate that passes, and after a failure the remedy.
fn look_beyond_the_target(
    summary: &mut Summary,
    timings: &Timings,
    observed: &Observed,
    at_rate: &AtRate,
    found: &warnings::Found,
    settings: &VerdictSettings,
) {
    let doubts = &found.doubts;
    // Ticks alone, or a loop that stopped, do not show what another rate or a longer chunk would give.
    let has_gaps = at_rate.as_loop.as_ref().is_some_and(|found| !found.gaps.is_empty());
    let shows_other_rates =
        !observed.timeline.cadence.has_whole_ticks() && (!has_gaps || summary.verdict == Verdict::Pass);
    let is_free_of_doubt = doubts.iter().flatten().all(|doubt| doubt.accepted_as(&settings.accept).is_some());
    let passing_budget_ms = if shows_other_rates && is_free_of_doubt {
        observed.smallest_passing_budget_ms(at_rate, settings)
    } else {
        None
    };
    summary.max_hz = passing_budget_ms
        .and_then(|budget_ms| observed.highest_hz(budget_ms, &summary.control_loop, settings));
    let stall = stalls::find(observed, at_rate);
    // A robot that stutters now and then has a cause too, even within the allowed rate.
    let explains_any_miss = timings.recording().is_some() || stall.is_some();
    summary.remedy = remedy::find(summary, explains_any_miss, passing_budget_ms).map(|mut remedy| {
        if let Some(stall) = &stall {
            stall.add_to(&mut remedy);
        }
        remedy::name_stage_behind_misses(&mut remedy, observed, at_rate);
        if let Some((kind, found)) = summary.interruption_behind_misses() {
            remedy.stage_behind_misses = Some(kind.stage.into());
            remedy.is_stage_behind_every_miss = false;
            remedy.stage_behind_misses_growth_ms = found.mean_ms_in_misses;
        }
        if !shows_other_rates || found.has_cold_episodes {
            (remedy.smallest_chunk, remedy.smallest_chunk_horizon) = (None, None);
            remedy.smallest_chunk_refill_s = None;
        } else {
            chunked::add_passing_settings(&mut remedy, summary, observed, doubts, settings);
        }
        remedy
    });
    warnings::point_outliers_to_their_cause(summary);
}

/// An empty summary that states what the timings are judged against.
fn judged_summary(settings: &VerdictSettings, control: &ControlLoop) -> Summary {
    Summary {
        format_version: FORMAT_VERSION,
        budget_ms: control.budget_ms(),
        target_control_hz: settings.target_hz,
        max_miss_rate: settings.max_miss_rate,
        max_latency_ms: settings.max_latency_ms,
        max_consecutive_misses: settings.max_consecutive_misses,
        fixed_inputs: settings.fixed_inputs,
        control_loop: *control,
        ..Summary::default()
    }
}

fn describe_source(summary: &mut Summary, timings: &Timings) {
    if let Some(manifest) = &timings.manifest {
        summary.notes = [&manifest.policy.notes[..], &manifest.notes[..]].concat();
        summary.status = Some(manifest.status);
        if manifest.status == RunStatus::Settled {
            summary.notes.push(
                "The run stopped as soon as its verdict was settled, so its figures are based on few samples."
                    .into(),
            );
        }
        summary.layers = manifest.layers.clone();
        summary.load_time_ms = manifest.load_time_ms;
        summary.resident_memory = Some(manifest.resident_memory);
        summary.device_limits.clone_from(&manifest.device_limits);
        summary.policy = Some(manifest.policy.clone());
        summary.environment = Some(manifest.environment.clone());
    }
    summary.notes.extend_from_slice(&timings.notes);
    summary.modelled_link = timings.modelled_link;
}

/// Sets the overall verdict and the passing length from the variants' verdicts.
fn conclude(summary: &mut Summary) {
    summary.verdict = judge::worst(summary.variants.iter().map(|row| row.verdict));
    let first_other = summary.variants.iter().find(|row| row.verdict != Verdict::Pass);
    let passing = summary.variants.iter().take_while(|row| row.verdict == Verdict::Pass);
    // Two variants may share a length, and both have to pass there.
    let last =
        passing.filter(|row| first_other.is_none_or(|other| other.axis_value != row.axis_value)).last();
    summary.max_passing_value = last.and_then(|row| row.axis_value);
    summary.max_passing_length = last
        .filter(|_| summary.axis == LENGTH_AXIS)
        .and_then(|row| row.target_instruction_tokens.or(row.axis_value));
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

/// A logarithmic axis suits values that spread widely and crowd at the low end.
fn plot_scale(variants: &[Variant]) -> PlotScale {
    let values: Option<Vec<f64>> = variants.iter().map(|variant| variant.axis_value).collect();
    let x_range = values.as_ref().map(|values| [values[0], values[values.len() - 1]]);
    let middle = values.and_then(crate::stats::median).unwrap_or(0.0);
    let is_log = x_range.is_some_and(|[low, high]| low > 0.0 && high >= 16.0 * low && middle < 0.3 * high);
    PlotScale {
        x_scale: if is_log { "log" } else { "linear" }.into(),
        log_base: is_log.then_some(2.0),
        x_range,
    }
}
