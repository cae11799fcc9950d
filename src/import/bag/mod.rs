//! ROS 2 bags in MCAP: the rate of a topic, and the delay from an observation to its action.

mod messages;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::messages::{Bag, Message};
use super::input::{DB3_ADVICE, Input};
use super::options::TableOptions;
use super::settle::make_ticks;
use crate::schema::{Field, Row, WarningCode};
use crate::steps::{LogKind, StepsBuilder, Timings};
use crate::text::escape::line;
use crate::text::number::{counted, short};
use crate::text::suggestion;

/// A recording may go on for this share of its time after the last action, as when it is stopped by hand.
const MOST_FINAL_SILENCE: f64 = 0.05;

fn files_with(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_part = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && name.trim_end_matches(".zstd").ends_with(extension)
    };
    paths.filter(is_part).collect()
}

pub fn is_bag_folder(path: &Path) -> bool {
    [".mcap", ".db3"].iter().any(|extension| !files_with(path, extension).is_empty())
}

pub fn read_folder(folder: &Path, options: &TableOptions) -> Result<Timings> {
    let files = files_with(folder, ".mcap");
    ensure!(
        !files.is_empty(),
        "it is a ROS 2 bag in SQLite (.db3), which vlaprof does not read; {DB3_ADVICE}"
    );
    read(files.iter().map(|file| Input::open(file)), options)
}

pub fn read(files: impl IntoIterator<Item = Result<Input>>, options: &TableOptions) -> Result<Timings> {
    ensure!(!options.reshapes(), "a bag has topics, not columns; choose with --topic and --from-topic");
    let wanted: Vec<&String> = options.topic.iter().chain(&options.from_topic).collect();
    ensure!(
        !matches!(wanted[..], [a, b] if is_same_topic(a, b)),
        "--topic and --from-topic are the same; drop the second"
    );
    let mut bag = Bag::default();
    for file in files {
        bag.add(file?, |topic| wanted.iter().any(|wanted| is_same_topic(topic, wanted)))?;
    }
    let Some(topic) = &options.topic else {
        bail!(
            "choose the topic of the actions with --topic, and that of their observations with --from-topic. {}",
            listed(&bag)
        )
    };
    let actions = messages_of(&bag, topic)?;
    let mut timings = match &options.from_topic {
        Some(from_topic) => delays(&messages_of(&bag, from_topic)?, &actions)?,
        None => ticks(&actions, options)?,
    };
    if bag.is_cut_off {
        timings
            .notes
            .push("The bag has no end, as when its recorder is killed; it is read as far as it goes.".into());
    }
    if let Some(silence_s) = final_silence_s(&bag, &actions) {
        let reason = format!("the bag goes on for {} s after the last message of {topic}", short(silence_s));
        let advice =
            "The loop may have died. If it was stopped on purpose, say so with --accept incomplete_run.";
        timings.withhold(WarningCode::IncompleteRun, reason, advice);
    }
    Ok(timings)
}

fn is_same_topic(a: &str, b: &str) -> bool {
    a.trim_start_matches('/') == b.trim_start_matches('/')
}

fn listed(bag: &Bag) -> String {
    let mut text = if bag.topics.is_empty() { "It has no topics." } else { "Its topics:" }.to_owned();
    for (name, topic) in &bag.topics {
        let rate = topic.rate_hz().map(|hz| format!(", {} Hz", short(hz))).unwrap_or_default();
        text += &format!("\n  {}: {}{rate}", line(name), counted(topic.count as usize, "message"));
    }
    text
}

fn messages_of(bag: &Bag, wanted: &str) -> Result<Vec<Message>> {
    let (_, topic) = bag.topics.iter().find(|(name, _)| is_same_topic(name, wanted)).with_context(|| {
        format!(
            "it has no topic {wanted:?}.{} {}",
            suggestion(wanted, bag.topics.keys().map(String::as_str)),
            listed(bag)
        )
    })?;
    ensure!(
        topic.count >= 2,
        "{wanted} has {}, too few for a rate. {}",
        counted(topic.count as usize, "message"),
        listed(bag)
    );
    let mut messages = topic.messages.clone();
    messages.sort_by_key(|message| message.logged_ns);
    Ok(messages)
}

