//! Which dimensions of a command are joints that move.

use vlaprof_verdict::stats::sorted;

use crate::steps::CommandDimension;

/// A dimension whose range is below this share of the widest one's stands still, or is padding.
const LEAST_SHARE_OF_WIDEST: f64 = 0.001;

pub struct Joints {
    /// The index of each, with the range that it covers.
    pub moving: Vec<(usize, f64)>,
    pub grippers: Vec<usize>,
}

/// `places` are the commands that count.
pub fn find(dimensions: &[CommandDimension], places: &[usize]) -> Joints {
    let has_the_name = |dimension: &CommandDimension| dimension.name.to_lowercase().contains("grip");
    let is_any_named = dimensions.iter().any(has_the_name);
    let mut joints = Joints { moving: Vec::new(), grippers: Vec::new() };
    for (index, dimension) in dimensions.iter().enumerate() {
        let levels = sorted(places.iter().map(|&place| dimension.values[place]));
        let [low, .., high] = levels[..] else { continue };
        if low == high {
            continue;
        }
        if has_the_name(dimension) || (!is_any_named && moves_like_a_gripper(&levels)) {
            joints.grippers.push(index);
        } else {
            joints.moving.push((index, high - low));
        }
    }
    let widest = joints.moving.iter().map(|(_, range)| *range).fold(0.0, f64::max);
    joints.moving.retain(|(_, range)| *range >= LEAST_SHARE_OF_WIDEST * widest);
    joints
}

/// It has only a few positions, or is nearly always at one end of its range.
fn moves_like_a_gripper(sorted_levels: &[f64]) -> bool {
    const MOST_POSITIONS: usize = 4;
    const END_SHARE: f64 = 0.2;
    const MOST_SHARE_BETWEEN_ENDS: f64 = 0.02;
    let (low, high) = (sorted_levels[0], sorted_levels[sorted_levels.len() - 1]);
    let middle = low + END_SHARE * (high - low)..high - END_SHARE * (high - low);
    let between_ends = sorted_levels.iter().filter(|level| middle.contains(level)).count();
    sorted_levels.chunk_by(|a, b| a == b).count() <= MOST_POSITIONS
        || between_ends as f64 <= MOST_SHARE_BETWEEN_ENDS * sorted_levels.len() as f64
}
