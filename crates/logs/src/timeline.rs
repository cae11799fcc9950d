//! From a log's stamps to the order of its calls and their start times.

use std::collections::HashMap;

use vlaprof_text::escape::excerpt;
use vlaprof_text::number::short;

use crate::log::{Effect, Failure, Unread};
use crate::names::Role;
use crate::numbers::median;
use crate::table::Column;

const FEWEST_ROWS_OF_A_RUN: usize = 10;

/// The calls by row, and their order in time.
pub struct Timeline {
    pub order: Vec<usize>,
    pub calls_ms: Vec<f64>,
    /// Empty without a clock.
    pub starts_ms: Vec<f64>,
    pub episodes: Vec<u32>,
    pub failures: Vec<Option<Box<Failure>>>,
    pub resolution_ms: f64,
}

impl Timeline {
    pub fn new(calls_ms: Vec<f64>, episodes: Vec<u32>, failures: Vec<Option<Box<Failure>>>) -> Self {
        Self {
            order: (0..calls_ms.len()).collect(),
            calls_ms,
            starts_ms: Vec::new(),
            episodes,
            failures,
            resolution_ms: 0.0,
        }
    }

    fn place(&mut self, mut stamps_ms: Vec<f64>) {
        self.resolution_ms = resolution_ms(&stamps_ms);
        self.order = order(&mut stamps_ms, &mut self.episodes);
        self.starts_ms = stamps_ms;
    }

    /// Each tick lasts until the next. The last of an episode has no next, and is left out.
    pub fn place_ticks(&mut self, stamps_ms: Vec<f64>) -> Role {
        self.place(stamps_ms);
        self.calls_ms.fill(f64::NAN);
        for &[row, next] in
            self.order.array_windows().filter(|[row, next]| self.episodes[*row] == self.episodes[*next])
        {
            self.calls_ms[row] = self.starts_ms[next] - self.starts_ms[row];
        }
        self.order.retain(|&row| !self.calls_ms[row].is_nan());
        Role::Start
    }

    /// The intervals add up to a clock. An episode's first may be 0 or missing.
    pub fn place_after(&mut self, intervals_ms: Vec<f64>) {
        let mut now_ms = 0.0;
        let add = |interval_ms: f64| {
            now_ms += interval_ms.max(0.0);
            now_ms
        };
        self.place(intervals_ms.into_iter().map(add).collect());
    }

    /// Returns whether the stamps are the calls' starts or their ends.
    pub fn place_calls(&mut self, stamps_ms: Vec<f64>, role: Option<Role>) -> Role {
        self.place(stamps_ms);
        self.join_failures_to_their_calls();
        let Self { order, calls_ms, starts_ms, episodes, .. } = self;
        if role == Some(Role::Start)
            || (role != Some(Role::End) && !are_ends(order, starts_ms, calls_ms, episodes))
        {
            return Role::Start;
        }
        let usual_ms = median(calls_ms.iter().copied()).unwrap_or(0.0);
        for (start_ms, &ms) in starts_ms.iter_mut().zip(&*calls_ms) {
            *start_ms -= if ms.is_nan() { usual_ms } else { ms };
        }
        // Rounded stamps cannot order the calls within one step of the clock, and the file's order can.
        for &[a, b] in order
            .array_windows()
            .filter(|[a, b]| self.resolution_ms > usual_ms && episodes[*a] == episodes[*b])
        {
            starts_ms[b] = starts_ms[b].max(starts_ms[a]);
        }
        order.sort_by(|&a, &b| episodes[a].cmp(&episodes[b]).then(starts_ms[a].total_cmp(&starts_ms[b])));
        Role::End
    }

    /// A failure without a time belongs to the call before it, if the clock leaves no room for a call of its own.
    fn join_failures_to_their_calls(&mut self) {
        let timed: Vec<usize> =
            (0..self.order.len()).filter(|&place| !self.calls_ms[self.order[place]].is_nan()).collect();
        let gap_ms = |&[a, b]: &[usize; 2]| self.starts_ms[self.order[b]] - self.starts_ms[self.order[a]];
        let usual_ms = median(timed.array_windows().filter(|[a, b]| b - a == 1).map(gap_ms)).unwrap_or(0.0);
        let mut is_joined = vec![false; self.order.len()];
        for &[a, b] in timed.array_windows().filter(|pair| (0.0..1.5 * usual_ms).contains(&gap_ms(pair))) {
            for &row in &self.order[a + 1..b] {
                is_joined[row] = self.failures[row].is_some();
                self.failures[self.order[a]] =
                    self.failures[self.order[a]].take().or(self.failures[row].take());
            }
        }
        self.order.retain(|&row| !is_joined[row]);
    }

