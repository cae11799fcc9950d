//! What a program printed, as a table. The calls are the lines of one form, or those that `--pattern` matches.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use vlaprof_text::escape::excerpt;

use crate::forms::{Form, weigh_others};
use crate::line::{Line, STAMP_COLUMN};
use crate::names::{AVERAGE_WORDS, FAILURE_WORDS};
use crate::options::{TableOptions, flag};
use crate::table::{BARE_COLUMN, Table};

/// In a longer log, one line alone cannot be the calls.
const MOST_LINES_BESIDE_ONE_CALL: usize = 10;
const OVERRUN_WORDS: &str = "overran overrun exceeds missed slow slower late behind";

/// tqdm draws its bar in front of whatever is printed next.
static PROGRESS_BAR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[\w ]+:)? *\d+%\|[^|]*\| *\d+/\d+ \[[^\]]*\]").expect("the pattern is valid")
});

pub fn read(text: &str, options: &TableOptions) -> Result<Table> {
    // pandas heads a series with the number of its column.
    let is_series = text.strip_prefix("0\n").is_some_and(|rest| rest.lines().all(|line| line.contains('.')));
    let without_bar = |line| PROGRESS_BAR.find(line).map_or(line, |bar| &line[bar.end()..]);
    let numbered = text.lines().map(|line| without_bar(line).trim()).zip(1..).skip(usize::from(is_series));
    let lines: Vec<(&str, u64)> =
        numbered.filter(|(line, _)| !line.is_empty() && !options.ignores_line(line)).collect();
    let pattern = options.pattern.as_ref();

    let (mut forms, mut is_call) = (IndexMap::new(), vec![false; lines.len()]);
    for (place, &(text, _)) in lines.iter().enumerate() {
        let found = pattern.and_then(|pattern| pattern.captures(text));
        is_call[place] = found.is_some();
        if found.as_ref().is_some_and(|found| found.name("error").is_some()) {
            continue;
        }
        let line = Line::parse(&found.as_ref().map_or(text.into(), |found| text.replacen(&found[0], " ", 1)));
        let (words, is_matched, values) = (line.form, found.is_some(), line.values.len());
        let form = forms.entry((words.join(" "), is_matched));
        let form = form.or_insert(Form {
            words,
            example: text,
            first_line: lines[place].1,
            places: Vec::new(),
            longest_ms: None,
            values,
            is_matched,
        });
        form.places.push(place);
        form.longest_ms = form.longest_ms.into_iter().chain(line.longest_ms).reduce(f64::max);
    }
    // The calls' form comes first.
    let mut forms: Vec<Form> = forms.into_values().collect();
    let is_timed = |form: &Form| {
        form.longest_ms.is_some() && (form.places.len() > 1 || lines.len() < MOST_LINES_BESIDE_ONE_CALL)
    };
    forms.sort_by_key(|form| {
        std::cmp::Reverse((
            form.is_matched,
            !form.is_matched && is_timed(form),
            form.values > 0 || form.is_matched,
            form.places.len(),
        ))
    });
    let has_calls_form = pattern.is_none() || forms.first().is_some_and(|form| form.is_matched);
    let (calls, others) = forms.split_at(usize::from(has_calls_form).min(forms.len()));
    if pattern.is_none() {
        let calls = calls.first().filter(|form| form.values > 0);
        let calls = calls.context(
            "it has no rows with a time; a table needs a first line that names the columns, such as e2e_ms",
        )?;
        check(calls, others)?;
        for &place in &calls.places {
            is_call[place] = true;
        }
    }
    ensure!(is_call.contains(&true), "--pattern matches no line; check it against one of the calls' lines");

    let mut table = Table::new("line");
    for (&(text, number), _) in lines.iter().zip(&is_call).filter(|(_, is_call)| **is_call) {
        table.add_row(number)?;
        let values = match pattern.and_then(|pattern| Some((pattern, pattern.captures(text)?))) {
            Some((pattern, found)) => matched_values(pattern, &found, text),
            None => Line::parse(text).values,
        };
        for (name, value) in values {
            table.set(&name, &value)?;
        }
    }
    table.unread.extend(calls.first().and_then(|calls| weigh_others(calls, others, &is_call, pattern)));
    table.finish()
}

/// Refuses lines that cannot stand for every call.
fn check(calls: &Form, others: &[Form]) -> Result<()> {
    let (example, as_pattern) = (excerpt(calls.example, 120), flag("pattern", &calls.pattern()));
    ensure!(
        calls.values == 1
            || calls.longest_ms.is_some()
            || calls.words.iter().any(|word| !word.starts_with('#')),
        "it has no header; add a first line that names the columns, such as timestamp,latency_ms"
    );
    ensure!(
        !calls.has_word(AVERAGE_WORDS),
        "its lines, such as {example:?}, seem to be averages, which do not show the slowest calls; per-call times are \
         needed. If each line is one call after all, give {as_pattern}"
    );
    ensure!(
        !calls.has_word(FAILURE_WORDS) && !calls.has_word(OVERRUN_WORDS),
        "its lines, such as {example:?}, seem to be printed only when a call overruns or fails; log every call, or \
         use `vlaprof record`. If every good call prints this line, give {as_pattern}"
    );
    let is_a_twin =
        |form: &&Form| form.longest_ms.is_some() && 10 * form.places.len() >= 9 * calls.places.len();
    if let Some(twin) = others.first().filter(is_a_twin) {
        let all = || others.iter().chain([calls]);
        let flags = |own: &Form, other: &Form| {
            format!(
                "{} {}",
                flag("pattern", &own.pattern()),
                flag("ignore-lines", &other.pattern_among(all()))
            )
        };
        bail!(
            "each call seems to print two timed lines, which is ambiguous. If the calls are like {example:?}, give \
             {}. If they are like {:?}, give {}. If they are separate streams, match both with \
             --pattern, and name the part that differs with a group and --by.",
            flags(calls, twin),
            excerpt(twin.example, 120),
            flags(twin, calls)
        );
    }
    Ok(())
}

/// The named groups, and the values in the rest of the line. A failure's line keeps only its clock.
fn matched_values(pattern: &Regex, found: &Captures, line: &str) -> Vec<(String, String)> {
    let (mut rest, mut values) = (line.as_bytes().to_vec(), Vec::new());
    for name in pattern.capture_names().flatten() {
        values.push((name.to_owned(), found.name(name).map_or("", |group| group.as_str()).to_owned()));
        rest[found.name(name).map_or(0..0, |group| group.range())].fill(b'|');
    }
    let is_a_failure = found.name("error").is_some();
    let mut own = Line::parse(&String::from_utf8_lossy(&rest)).values;
    own.retain(|(name, _)| values.iter().all(|(group, _)| group != name));
    own.retain(|(name, _)| !is_a_failure || name == STAMP_COLUMN || name == BARE_COLUMN);
    [own, values].concat()
}
