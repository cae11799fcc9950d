//! A user who pastes the flags that a message suggests, and answers its questions truthfully.

use regex::Regex;

use super::writers::Knowledge;

/// The flags in a text, as `--name=value` without a shell's quotes.
pub fn flags_in(text: &str) -> Vec<String> {
    thread_local! {
        static FLAG: Regex =
            Regex::new(r#"--calls-only|(--[a-z-]+) ((?:'[^']*'|"[^"]*"|[^\s.,;]|[.,][^\s])+)"#).unwrap();
    }
    let word = |found: regex::Captures| match found.get(1) {
        Some(name) => format!("{}={}", name.as_str(), shlex::split(&found[2]).unwrap().concat()),
        None => found[0].to_owned(),
    };
    FLAG.with(|flag| flag.captures_iter(text).map(word).collect())
}

/// The flags of `message` that are true, with the true names in place of `NAME` and `VALUE`.
pub fn follow(message: &str, known: &Knowledge) -> Vec<String> {
    let mut flags: Vec<String> = flags_in(message).iter().filter_map(|flag| if_true(flag, known)).collect();
    flags.sort();
    flags.dedup();
    flags
}

fn if_true(flag: &str, known: &Knowledge) -> Option<String> {
    let (name, value) = flag.split_once('=')?;
    let is = |column: &str, own: Option<&str>| column.rsplit('.').next() == own;
    let outcome = known.outcome.map(|outcome| outcome.0);
    let is_one_a_success = known.outcome.is_some_and(|outcome| outcome.1 == "1");
    let is_true = match (name, value.split_once('=').unwrap_or((value, ""))) {
        ("--unit", _) => return Some(format!("--unit={}", known.unit)),
        ("--map", ("e2e_ms", "NAME")) => return Some(format!("--map=e2e_ms={}", known.latency)),
        ("--success", (column, _)) if is(column, outcome) => {
            return Some(format!("--success={column}={}", known.outcome?.1));
        }
        ("--ignore", _) => {
            let is_other = |column: &&str| known.other_columns.iter().any(|other| is(column, Some(other)));
            let others: Vec<&str> = value.split(',').filter(is_other).collect();
            return (!others.is_empty()).then(|| format!("--ignore={}", others.join(",")));
        }
        ("--map", ("e2e_ms", column)) => is(column, Some(&known.latency)),
        ("--map", ("timestamp" | "start_ms", column)) => is(column, known.clock),
        ("--map", ("success", column)) => {
            is(column, outcome) && (is_one_a_success || column.ends_with("success"))
        }
        ("--map", ("error", column)) => is(column, outcome) && !is_one_a_success,
        ("--pattern", _) => value.contains("<error>") == known.has_failure_lines,
        ("--ignore-lines", _) => !known.has_failure_lines,
        // Every file here is one loop's, and none a benchmark's.
        _ => false,
    };
    is_true.then(|| flag.into())
}