fn milliseconds(from: &Message, to: &Message) -> f64 {
    (i128::from(to.logged_ns) - i128::from(from.logged_ns)) as f64 / 1e6
}

fn blank_row() -> Row {
    Row { variant_id: "all".into(), ..Row::default() }
}

fn ticks(messages: &[Message], options: &TableOptions) -> Result<Timings> {
    let (mut steps, row) = (StepsBuilder::default(), blank_row());
    messages.iter().for_each(|_| steps.push(&row));
    let note = make_ticks(
        &mut steps,
        messages.iter().map(|message| milliseconds(&messages[0], message)).collect(),
        options,
    )?;
    Ok(Timings {
        notes: vec![note],
        ..Timings::new(steps.finish()?, LogKind::Ticks { jitter: options.jitter })
    })
}

fn delays(observations: &[Message], actions: &[Message]) -> Result<Timings> {
    let (answered, note) = match_up(observations, actions);
    let pairs: Vec<(&Message, &Message)> = answered
        .into_iter()
        .zip(actions)
        .filter_map(|(place, action)| Some((&observations[place?], action)))
        .collect();
    ensure!(!pairs.is_empty(), "no action comes after an observation; check --topic and --from-topic");
    // A call starts at its observation. Where several actions answer one, their own times keep the beat.
    let each_has_its_own = pairs.is_sorted_by(|a, b| a.0.logged_ns < b.0.logged_ns);
    let (mut steps, mut row) = (StepsBuilder::default(), blank_row());
    for (observation, action) in &pairs {
        row.readings[Field::StartMs] =
            Some(milliseconds(&observations[0], if each_has_its_own { observation } else { action }));
        row.readings[Field::E2eMs] = Some(Field::E2eMs.checked(milliseconds(observation, action))?);
        steps.push(&row);
    }
    Ok(Timings { notes: vec![note.into()], ..Timings::new(steps.finish()?, LogKind::Loop) })
}

/// For each action, the place of the observation that it answers; and how that is known.
fn match_up(observations: &[Message], actions: &[Message]) -> (Vec<Option<usize>>, &'static str) {
    let is_before = |place: &usize, action: &Message| observations[*place].logged_ns <= action.logged_ns;
    let latest = |action: &Message| {
        observations.partition_point(|seen| seen.logged_ns <= action.logged_ns).checked_sub(1)
    };
    let place_of_stamp: HashMap<u64, usize> =
        observations.iter().zip(0..).filter_map(|(seen, place)| Some((seen.stamp?, place))).collect();
    let by_stamp = |action: &Message| {
        place_of_stamp.get(&action.stamp?).copied().filter(|place| is_before(place, action))
    };
    let are_stamps_distinct = 2 * place_of_stamp.len() > observations.len();
    if are_stamps_distinct && 2 * actions.iter().filter_map(by_stamp).count() > actions.len() {
        let note =
            "A step runs from an observation to the action that carries its stamp, by the recorder's clock.";
        return (actions.iter().map(|action| by_stamp(action).or_else(|| latest(action))).collect(), note);
    }
    if observations.len() == actions.len()
        && actions.iter().enumerate().all(|(place, action)| is_before(&place, action))
    {
        let note = "The actions do not carry their observations' stamps, and are as many, so they are matched in order.";
        return ((0..actions.len()).map(Some).collect(), note);
    }
    let note = "The actions do not carry their observations' stamps, so each is matched with the last one before it. \
        That is the least that the delay can be: copy the stamp into the action's header to see it whole.";
    (actions.iter().map(latest).collect(), note)
}

/// A loop that died leaves no gap between its messages, only a silence after the last.
fn final_silence_s(bag: &Bag, actions: &[Message]) -> Option<f64> {
    let (first_ns, last_ns) = (actions.first()?.logged_ns, actions.last()?.logged_ns);
    let silence_s = (bag.topics.values().map(|topic| topic.last_ns).max()? - last_ns) as f64 / 1e9;
    (silence_s > (MOST_FINAL_SILENCE * (last_ns - first_ns) as f64 / 1e9).max(1.0)).then_some(silence_s)
}
