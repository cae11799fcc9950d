//! ROS 2 bags in MCAP: the rate of a topic, and the delay from an observation to its action.

mod delays;
mod folder;
mod messages;
mod stamps;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use vlaprof_text::escape::line;
use vlaprof_text::number::{counted, short};
use vlaprof_text::suggestion;

use self::messages::{Bag, Message};
use crate::calls::note_on_ticks;
use crate::input::Input;
use crate::log::{Call, Effect, Log, Numbers, Span, Unread};
use crate::options::{TableOptions, flag};

/// At each end, a recording may have no actions for this share of the loop's time, since it may be started by hand.
const MOST_SILENCE: f64 = 0.05;
const CLOCK_TOPIC: &str = "/clock";

pub fn read_folder(folder: &Path, options: &TableOptions) -> Result<Log> {
    read(folder::parts(folder)?.iter().map(|file| Input::open(file)), options)
}

pub fn read(files: impl IntoIterator<Item = Result<Input>>, options: &TableOptions) -> Result<Log> {
    ensure!(!options.reshapes(), "a bag has topics, not columns; choose with --topic and --from-topic");
    let wanted: Vec<&String> = options.topic.iter().chain(&options.from_topic).collect();
    ensure!(
        !matches!(wanted[..], [a, b] if is_same_topic(a, b)),
        "--topic and --from-topic are the same; drop the second"
    );
    let mut bag = Bag::default();
    for file in files {
        bag.add(file?, |topic| {
            topic == CLOCK_TOPIC || wanted.iter().any(|wanted| is_same_topic(topic, wanted))
        })?;
    }
    let Some(topic) = &options.topic else {
        bail!(
            "choose the topic of the actions with --topic, and that of their observations with --from-topic. {}",
            listed(&bag)
        )
    };
    let actions = messages_of(&bag, topic)?;
    let mut log = match &options.from_topic {
        Some(from_topic) => delays::delays(&messages_of(&bag, from_topic)?, &actions, options)?,
        None => ticks(&actions, options)?,
    };
    if bag.is_cut_off {
        log.notes.push(
            "The bag has no end marker (was its recorder killed?). It is read as far as it goes.".into(),
        );
    }
    if !options.calls_only {
        weigh_silences(&bag, topic, &actions, &mut log);
    }
    log.unread.extend(sign_of_simulated_time(&bag, &actions).map(simulated_time));
    let mut flags = vec![flag("topic", topic)];
    flags.extend(options.from_topic.iter().map(|name| flag("from-topic", name)));
    flags.extend(options.in_order.then(|| "--in-order".into()));
    flags.extend(options.as_flags());
    log.facts = vec![
        ("Calls", format!("{} of {topic}", counted(actions.len(), "message"))),
        ("A call's time", log.notes[0].clone()),
        ("As flags", flags.join(" ")),
    ];
    Ok(log)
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

fn log_of(span: Span, starts_ms: Vec<f64>, times_ms: Vec<f64>, note: String) -> Log {
    let calls = (1..=times_ms.len() as u64).map(|number| Call { number, ..Call::default() }).collect();
    let mut columns = vec![Numbers::built_in("e2e_ms", "the delay", times_ms)];
    columns.extend((span != Span::Call).then(|| Numbers::built_in("start_ms", "the time", starts_ms)));
    Log {
        span,
        is_a_loop: span != Span::Call,
        calls,
        columns,
        row_noun: "message",
        notes: vec![note],
        ..Log::default()
    }
}

fn ticks(messages: &[Message], options: &TableOptions) -> Result<Log> {
    ensure!(
        !options.calls_only,
        "one topic shows only when the ticks came, not how long the calls took; add --from-topic, or drop --calls-only"
    );
    let intervals_ms: Vec<f64> =
        messages.array_windows().map(|[before, after]| milliseconds(before, after)).collect();
    let starts_ms =
        messages[..intervals_ms.len()].iter().map(|message| milliseconds(&messages[0], message)).collect();
    let note = note_on_ticks(&intervals_ms, options)?;
    Ok(log_of(Span::Interval, starts_ms, intervals_ms, note))
}

/// A loop that started late or died leaves no gap between its messages, only a silence before or after them.
fn weigh_silences(bag: &Bag, topic: &str, actions: &[Message], log: &mut Log) {
    let (first_ns, last_ns) = (actions[0].logged_ns, actions[actions.len() - 1].logged_ns);
    let most_silence_s = (MOST_SILENCE * (last_ns - first_ns) as f64 / 1e9).max(1.0);
    // A topic with one message is a setting, and may carry an old time.
    let topics = || bag.topics.values().filter(|topic| topic.count > 1);
    let before_s =
        topics().map(|topic| first_ns.saturating_sub(topic.first_ns)).max().unwrap_or(0) as f64 / 1e9;
    let after_s = topics().map(|topic| topic.last_ns.saturating_sub(last_ns)).max().unwrap_or(0) as f64 / 1e9;
    if before_s > most_silence_s {
        let reason = format!("the bag runs for {} s before the first message of {topic}", short(before_s));
        let advice = "The loop may have hung. If it was started later on purpose, say so with --accept incomplete_run.";
        log.unread.push(Unread::new(Effect::Silence, reason, advice));
    }
    if after_s > most_silence_s {
        let reason = format!("the bag goes on for {} s after the last message of {topic}", short(after_s));
        let advice =
            "The loop may have died. If it was stopped on purpose, say so with --accept incomplete_run.";
        log.unread.push(Unread::new(Effect::Silence, reason, advice));
    }
}

/// With `--use-sim-time`, rosbag2 logs each message at the time of `/clock`, and keeps the real time as its sending time.
fn sign_of_simulated_time(bag: &Bag, actions: &[Message]) -> Option<&'static str> {
    const SECOND_NS: u64 = 1_000_000_000;
    const YEAR_NS: u64 = 365 * 86_400 * SECOND_NS;
    let clock = bag.topics.get(CLOCK_TOPIC).map_or(&[][..], |topic| &topic.messages);
    let follows_the_clock =
        |tick: &&Message| tick.stamp_ns.is_some_and(|ns| ns.abs_diff(tick.logged_ns) < SECOND_NS);
    if 2 * clock.iter().filter(follows_the_clock).count() > clock.len() {
        return Some("the bag's times are those of /clock");
    }
    let (first, last) = (&actions[0], &actions[actions.len() - 1]);
    let (logged_ns, published_ns) =
        (last.logged_ns - first.logged_ns, last.published_ns.abs_diff(first.published_ns));
    let is_slowed = published_ns.saturating_sub(logged_ns) > SECOND_NS.max(logged_ns / 20);
    let starts_at_zero = first.logged_ns < YEAR_NS && first.published_ns > 30 * YEAR_NS;
    (is_slowed || starts_at_zero).then_some("the recorder's clock disagrees with the sender's")
}

fn simulated_time(sign: &str) -> Unread {
    let reason = format!("{sign}, so this may be simulated time, which waits for the policy");
    let advice =
        "Record the bag without --use-sim-time. If its times are real, give --accept unread_evidence.";
    Unread::new(Effect::Anything, reason, advice)
}
