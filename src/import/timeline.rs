//! From a log's stamps to the order of its calls and their start times.

use crate::stats::{median, sorted};

const FEWEST_ROWS_OF_A_RUN: usize = 10;

/// The coarsest decimal step that every stamp is a multiple of, from 1 ms up; else 0.
pub fn resolution_ms(stamps_ms: &[f64]) -> f64 {
    let is_step = |step_ms: &f64| {
        stamps_ms.iter().all(|ms| ms.is_nan() || (ms - (ms / step_ms).round() * step_ms).abs() < 1e-3)
    };
    [1000.0, 100.0, 10.0, 1.0].into_iter().find(is_step).unwrap_or(0.0)
}

/// The rows in the order that they happened in. A run whose clock starts over gets episodes of its own.
/// A stamp that is missing, or far from both of its neighbours, is put between them.
pub fn order(stamps_ms: &mut [f64], episodes: &mut [u32]) -> Vec<usize> {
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
pub fn are_ends(order: &[usize], stamps_ms: &[f64], calls_ms: &[f64], episodes: &[u32]) -> bool {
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

/// By row, the time to the next start; NaN for the last of an episode, which has no next.
pub fn intervals_ms(order: &[usize], starts_ms: &[f64], episodes: &[u32]) -> Vec<f64> {
    let mut intervals_ms = vec![f64::NAN; starts_ms.len()];
    for &[row, next] in order.array_windows().filter(|[row, next]| episodes[*row] == episodes[*next]) {
        intervals_ms[row] = starts_ms[next] - starts_ms[row];
    }
    intervals_ms
}

/// Whether the stamps are a counter's numbers divided by a rate, as a data set's are. No real clock is that exact.
pub fn is_computed_from(stamps_ms: &[f64], counter: &[f64]) -> bool {
    let ratios = sorted(
        stamps_ms.iter().zip(counter).filter(|(_, count)| **count > 0.0).map(|(ms, count)| ms / count),
    );
    let is_counter =
        counter.iter().all(|count| count.fract() == 0.0) && counter.get(..3) == Some(&[0.0, 1.0, 2.0]);
    is_counter && ratios.len() >= FEWEST_ROWS_OF_A_RUN && ratios[ratios.len() - 1] < ratios[0] * (1.0 + 1e-6)
}
