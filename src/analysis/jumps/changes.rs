//! How one dimension of a command changes at the boundaries of chunks, and within them.

use rand::Rng;
use statrs::distribution::{ContinuousCDF, Normal};
use vlaprof_verdict::stats::bootstrap::{percentile_interval, resampled_medians};
use vlaprof_verdict::stats::correlation::spearman;
use vlaprof_verdict::stats::sequence::poisson_tail;
use vlaprof_verdict::stats::{median, quantile, sorted};

use crate::steps::SentCommand;

pub const FEWEST_BOUNDARIES: usize = 4;
const LEAST_RATIO: f64 = 2.0;
/// The dimensions share this chance of a false warning.
const FALSE_WARNING_RATE: f64 = 0.005;
/// A jump is this many times the changes next to it. A joint that is only fast there is not.
const LEAST_SUDDENNESS: f64 = 1.5;
const MOST_HELD_TICKS: isize = 8;
/// A sharp break is beyond all but this share of those within chunks.
const SHARP_BREAK_SHARE: f64 = 0.01;
const LEAST_SHARE_OF_SHARP_BOUNDARIES: f64 = 0.15;

// These are shares of the range that a dimension covers.
const LEAST_JUMP: f64 = 0.005;
/// It keeps the ratio finite for a joint that stands still within chunks.
const LEAST_USUAL_CHANGE: f64 = 1e-4;

#[derive(Clone, Copy)]
pub struct Change {
    /// Of the command that it leads to.
    pub place: usize,
    pub size: f64,
    /// The larger of the changes before and after it.
    size_beside: f64,
    /// How far it is from their mean, with their signs. So a step backwards is a large break.
    pub break_size: f64,
}

impl Change {
    /// `None` where a value is missing.
    fn at(place: usize, values: &[f64], sent: &[SentCommand]) -> Option<Self> {
        let signed = |place: usize| {
            Some(values.get(place)? - values[place.checked_sub(1)?]).filter(|change| !change.is_nan())
        };
        // Where a command is held for a few ticks, the change next to this one comes after those.
        let beside = |direction: isize| {
            let nearest = signed(place.checked_add_signed(direction)?)?;
            let places =
                (1..=MOST_HELD_TICKS).filter_map(|distance| place.checked_add_signed(direction * distance));
            let in_this_chunk =
                places.take_while(|&other| sent.get(other).is_some_and(|command| !command.is_new_chunk));
            Some(in_this_chunk.filter_map(signed).find(|&change| change != 0.0).unwrap_or(nearest))
        };
        let (own, before, after) = (signed(place)?, beside(-1), beside(1));
        let (before, after) = (before.or(after).unwrap_or(0.0), after.or(before).unwrap_or(0.0));
        let (size_beside, break_size) = (before.abs().max(after.abs()), (own - before.midpoint(after)).abs());
        Some(Self { place, size: own.abs(), size_beside, break_size })
    }
}

pub struct Changes {
    pub at_boundaries: Vec<Change>,
    sorted_within: Vec<f64>,
    least_usual: f64,
    pub usual_at_boundaries: f64,
    pub usual_within: f64,
    pub ratio: f64,
    /// 0 unless a jump is shown.
    pub jumping_boundaries: usize,
}

