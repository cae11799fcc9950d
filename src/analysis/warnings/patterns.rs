//! Warnings that show in the order of the steps.

use std::collections::HashSet;

use vlaprof_verdict::stats::sequence::{longest_run, poisson_tail};
use vlaprof_verdict::stats::{mean, median, select_quantile};

use super::{Run, everywhere, trends};
use crate::analysis::groups::Variant;
use crate::findings::{Finding, Found};
use crate::steps::{Field, Groups, Phase, Steps};

/// A call is a pause if it takes this many times as long as the usual one, and over `SHORTEST_PAUSE_MS`.
const PAUSE_FACTOR: f64 = 10.0;
const SHORTEST_PAUSE_MS: f64 = 1.0;
/// Two pauses that are this much slower show a rhythm. Shorter ones have to come more often.
const LONG_PAUSE_FACTOR: f64 = 50.0;

/// What is usual for one variant.
#[derive(Clone, Copy, Default)]
struct Usual {
    median_ms: Option<f64>,
    miss_rate: f64,
}

struct Sequence<'a> {
    steps: &'a Steps,
    all_rows: &'a [usize],
    measured_rows: &'a [usize],
    usual_by_variant: Vec<Usual>,
}

pub fn find(run: &Run) -> Vec<Found> {
    let (steps, variants) = (&run.timings.steps, run.observed.variants);
    let missed = |row: usize| run.at_rate.is_late(row);
    let mut usual_by_variant = vec![Usual::default(); steps.variant_ids.len()];
    for (variant, row) in variants.iter().zip(&run.summary.variants) {
        let rows = &variant.rows_in_time_order;
        usual_by_variant[variant.number as usize] = Usual {
            median_ms: row.e2e_ms_pooled_p50.filter(|&ms| ms > 0.0),
            miss_rate: rows.iter().filter(|&&row| missed(row)).count() as f64 / rows.len() as f64,
        };
    }
    let measured_rows = run.observed.timeline.rows;
    let sequence = Sequence { steps, all_rows: run.all_rows, measured_rows, usual_by_variant };
    let slowdowns: Vec<f64> = measured_rows.iter().filter_map(|&row| sequence.slowdown(row)).collect();
    let memory_mb: Vec<f64> =
        measured_rows.iter().filter_map(|&row| steps.get(Field::PeakHostMemoryMb, row)).collect();
    let mut all = everywhere([
        sequence.cold_start(),
        sequence.new_length_stall(),
        trends::drift(&slowdowns),
        trends::memory_growth(&memory_mb),
        sequence.bursts(missed),
    ]);
    // Cached repeats make the same rhythm as queue pops, and are the narrower diagnosis.
    if let Some(finding) = cached_repeats(steps, run.observed.groups) {
        all.push(finding.into());
    } else if !run.timings.cadence.has_whole_ticks() {
        all.extend(find_queue_pops(&sequence, variants));
    }
    all
}

/// One queue may serve all variants in turn, or each may have its own.
fn find_queue_pops(sequence: &Sequence, variants: &[Variant]) -> Option<Found> {
    let latencies_ms = |rows: &[usize]| -> Vec<f64> {
        rows.iter().filter_map(|&row| sequence.steps.latency_ms(row)).collect()
    };
    if variants.len() > 1
        && let Some(fast_ms) =
            sequence.usual_by_variant.iter().filter_map(|usual| usual.median_ms).reduce(f64::max)
        && let Some(finding) = queue_pops(&latencies_ms(sequence.measured_rows), fast_ms)
    {
        return Some(finding.into());
    }
    let of_variant = |(index, variant): (usize, &Variant)| {
        let own_ms = latencies_ms(&variant.rows_in_time_order);
        // With a chunk of two, the median itself lies between a pop and an inference.
        Some((index, queue_pops(&own_ms, select_quantile(&mut own_ms.clone(), 0.25)?)?))
    };
    let (popping, mut findings): (Vec<usize>, Vec<Finding>) =
        variants.iter().enumerate().filter_map(of_variant).unzip();
    match findings.pop() {
        Some(finding) => Some(finding.in_variants(popping)),
        None => sequence.pause_since_warm_up().map(Found::from),
    }
}

