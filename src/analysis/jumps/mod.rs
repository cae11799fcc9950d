//! Whether a recorded loop's commands jump where one chunk is joined to the next.

mod changes;
mod joints;
mod latency;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_seeds::stream;

use self::changes::{Changes, FEWEST_BOUNDARIES};
use crate::findings::Finding;
use crate::settings::VerdictSettings;
use crate::steps::{CommandDimension, Commands, Phase, SentCommand, Steps, Timings};
use crate::text::escape::excerpt;

/// Of the dimension that jumps most.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ActionJumps {
    /// Its index, from 0.
    pub dimension: usize,
    /// Its key, where the commands were dictionaries.
    pub name: Option<String>,
    /// The median change at a boundary over that within chunks.
    pub ratio: f64,
    pub ci95_low: Option<f64>,
    pub ci95_high: Option<f64>,
    /// In the commands' own unit.
    pub change_at_boundaries: f64,
    pub change_within_chunks: f64,
    pub boundaries: usize,
    /// Whether the motion really breaks there, which raises the warning.
    pub is_jump: bool,
    /// The dimensions that were left out as grippers.
    pub grippers: Vec<usize>,
    pub with_latency: Option<JumpsWithLatency>,
}

impl ActionJumps {
    /// For a reader.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("dimension {}", self.dimension))
    }
}

/// The rank correlation between a jump's size and the latency of the call that made its chunk.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JumpsWithLatency {
    /// The column that gave the latency.
    pub column: String,
    pub correlation: f64,
    pub ci95_low: f64,
    pub ci95_high: f64,
    pub grows: bool,
}

const TRACED_CHUNKS: usize = 8;
const FEWEST_TRACED_COMMANDS: usize = 60;
const MOST_TRACED_COMMANDS: usize = 1000;

#[derive(Default)]
pub struct JumpSearch {
    pub figures: Option<ActionJumps>,
    pub finding: Option<Finding>,
    /// Why the recorded commands could not be searched.
    pub note: Option<String>,
    /// What the plot shows.
    pub trace: Vec<(SentCommand, f64)>,
}

pub fn find(timings: &Timings, settings: &VerdictSettings) -> JumpSearch {
    let Commands { sent, dimensions } = &timings.commands;
    let places = places_of_changes(sent, &timings.steps);
    let joints = joints::find(dimensions, &places);
    let changes_of = |&(index, range): &(usize, f64)| {
        Some((index, Changes::of(&dimensions[index].values, range, sent, &places, joints.moving.len())?))
    };
    let all: Vec<(usize, Changes)> = joints.moving.par_iter().filter_map(changes_of).collect();
    let worst =
        all.iter().max_by(|(_, a), (_, b)| a.is_jump().cmp(&b.is_jump()).then(a.ratio.total_cmp(&b.ratio)));
    let Some((index, changes)) = worst else {
        let note = (!sent.is_empty()).then(|| {
            format!(
                "Jumps between chunks were not looked for. The check needs a moving joint that is not a gripper, \
                 chunks of several commands, and {FEWEST_BOUNDARIES} boundaries between chunks (new_chunk=True)."
            )
        });
        return JumpSearch { note, ..JumpSearch::default() };
    };
    let dimension = &dimensions[*index];
    let mut rng = stream(settings.seed, &["action_jumps"]);
    let (ci95_low, ci95_high) = changes.ratio_interval(settings.bootstrap, &mut rng).unzip();
    let jumps = ActionJumps {
        dimension: *index,
        name: Some(excerpt(&dimension.name, 80)).filter(|name| *name != index.to_string()),
        ratio: changes.ratio,
        ci95_low,
        ci95_high,
        change_at_boundaries: changes.usual_at_boundaries,
        change_within_chunks: changes.usual_within,
        boundaries: changes.at_boundaries.len(),
        is_jump: changes.is_jump(),
        grippers: joints.grippers,
        with_latency: latency::correlate(&timings.steps, sent, &changes.at_boundaries),
    };
    let others = all.iter().filter(|(other, changes)| other != index && changes.is_jump());
    let finding = jumps.is_jump.then(|| Finding::ActionJumps {
        joint: jumps.label(),
        jumping: changes.jumping_boundaries,
        boundaries: jumps.boundaries,
        largest: changes.largest().map_or(0.0, |change| change.size),
        usual: jumps.change_within_chunks,
        other_joints: others.map(|(other, _)| dimensions[*other].name.clone()).collect(),
    });
    JumpSearch { figures: Some(jumps), finding, note: None, trace: trace(sent, dimension, changes) }
}

/// The commands that follow another of their episode, with both beyond the warm-up.
fn places_of_changes(sent: &[SentCommand], steps: &Steps) -> Vec<usize> {
    let is_measured =
        |command: &SentCommand| command.row < steps.len() && steps.phase(command.row) == Phase::Measure;
    let follows = |&place: &usize| {
        let (before, command) = (&sent[place - 1], &sent[place]);
        before.episode == command.episode && is_measured(before) && is_measured(command)
    };
    (1..sent.len()).filter(follows).collect()
}

fn trace(sent: &[SentCommand], dimension: &CommandDimension, changes: &Changes) -> Vec<(SentCommand, f64)> {
    let centre = changes.largest().map_or(0, |change| change.place);
    let chunk_commands = sent.len() / changes.at_boundaries.len();
    let count = (TRACED_CHUNKS * chunk_commands).clamp(FEWEST_TRACED_COMMANDS, MOST_TRACED_COMMANDS);
    let first = centre.saturating_sub(count / 2).min(sent.len().saturating_sub(count));
    let commands = sent.iter().copied().zip(dimension.values.iter().copied()).skip(first).take(count);
    commands.filter(|(command, value)| command.episode == sent[centre].episode && !value.is_nan()).collect()
}