impl Changes {
    /// `places` are the commands that follow another. `None` if it has too few changes of either kind.
    pub fn of(
        values: &[f64],
        range: f64,
        sent: &[SentCommand],
        places: &[usize],
        dimensions: usize,
    ) -> Option<Self> {
        let changes = places.iter().filter_map(|&place| Change::at(place, values, sent));
        let (mut at_boundaries, mut within): (Vec<Change>, Vec<Change>) =
            changes.partition(|change| sent[change.place].is_new_chunk);
        // Commands in whole encoder counts change by one count more or less, however smooth the motion is.
        let moving = || within.iter().map(|change| change.size).filter(|&size| size > 0.0);
        let has_repeats = moving().count() < within.len();
        let rounding = moving().reduce(f64::min).filter(|_| has_repeats).unwrap_or(0.0);
        // A robot that rests, or a command that is held for a few ticks, says nothing of the usual change.
        if moving().count() >= at_boundaries.len() {
            within.retain(|change| change.size > 0.0);
            at_boundaries.retain(|change| change.break_size > 0.0 || change.size > 0.0);
        }
        if at_boundaries.len() < FEWEST_BOUNDARIES || within.len() < FEWEST_BOUNDARIES {
            return None;
        }

        let sorted_within = sorted(within.iter().map(|change| change.size));
        let usual_within = quantile(&sorted_within, 0.5)?;
        let usual_at_boundaries = median(at_boundaries.iter().map(|change| change.size))?;
        let least_usual = LEAST_USUAL_CHANGE * range;
        let ratio = usual_at_boundaries / usual_within.max(least_usual);
        let false_rate = FALSE_WARNING_RATE / dimensions as f64;

        let is_sudden = |change: &&Change| {
            change.size > (LEAST_SUDDENNESS * change.size_beside + rounding).max(LEAST_JUMP * range)
        };
        let sudden = at_boundaries.iter().filter(is_sudden).count();
        let do_most_jump = ratio >= LEAST_RATIO
            && 2 * sudden > at_boundaries.len()
            && chance_of_such_ranks(&at_boundaries, &within) < false_rate;

        let least_break = usual_break(&within, sent).unwrap_or(f64::INFINITY).max(LEAST_JUMP * range);
        let is_sharp =
            |change: &&Change| change.break_size > least_break.max(change.size_beside + 2.0 * rounding);
        let (sharp, boundaries) = (at_boundaries.iter().filter(is_sharp).count(), at_boundaries.len() as f64);
        let do_some_jump = sharp >= FEWEST_BOUNDARIES
            && sharp as f64 >= LEAST_SHARE_OF_SHARP_BOUNDARIES * boundaries
            && poisson_tail(sharp, SHARP_BREAK_SHARE * boundaries) < false_rate;

        let jumping_boundaries = if do_most_jump || do_some_jump { sudden.max(sharp) } else { 0 };
        Some(Self {
            at_boundaries,
            sorted_within,
            least_usual,
            usual_at_boundaries,
            usual_within,
            ratio,
            jumping_boundaries,
        })
    }

    pub fn is_jump(&self) -> bool {
        self.jumping_boundaries > 0
    }

    pub fn largest(&self) -> Option<&Change> {
        self.at_boundaries.iter().max_by(|a, b| a.size.total_cmp(&b.size))
    }

    pub fn ratio_interval(&self, draws: usize, rng: &mut impl Rng) -> Option<(f64, f64)> {
        let at_boundaries =
            resampled_medians(&sorted(self.at_boundaries.iter().map(|change| change.size)), draws, rng)?;
        let within = resampled_medians(&self.sorted_within, draws, rng)?;
        let mut ratios: Vec<f64> = at_boundaries
            .iter()
            .zip(within)
            .map(|(boundary, within)| boundary / within.max(self.least_usual))
            .collect();
        percentile_interval(&mut ratios)
    }
}

/// The most that the motion breaks within chunks, with a margin. The changes next to a boundary share in its break.
fn usual_break(within: &[Change], sent: &[SentCommand]) -> Option<f64> {
    let is_clear = |change: &&Change| {
        !sent[change.place - 1].is_new_chunk
            && sent.get(change.place + 1).is_none_or(|next| !next.is_new_chunk)
    };
    let sizes = sorted(within.iter().filter(is_clear).map(|change| change.break_size));
    Some(LEAST_SUDDENNESS * quantile(&sizes, 1.0 - SHARP_BREAK_SHARE)?)
}