impl Sequence<'_> {
    fn usual(&self, row: usize) -> Usual {
        self.usual_by_variant[self.steps.variant(row) as usize]
    }

    /// The row's latency as a multiple of its variant's median.
    fn slowdown(&self, row: usize) -> Option<f64> {
        Some(self.steps.latency_ms(row)? / self.usual(row).median_ms?)
    }

    /// The time beyond the variant's median, if the row took over twice that and 5 ms more.
    fn stall_ms(&self, row: usize) -> Option<f64> {
        let usual_ms = self.usual(row).median_ms?;
        Some(self.steps.latency_ms(row)? - usual_ms).filter(|&extra_ms| extra_ms > usual_ms.max(5.0))
    }

    fn is_pause(&self, row: usize, factor: f64) -> bool {
        let is_long = self.steps.latency_ms(row).is_some_and(|ms| ms > SHORTEST_PAUSE_MS);
        is_long && self.slowdown(row).is_some_and(|slowdown| slowdown > factor)
    }

    /// A short run may measure a regular pause only once. A warm-up call of the same length was then the one before.
    fn pause_since_warm_up(&self) -> Option<Finding> {
        const LENGTH_TOLERANCE: f64 = 0.2;
        let Self { steps, all_rows, .. } = *self;
        let latency_ms = |row: usize| steps.latency_ms(row).unwrap_or(0.0);
        let slowest =
            *self.measured_rows.iter().max_by(|&&a, &&b| latency_ms(a).total_cmp(&latency_ms(b)))?;
        let is_alike = |&row: &usize| {
            steps.phase(row) == Phase::Warmup
                && (latency_ms(row) / latency_ms(slowest) - 1.0).abs() < LENGTH_TOLERANCE
        };
        let place = all_rows.iter().position(|&row| row == slowest)?;
        let period = place - all_rows[..place].iter().rposition(is_alike)?;
        if !self.is_pause(slowest, LONG_PAUSE_FACTOR) || place + period < all_rows.len() {
            return None;
        }
        Some(Finding::PauseSinceWarmUp {
            usual_ms: self.usual(slowest).median_ms?,
            slow_ms: latency_ms(slowest),
            period,
        })
    }

    fn cold_start(&self) -> Option<Finding> {
        let first = *self.all_rows.first()?;
        self.stall_ms(first)?;
        Some(Finding::ColdStart {
            first_ms: self.steps.latency_ms(first)?,
            usual_ms: self.usual(first).median_ms?,
            is_warm_up: self.steps.phase(first) == Phase::Warmup,
        })
    }

    fn new_length_stall(&self) -> Option<Finding> {
        let mut seen = HashSet::new();
        let length =
            |row: usize| [Field::LInput, Field::LInstr].iter().find_map(|&field| self.steps.get(field, row));
        let shape = |row: usize| length(row).map(f64::to_bits).ok_or(self.steps.variant(row));
        let first_sights: Vec<usize> =
            self.all_rows.iter().copied().filter(|&row| seen.insert(shape(row))).skip(1).collect();
        let stalls_ms: Vec<f64> = first_sights.iter().filter_map(|&row| self.stall_ms(row)).collect();
        let (stalls, lengths) = (stalls_ms.len(), first_sights.len());
        let stall_ms = median(stalls_ms)?;
        (2 * stalls >= lengths).then_some(Finding::NewLengthStall { stall_ms, stalls, lengths })
    }

    /// Misses next to misses, more often than the variants' miss rates explain.
    fn bursts(&self, missed: impl Fn(usize) -> bool) -> Option<Finding> {
        let sample = |row: usize| self.steps.sample(row) as usize;
        let mut sometimes_on_time = vec![false; self.steps.len()];
        for &row in self.measured_rows.iter().filter(|&&row| !missed(row)) {
            sometimes_on_time[sample(row)] = true;
        }
        let (mut pairs, mut expected) = (0, 0.0);
        for &[a, b] in self.measured_rows.array_windows() {
            // An input that is always slow is no burst: the bounds already allow for it.
            if sample(a) != sample(b) || sometimes_on_time[sample(a)] {
                pairs += usize::from(missed(a) && missed(b));
                expected += self.usual(a).miss_rate * self.usual(b).miss_rate;
            }
        }
        (pairs >= 3 && pairs as f64 > 1.5 * expected && poisson_tail(pairs, expected) < 0.005).then(|| {
            let longest = longest_run(self.measured_rows.iter().map(|&row| missed(row)));
            Finding::Bursts { longest, pairs, expected_pairs: expected }
        })
    }
}

/// Fast calls, with one at least ten times slower at a regular interval.
fn queue_pops(latencies_ms: &[f64], fast_ms: f64) -> Option<Finding> {
    let is_slow = |place: usize| latencies_ms.get(place).is_some_and(|&ms| ms > PAUSE_FACTOR * fast_ms);
    let slow_places: Vec<usize> = (0..latencies_ms.len()).filter(|&place| is_slow(place)).collect();
    let slow_ms = median(slow_places.iter().map(|&place| latencies_ms[place]))?;
    let mut gaps: Vec<usize> = slow_places.array_windows().map(|[a, b]| b - a).collect();
    gaps.sort_unstable();
    let period = gaps.chunk_by(|a, b| a == b).max_by_key(|equal| equal.len())?[0];
    // A stray slow call in between does not break the rhythm.
    let beats = slow_places.iter().filter(|&&place| is_slow(place + period)).count();
    let covers_the_run = 10 * (beats + 2) * period >= 6 * latencies_ms.len();
    // Any two stalls make one beat, so a single one counts only if there is nothing else.
    let fewest_beats = if slow_ms > LONG_PAUSE_FACTOR * fast_ms { gaps.len().min(2) } else { 3 };
    let is_regular = covers_the_run && beats >= fewest_beats;
    // Uneven episodes hide the rhythm, but no model runs a hundred times faster most of the time.
    let is_extreme = gaps.len() >= 2
        && slow_ms > 100.0 * fast_ms
        && slow_ms * gaps.len() as f64 > fast_ms * latencies_ms.len() as f64;
    let has_pops = period >= 2 && slow_ms > SHORTEST_PAUSE_MS && (is_regular || is_extreme);
    has_pops.then_some(Finding::QueuePops { fast_ms, slow_ms, mean_ms: mean(latencies_ms)?, period })
}

fn cached_repeats(steps: &Steps, groups: &Groups) -> Option<Finding> {
    let first_and_later = |rows: &[usize]| {
        let later_ms = rows[1..].iter().filter_map(|&row| steps.latency_ms(row)).reduce(f64::max)?;
        Some((steps.latency_ms(rows[0])?, later_ms))
    };
    let pairs: Vec<(f64, f64)> =
        (0..groups.len()).map(|group| groups.rows(group)).filter_map(first_and_later).collect();
    let much_faster = pairs
        .iter()
        .filter(|(first_ms, later_ms)| *later_ms < 0.5 * first_ms && first_ms - later_ms > 1.0)
        .count();
    if much_faster < 3 || 4 * much_faster < 3 * pairs.len() {
        return None;
    }
    Some(Finding::CachedRepeats {
        first_ms: median(pairs.iter().map(|pair| pair.0))?,
        repeat_ms: median(pairs.iter().map(|pair| pair.1))?,
        inputs: much_faster,
    })
}
