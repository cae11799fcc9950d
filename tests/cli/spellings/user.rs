//! A user who pastes the flags that a message suggests, and answers its questions truthfully.

use regex::Regex;

use super::writers::Knowledge;

/// The flags and their values in a text, without a shell's quotes.
pub fn flags_in(text: &str) -> Vec<(String, String)> {
    thread_local! {
        static FLAG: Regex =
            Regex::new(r"--(calls-only)|--([a-z-]+) (?:'([^']*)'|(\S*[^\s.,;]))").unwrap();
    }
    let pair = |found: regex::Captures| {
        let group = |numbers: [usize; 2]| {
            numbers.iter().find_map(|&number| found.get(number)).map_or("", |group| group.as_str())
        };
        (group([1, 2]).to_owned(), group([3, 4]).to_owned())
    };
    FLAG.with(|flag| flag.captures_iter(text).map(pair).collect())
}

/// One set of flags for each sentence of `message` that can be followed.
pub fn ways_to_follow(message: &str, known: &Knowledge) -> Vec<Vec<(String, String)>> {
    let mut ways = Vec::new();
    for sentence in message.split(". ").flat_map(|sentence| sentence.split(", and ")) {
        let has_a_condition = ["If ", "if ", "For ", "for "].iter().any(|word| sentence.contains(word));
        let flags = flags_in(sentence).into_iter().filter_map(|(name, value)| fill_in(name, value, known));
        let flags: Vec<(String, String)> = flags.collect();
        if !flags.is_empty()
            && (!has_a_condition || flags.iter().all(|(name, value)| is_true(name, value, known)))
        {
            ways.push(flags);
        }
    }
    ways
}

/// Puts the true names in place of `NAME` and `VALUE`.
fn fill_in(name: String, value: String, known: &Knowledge) -> Option<(String, String)> {
    let value = match (name.as_str(), value.split_once('=')) {
        ("unit", _) => known.unit.into(),
        ("map", Some(("e2e_ms", "NAME"))) if !known.latency.is_empty() => format!("e2e_ms={}", known.latency),
        ("map", Some(("start_ms", "NAME"))) if !known.is_stamped_at_the_end => {
            format!("start_ms={}", known.clock?)
        }
        ("map", Some(("end_ms", "NAME"))) if known.is_stamped_at_the_end => {
            format!("end_ms={}", known.clock?)
        }
        ("success", Some((column, "VALUE"))) => format!("{column}={}", known.outcome?.1),
        _ if value.contains("NAME") || value.contains("VALUE") || value.contains("COLUMN") => return None,
        _ => value,
    };
    Some((name, value))
}

fn is_true(flag: &str, value: &str, known: &Knowledge) -> bool {
    let is = |column: &str, own: Option<&str>| column.rsplit('.').next() == own;
    let outcome = known.outcome.map(|outcome| outcome.0);
    let is_one_a_success = known.outcome.is_some_and(|outcome| outcome.1 == "1");
    match (flag, value.split_once('=').unwrap_or((value, ""))) {
        ("unit", _) => true,
        ("map", ("e2e_ms", column)) => is(column, Some(&known.latency)),
        ("map", ("start_ms", column)) => is(column, known.clock),
        ("map", ("success", "")) => outcome.is_none(),
        ("map", ("error", "")) => outcome.is_none() && !known.has_failure_lines,
        ("map", ("success", column)) => {
            is(column, outcome) && (is_one_a_success || column.ends_with("success"))
        }
        ("map", ("error", column)) => is(column, outcome) && !is_one_a_success,
        ("success", (column, success)) => {
            is(column, outcome) && known.outcome.is_some_and(|own| own.1 == success)
        }
        ("ignore", (column, _)) => {
            !is(column, known.clock) && !is(column, outcome) && !is(column, Some(&known.latency))
        }
        ("pattern", _) => value.contains("<error>") == known.has_failure_lines,
        ("accept", _) => !known.has_failure_lines && outcome.is_none(),
        // Every file here is a loop's, and none a benchmark's.
        _ => false,
    }
}
