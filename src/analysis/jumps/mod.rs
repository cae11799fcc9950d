//! Whether a recorded loop's commands jump where one chunk is joined to the next.

mod changes;
mod joints;
mod latency;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vlaprof_seeds::stream;

use self::changes::{Changes, FEWEST_BOUNDARIES};
use super::Summary;
use crate::findings::{Warning, WarningCode};
use crate::settings::VerdictSettings;
use crate::steps::{CommandDimension, Commands, Phase, SentCommand, Steps, Timings};
use crate::text::escape::excerpt;
use crate::text::number::short;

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

/// Adds the figures and the warning to the summary, and returns what the plot shows.
pub fn describe(
    summary: &mut Summary,
    timings: &Timings,
    settings: &VerdictSettings,
) -> Vec<(SentCommand, f64)> {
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
        if !sent.is_empty() {
            summary.notes.push(format!(
                "Jumps between chunks were not looked for. The check needs a moving joint that is not a gripper, \
                 chunks of several commands, and {FEWEST_BOUNDARIES} boundaries between chunks (new_chunk=True)."
            ));
        }
        return Vec::new();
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
    if jumps.is_jump {
        let others = all.iter().filter(|(other, changes)| other != index && changes.is_jump());
        let names: Vec<&str> = others.map(|(other, _)| dimensions[*other].name.as_str()).collect();
        summary.warnings.push(Warning::new(WarningCode::ActionJumps, message(&jumps, changes, &names)));
    }
    summary.action_jumps = Some(jumps);
    trace(sent, dimension, changes)
}

fn message(jumps: &ActionJumps, changes: &Changes, other_joints: &[&str]) -> String {
    let mut text = format!(
        "The commands jump where two chunks are joined: in {}, at {} of {} boundaries. The change there is up to {}, \
         and within chunks it is usually {}.",
        jumps.label(),
        changes.jumping_boundaries,
        jumps.boundaries,
        short(changes.largest().map_or(0.0, |change| change.size)),
        short(jumps.change_within_chunks)
    );
    if !other_joints.is_empty() {
        text += &format!(" These dimensions jump too: {}.", excerpt(&other_joints.join(", "), 200));
    }
    text + " This does not change the verdict, which is only about timing."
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