    /// A stream that stops while the others go on leaves no gap in its own clock.
    pub fn doubt_on_streams(&self, streams: &Column) -> Option<Unread> {
        let mut spans_ms: HashMap<&str, (f64, f64)> = HashMap::new();
        for (stream, &ms) in streams.cells().zip(&self.starts_ms) {
            let (first_ms, last_ms) = spans_ms.entry(stream).or_insert((ms, ms));
            (*first_ms, *last_ms) = (first_ms.min(ms), last_ms.max(ms));
        }
        let (stream, &(first_ms, end_ms)) =
            spans_ms.iter().min_by(|a, b| a.1.1.total_cmp(&b.1.1).then(a.0.cmp(b.0)))?;
        let last_ms = spans_ms.values().filter(|span| span.0 < end_ms).map(|span| span.1).reduce(f64::max)?;
        let reason = format!(
            "{:?} stops {} s before another stream",
            excerpt(stream, 40),
            short((last_ms - end_ms) / 1000.0)
        );
        let advice = "It may have died. If it was stopped on purpose, say so with --accept incomplete_run.";
        (last_ms - end_ms > (0.05 * (last_ms - first_ms)).max(1000.0))
            .then(|| Unread::new(Effect::Silence, reason, advice))
    }
}

/// The coarsest decimal step that every stamp is a multiple of, from 1 ms up; else 0.
pub fn resolution_ms(stamps_ms: &[f64]) -> f64 {
    let is_step = |step_ms: &f64| {
        stamps_ms.iter().all(|ms| ms.is_nan() || (ms - (ms / step_ms).round() * step_ms).abs() < 1e-3)
    };
    [1000.0, 100.0, 10.0, 1.0].into_iter().find(is_step).unwrap_or(0.0)
}

/// The rows in the order that they happened in. A run whose clock starts over gets episodes of its own.
/// A stamp that is missing, or far from both of its neighbours, is put between them.
fn order(stamps_ms: &mut [f64], episodes: &mut [u32]) -> Vec<usize> {
    /// Rows are in order if their stamps move one way this many times as often as the other.
    const CLEAR_MAJORITY: usize = 3;
    /// A stamp is a glitch if it is this many times as far from its neighbours as they are from each other.
    const GLITCH_FACTOR: f64 = 100.0;
    const LEAST_GLITCH_MS: f64 = 2000.0;
    let mut rows: Vec<usize> = (0..stamps_ms.len()).collect();
    let known: Vec<usize> = rows.iter().copied().filter(|&row| !stamps_ms[row].is_nan()).collect();
    let steps_ms: Vec<f64> = known.array_windows().map(|&[a, b]| stamps_ms[b] - stamps_ms[a]).collect();
    let [rises, falls] = [1.0, -1.0].map(|sign| steps_ms.iter().filter(|&&ms| sign * ms > 0.0).count());
    let (is_oldest_first, is_newest_first) = (rises > CLEAR_MAJORITY * falls, falls > CLEAR_MAJORITY * rises);
    if is_oldest_first || is_newest_first {
        for &[before, row, after] in known.array_windows() {
            let across_ms = (stamps_ms[after] - stamps_ms[before]).abs();
            if (stamps_ms[row] - stamps_ms[before]).abs() > GLITCH_FACTOR * across_ms + LEAST_GLITCH_MS {
                stamps_ms[row] = f64::NAN;
            }
        }
    }
    fill_in(stamps_ms);
    if is_newest_first {
        rows.reverse();
        let last = episodes.iter().copied().max().unwrap_or(0);
        for episode in episodes.iter_mut() {
            *episode = last - *episode;
        }
    }
    split_at_restarts(&rows, stamps_ms, episodes);
    rows.sort_by(|&a, &b| episodes[a].cmp(&episodes[b]).then(stamps_ms[a].total_cmp(&stamps_ms[b])));
    rows
}