/// The one-sided rank-sum test, whose score is a rank correlation times the root of the count less one.
fn chance_of_such_ranks(at_boundaries: &[Change], within: &[Change]) -> f64 {
    let sizes: Vec<f64> = at_boundaries.iter().chain(within).map(|change| change.size).collect();
    let kinds = [vec![1.0; at_boundaries.len()], vec![0.0; within.len()]].concat();
    let score = spearman(&sizes, &kinds).unwrap_or(0.0) * (sizes.len() as f64 - 1.0).sqrt();
    Normal::standard().sf(score)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use rand_distr::StandardNormal;

    use super::*;
    use vlaprof_seeds::stream;

    const JOINTS: usize = 7;

    fn changes_of(values: Vec<f64>, chunk: usize) -> Option<Changes> {
        let command = |row: usize| SentCommand {
            row,
            episode: 0,
            time_ms: 0.0,
            is_new_chunk: row.is_multiple_of(chunk),
        };
        let sent: Vec<_> = (0..values.len()).map(command).collect();
        let places: Vec<_> = (1..values.len()).collect();
        let levels = sorted(values.iter().copied());
        Changes::of(&values, levels[levels.len() - 1] - levels[0], &sent, &places, JOINTS)
    }

    /// Sines, noisy sines, sines in whole encoder counts, a random walk, moves with rests, and held commands.
    fn smooth_motion(kind: usize, count: usize, chunk: usize, rng: &mut impl Rng) -> Vec<f64> {
        let period = if rng.random_bool(0.3) { 2.0 * chunk as f64 } else { rng.random_range(20.0..300.0) };
        let (phase, mut walk) = (rng.random_range(0.0..2.0 * PI), 0.0);
        let value_at = |tick: usize| {
            let (sine, noise): (f64, f64) =
                ((2.0 * PI * tick as f64 / period + phase).sin(), rng.sample(StandardNormal));
            walk += noise;
            match kind {
                0 => sine,
                1 => sine + 0.05 * noise,
                2 => (12.0 * sine).round(),
                3 => walk,
                4 => (2.0 * sine).tanh(),
                _ => (2.0 * PI * (tick / 4 * 4) as f64 / period + phase).sin(),
            }
        };
        (0..count).map(value_at).collect()
    }

    #[test]
    fn smooth_motion_raises_the_warning_in_at_most_one_run_of_a_hundred() {
        const RUNS: usize = 1000;
        for kind in 0..6 {
            let mut rng = stream(kind as u64, &[]);
            let mut warnings = 0;
            for _ in 0..RUNS {
                let chunk = rng.random_range(8..50);
                let count = chunk * rng.random_range(5..20);
                let mut joints = (0..JOINTS)
                    .filter_map(|_| changes_of(smooth_motion(kind, count, chunk, &mut rng), chunk));
                warnings += usize::from(joints.any(|changes| changes.is_jump()));
            }
            println!("kind {kind}: {warnings} of {RUNS}");
            assert!(warnings <= RUNS / 100, "kind {kind}: {warnings}");
        }
    }

    #[test]
    fn the_interval_holds_the_true_ratio_and_the_jump_is_found() {
        let mut rng = stream(1, &[]);
        let (mut covered, mut found) = (0, 0);
        for _ in 0..400 {
            let mut position = 0.0;
            let step = |tick: usize| {
                position +=
                    rng.sample::<f64, _>(StandardNormal) * if tick.is_multiple_of(10) { 5.0 } else { 1.0 };
                position
            };
            let changes = changes_of((0..400).map(step).collect(), 10).unwrap();
            let (low, high) = changes.ratio_interval(1000, &mut rng).unwrap();
            covered += usize::from((low..high).contains(&5.0));
            found += usize::from(changes.is_jump());
        }
        assert!((365..=395).contains(&covered) && found >= 380, "{covered} {found}");
    }

    #[test]
    fn jumps_at_some_boundaries_and_steps_backwards_are_found() {
        let sine = |tick: usize| 30.0 * (tick as f64 / 25.0).sin();
        let at_two_in_five = (0..1000).map(|tick| sine(tick) + if tick / 20 % 5 == 2 { 20.0 } else { 0.0 });
        assert_eq!(changes_of(at_two_in_five.collect(), 20).unwrap().jumping_boundaries, 20);
        // Each chunk starts one to five ticks in the past.
        let rewound =
            |tick: usize| sine(tick - (1..=tick / 20).map(|chunk| 1 + chunk * 7 % 5).sum::<usize>());
        assert!(changes_of((0..1000).map(rewound).collect(), 20).unwrap().is_jump());
    }
}
