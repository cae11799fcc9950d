//! The one set of warnings, for sweeps, soaks and the runs of a comparison, and the doubts that follow.

mod ending;
mod figures;
mod lerobot;
mod loops;
mod machine;
mod patterns;
mod pauses;
mod recording;
mod slow_start;
mod trends;
mod unread;

use super::Summary;
use super::evidence::{AtRate, Observed};
use crate::findings::{Doubt, Warning, WarningCode};
use crate::run::CPU_WAIT;
use crate::settings::VerdictSettings;
use crate::steps::Timings;

#[derive(Default)]
pub struct Found {
    pub warnings: Vec<Warning>,
    /// For each variant, the doubts that turn its pass into inconclusive.
    pub doubts: Vec<Vec<Doubt>>,
    /// The slowest calls are cold starts, so a chunk that covers them is no remedy.
    pub has_cold_episodes: bool,
}

impl Found {
    fn warn(&mut self, code: WarningCode, message: Option<String>) {
        self.warnings.extend(message.map(|message| Warning::new(code, message)));
    }

    fn doubt(&mut self, variant: usize, code: WarningCode, reason: impl Into<String>) {
        self.doubts[variant].push(Doubt::new(code, reason));
    }

    fn doubt_all(&mut self, code: WarningCode, reason: &str) {
        for variant in 0..self.doubts.len() {
            self.doubt(variant, code, reason);
        }
    }

    /// Warns, and turns every variant's pass into inconclusive.
    fn withhold(&mut self, warning: Warning, doubt: Doubt) {
        self.warnings.push(warning);
        for doubts in &mut self.doubts {
            doubts.push(doubt.clone());
        }
    }
}

/// What the warnings are looked for in.
pub struct Run<'a> {
    pub timings: &'a Timings,
    pub observed: &'a Observed<'a>,
    /// With the warm-up, in time order.
    pub all_rows: &'a [usize],
    pub at_rate: &'a AtRate,
    /// With its figures, and as yet no verdicts.
    pub summary: &'a Summary,
    pub settings: &'a VerdictSettings,
}

impl Run<'_> {
    /// Its user wrote none of the loop's code, so advice must not ask for a change to that.
    fn is_lerobots_loop(&self) -> bool {
        let policy = self.summary.policy.as_ref().filter(|_| self.timings.recording().is_some());
        policy.is_some_and(|policy| policy.backend.starts_with("LeRobot"))
    }
}

pub fn find(run: &Run) -> Found {
    let mut found = Found { doubts: vec![Vec::new(); run.summary.variants.len()], ..Found::default() };
    patterns::find(run, &mut found);
    loops::find(run, &mut found);
    unread::find(run, &mut found);
    recording::find(run, &mut found);
    figures::find(run, &mut found);
    lerobot::find(run, &mut found);
    ending::find(run, &mut found);
    pauses::find(run, &mut found);
    slow_start::find(run, &mut found);
    for (warning, doubt) in &run.timings.doubts {
        found.withhold(warning.clone(), doubt.clone());
    }
    // Whatever withholds a pass needs a warning, which has the advice and the code for --accept.
    for doubt in found.doubts.iter().flatten() {
        if found.warnings.iter().all(|warning| warning.code != doubt.code) {
            found.warnings.push(doubt.warning(doubt.code.advice()));
        }
    }
    found
}

/// The usual advice is a list of guesses.
pub fn point_outliers_to_their_cause(summary: &mut Summary) {
    let stalls_regularly = summary.remedy.as_ref().is_some_and(|remedy| remedy.stall_ms.is_some());
    let advice = match summary.interruption_behind_misses() {
        Some((kind, _)) if kind.stage == CPU_WAIT.stage => {
            "See what this report says of waits for a CPU core."
        }
        Some(_) => "See what this report says of garbage collections.",
        None if stalls_regularly => "See what this report says of the regular stall.",
        None => return,
    };
    for warning in summary.warnings.iter_mut().filter(|warning| warning.code == WarningCode::Outliers) {
        warning.advice = advice.into();
    }
}

/// If the measurements confirm a model's note on its prompt limit, only the warning reports it.
pub fn fold_prompt_note(summary: &mut Summary) {
    let prompt_note = summary.policy.as_ref().and_then(|policy| policy.prompt_limit_note.as_ref());
    let Some(place) = summary.notes.iter().position(|note| Some(note) == prompt_note) else { return };
    let find = |code| summary.warnings.iter().position(|warning| warning.code == code);
    if let Some(padding) = find(WarningCode::Padding) {
        summary.notes.remove(place);
        summary.warnings[padding].advice += " The model pads by design; --padding none drops the padding.";
    } else if let Some(truncation) = find(WarningCode::Truncation) {
        summary.warnings[truncation].advice += &format!(" {}", summary.notes.remove(place));
    }
}
