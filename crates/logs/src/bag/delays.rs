//! Which observation each action answers, and the delay between them.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use vlaprof_text::number::counted;

use super::messages::Message;
use super::{log_of, milliseconds};
use crate::log::{Effect, Log, Span, Unread};
use crate::numbers::median;
use crate::options::TableOptions;

/// The recorder gets each topic on its own path, so a quick action may reach it this long before its observation.
const MOST_REORDERING_MS: f64 = 50.0;
/// A time between messages that is this many times the usual one counts as a gap.
const GAP_INTERVALS: f64 = 1.5;
const COPY_THE_STAMP: &str = "Copy the observation's stamp into the header of its action.";

struct Matching {
    /// For each action, the place of the observation that it answers.
    answered: Vec<Option<usize>>,
    /// How that is known.
    note: &'static str,
    unread: Option<Unread>,
}

pub fn delays(observations: &[Message], actions: &[Message], options: &TableOptions) -> Result<Log> {
    let Matching { answered, note, unread } = match_up(observations, actions, options)?;
    let pairs: Vec<(&Message, &Message)> = answered
        .iter()
        .zip(actions)
        .filter_map(|(&place, action)| Some((&observations[place?], action)))
        .collect();
    ensure!(!pairs.is_empty(), "no action comes after an observation; check --topic and --from-topic");
    // A call starts at its observation. Where several actions answer one, the actions' own times give the rate.
    let each_has_its_own = pairs.is_sorted_by(|a, b| a.0.logged_ns < b.0.logged_ns);
    let start_ms = |&(observation, action): &(&Message, &Message)| {
        milliseconds(&observations[0], if each_has_its_own { observation } else { action })
    };
    // If the action was logged before its observation, the recorder's own error is the best estimate of the delay.
    let delays_ms: Vec<f64> =
        pairs.iter().map(|(observation, action)| milliseconds(observation, action).abs()).collect();
    let is_simulated = 2 * delays_ms.iter().filter(|&&ms| ms == 0.0).count() > pairs.len();
    let span = if options.calls_only { Span::Call } else { Span::Delay };
    let mut log = log_of(span, pairs.iter().map(start_ms).collect(), delays_ms, note.into());
    log.unread.extend(unread);
    if let Some(topic) = options.from_topic.as_ref().filter(|_| !options.calls_only) {
        log.notes.extend(note_on_gaps(observations, &answered, topic));
    }
    if is_simulated {
        log.unread
            .push(super::simulated_time("most actions have exactly the same time as their observations"));
    }
    Ok(log)
}

fn match_up(observations: &[Message], actions: &[Message], options: &TableOptions) -> Result<Matching> {
    let latest = |action: &Message| {
        observations.partition_point(|seen| seen.logged_ns <= action.logged_ns).checked_sub(1)
    };
    let may_answer =
        |action: &Message, place: usize| milliseconds(&observations[place], action) >= -MOST_REORDERING_MS;
    let in_order = (0..actions.len()).map(Some).collect();
    if options.in_order {
        ensure!(
            actions.len() <= observations.len()
                && actions.iter().zip(0..).all(|(action, place)| may_answer(action, place)),
            "--in-order does not fit, since some actions would come before their observations; drop the flag"
        );
        return Ok(Matching {
            answered: in_order,
            note: "The actions answer the observations in order.",
            unread: None,
        });
    }

    let place_of_stamp: HashMap<u64, usize> =
        observations.iter().zip(0..).filter_map(|(seen, place)| Some((seen.stamp_ns?, place))).collect();
    let by_stamp = |action: &Message| {
        place_of_stamp.get(&action.stamp_ns?).copied().filter(|&place| may_answer(action, place))
    };
    let are_stamps_distinct = 2 * place_of_stamp.len() > observations.len();
    let unmatched = actions.iter().filter(|action| by_stamp(action).is_none()).count();
    if are_stamps_distinct && 2 * unmatched < actions.len() {
        let reason = format!(
            "{} carry no observation's stamp, so their delay may be longer",
            counted(unmatched, "action")
        );
        return Ok(Matching {
            answered: actions.iter().map(|action| by_stamp(action).or_else(|| latest(action))).collect(),
            note: "A call is timed from an observation to the action that carries its stamp, with the \
                recorder's clock.",
            unread: (unmatched > 0).then(|| Unread::new(Effect::Misses(unmatched), reason, COPY_THE_STAMP)),
        });
    }

    let reason = "the actions do not carry their observations' stamps, so the delay is only a lower bound";
    let is_after = |(observation, action): (&Message, &Message)| observation.logged_ns <= action.logged_ns;
    if observations.len() == actions.len() && observations.iter().zip(actions).all(is_after) {
        let advice = format!(
            "{COPY_THE_STAMP} If the first action answers the first observation, and so on, give --in-order."
        );
        return Ok(Matching {
            answered: in_order,
            note: "There are as many actions as observations, so they are matched in order.",
            unread: Some(Unread::new(Effect::Anything, reason, advice)),
        });
    }
    let advice = format!("{COPY_THE_STAMP} To judge only the rate of the actions, drop --from-topic.");
    Ok(Matching {
        answered: actions.iter().map(latest).collect(),
        note: "Each action is matched with the last observation before it. The true delay may be longer.",
        unread: Some(Unread::new(Effect::Anything, reason, advice)),
    })
}

/// A policy cannot answer an observation that never came.
fn note_on_gaps(observations: &[Message], answered: &[Option<usize>], topic: &str) -> Option<String> {
    let places: Vec<usize> = answered.iter().flatten().copied().collect();
    let between_ms = |a: usize, b: usize| milliseconds(&observations[a], &observations[b]);
    let usual_ms = median(places.array_windows().filter(|[a, b]| a < b).map(|&[a, b]| between_ms(a, b)))?;
    let gaps: Vec<[usize; 2]> = places
        .array_windows()
        .copied()
        .filter(|&[a, b]| between_ms(a, b) > GAP_INTERVALS * usual_ms)
        .collect();
    let is_the_topics = |&&[a, b]: &&[usize; 2]| {
        (a..b).any(|place| between_ms(place, place + 1) > between_ms(a, b) - usual_ms)
    };
    match gaps.iter().filter(is_the_topics).count() {
        0 => None,
        all if all == gaps.len() => {
            Some(format!("Every gap between actions is a gap of {topic}: no observation came."))
        }
        some => Some(format!(
            "Of the {} gaps between actions, {some} are gaps of {topic}: no observation came.",
            gaps.len()
        )),
    }
}