/// Missing stamps are spread evenly between the known ones, so they neither add time nor hide it.
fn fill_in(stamps_ms: &mut [f64]) {
    let known: Vec<usize> = (0..stamps_ms.len()).filter(|&row| !stamps_ms[row].is_nan()).collect();
    let (Some(&first), Some(&last)) = (known.first(), known.last()) else { return };
    let step_ms = |stamps_ms: &[f64], a: usize, b: usize| (stamps_ms[b] - stamps_ms[a]) / (b - a) as f64;
    let usual_ms = median(known.array_windows().map(|&[a, b]| step_ms(stamps_ms, a, b))).unwrap_or(0.0);
    for &[a, b] in known.array_windows() {
        for row in a + 1..b {
            stamps_ms[row] = stamps_ms[row - 1] + step_ms(stamps_ms, a, b);
        }
    }
    for row in (0..first).rev() {
        stamps_ms[row] = stamps_ms[row + 1] - usual_ms;
    }
    for row in last + 1..stamps_ms.len() {
        stamps_ms[row] = stamps_ms[row - 1] + usual_ms;
    }
}

fn split_at_restarts(rows: &[usize], stamps_ms: &[f64], episodes: &mut [u32]) {
    let count = episodes.iter().max().map_or(1, |last| last + 1);
    let (mut run_start, mut rising_rows, mut restarts) = (rows[0], 0, 0u32);
    for &[before, row] in rows.array_windows() {
        if stamps_ms[row] >= stamps_ms[before] {
            rising_rows += 1;
        } else {
            // Calls that overlap are logged a little out of order; a restart goes most of the way back.
            let middle_ms = stamps_ms[run_start].midpoint(stamps_ms[before]);
            if rising_rows >= FEWEST_ROWS_OF_A_RUN && stamps_ms[row] < middle_ms {
                (run_start, restarts) = (row, restarts + 1);
            }
            rising_rows = 0;
        }
        episodes[row] = episodes[row].saturating_add(restarts.saturating_mul(count));
    }
}

/// Whether stamps were taken when their calls ended. The true starts come more evenly, and overlap less.
fn are_ends(order: &[usize], stamps_ms: &[f64], calls_ms: &[f64], episodes: &[u32]) -> bool {
    /// Ends must explain this share of the calls' variation, so that noise does not decide.
    const LEAST_GAIN: f64 = 0.1;
    let is_whole =
        |&&[a, b]: &&[usize; 2]| episodes[a] == episodes[b] && !(calls_ms[a] + calls_ms[b]).is_nan();
    let pairs = || order.array_windows().filter(is_whole);
    let roughness_ms = |share_before_stamp: f64| {
        let start_ms = |row: usize| stamps_ms[row] - share_before_stamp * calls_ms[row];
        let usual_ms = median(pairs().map(|&[a, b]| start_ms(b) - start_ms(a))).unwrap_or(0.0);
        let of_pair = |&[a, b]: &[usize; 2]| {
            let interval_ms = start_ms(b) - start_ms(a);
            (interval_ms - usual_ms).abs() + (calls_ms[a] - interval_ms).max(0.0)
        };
        pairs().map(of_pair).sum::<f64>()
    };
    let variation_ms: f64 = pairs().map(|&[a, b]| (calls_ms[b] - calls_ms[a]).abs()).sum();
    roughness_ms(1.0) < roughness_ms(0.0) - LEAST_GAIN * variation_ms
}

/// Whether the stamps are a counter's numbers divided by a rate, as a dataset's are. No real clock is that exact.
pub fn is_computed_from(stamps_ms: &[f64], counter: &[f64]) -> bool {
    let ratios =
        || stamps_ms.iter().zip(counter).filter(|(_, count)| **count > 0.0).map(|(ms, count)| ms / count);
    let first = ratios().next().unwrap_or(f64::NAN);
    counter.starts_with(&[0.0, 1.0, 2.0])
        && ratios().count() >= FEWEST_ROWS_OF_A_RUN
        && ratios().all(|ratio| (ratio / first - 1.0).abs() < 1e-6)
}
