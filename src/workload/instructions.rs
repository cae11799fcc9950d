//! Base instructions: the embedded set, or a user's file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::settings::MAX_ROWS;
use crate::text::delimited::Delimited;
use crate::text::{self, MIB};

const EMBEDDED: &str = include_str!("../../variants/instructions.txt");
const MAX_FILE_BYTES: u64 = 64 * MIB;
/// The names of a column or key that holds instructions, the likeliest first.
const KEYS: [&str; 7] =
    ["instruction", "instructions", "language_instruction", "task", "tasks", "prompt", "text"];

pub fn load(path: Option<&Path>) -> Result<Vec<String>> {
    let Some(path) = path else { return Ok(plain_lines(EMBEDDED)) };
    let bytes = text::read_bytes(path, MAX_FILE_BYTES)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let tasks = if bytes.starts_with(vlaprof_logs::PARQUET_MAGIC) {
        from_parquet(bytes).and_then(checked)
    } else {
        parse(&text::decode(&bytes), matches!(&*extension, "csv" | "tsv"))
    };
    tasks.with_context(|| format!("cannot use the instructions in {}", path.display()))
}

/// LeRobot's `tasks.parquet` has them in its pandas index, whose name varies.
fn from_parquet(bytes: Vec<u8>) -> Result<Vec<String>> {
    let table = vlaprof_logs::parquet::read(bytes, MAX_ROWS, &|_| true)?;
    let texts = table.columns().iter().filter_map(|column| column.str().ok());
    let texts = texts.min_by_key(|texts| key_rank(texts.name()).unwrap_or(KEYS.len()));
    Ok(texts.context("it has no column of text")?.iter().map(|text| text.unwrap_or("").to_owned()).collect())
}

fn key_rank(name: &str) -> Option<usize> {
    KEYS.iter().position(|key| name.trim().replace(' ', "_").eq_ignore_ascii_case(key))
}

fn parse(text: &str, is_named_a_table: bool) -> Result<Vec<String>> {
    let start = text.trim_start();
    let is_json = start.starts_with('{')
        || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['"', '{', ']']));
    let tasks = if is_json {
        from_json(text)?
    } else {
        text::check_line_lengths(text)?;
        from_table(text, is_named_a_table)?.unwrap_or_else(|| plain_lines(text))
    };
    checked(tasks)
}

fn checked(tasks: Vec<String>) -> Result<Vec<String>> {
    if let Some(index) = tasks.iter().position(|task| task.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
        anyhow::bail!("instruction {} is not UTF-8 text; save the file as UTF-8", index + 1);
    }
    // Any run of white space, no-break spaces too, is one space to a reader and should be to a tokenizer.
    let tasks: Vec<String> =
        tasks.iter().map(|task| task.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    ensure!(!tasks.is_empty(), "it contains no instruction; write one on each line");
    ensure!(
        2 * tasks.iter().filter(|task| is_text(task)).count() > tasks.len() || tasks.contains(&String::new()),
        "it contains numbers, and no column of text; give the instructions in words, one on each line"
    );
    match tasks.iter().position(String::is_empty) {
        Some(index) => anyhow::bail!("instruction {} is empty; fill it in or remove it", index + 1),
        None => Ok(tasks),
    }
}

/// Words, and not an id, a flag or a row of numbers.
fn is_text(task: &str) -> bool {
    let is_value = |cell: &str| {
        let cell = cell.trim().to_lowercase();
        !cell.contains(char::is_alphabetic) || cell.parse::<f64>().is_ok() || cell.parse::<bool>().is_ok()
    };
    !task.split([',', ';', '\t', ' ']).all(is_value)
}

fn plain_lines(text: &str) -> Vec<String> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect()
}

/// `None` for a plain list.
fn from_table(text: &str, is_named_a_table: bool) -> Result<Option<Vec<String>>> {
    let Some(table) = Delimited::find(text, |name| key_rank(name).is_some()) else { return Ok(None) };
    let ranked =
        table.headers.iter().enumerate().filter_map(|(column, name)| Some((key_rank(name)?, column)));
    let Some((_, column)) = ranked.min() else {
        ensure!(
            !is_named_a_table || table.headers.len() == 1,
            "no column is named instruction, task, prompt or text; give one column such a name"
        );
        return Ok(None);
    };
    // In a list, "# Tasks" is a comment and "wait, task" an instruction: only a first line is a header.
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or("");
    if !is_named_a_table
        && !first_line.split([',', ';', '\t']).any(|name| key_rank(name.trim_matches('"')).is_some())
    {
        return Ok(None);
    }
    let mut tasks = Vec::new();
    table.for_each_row(|line, cells| {
        ensure!(!cells.get(column).is_empty(), "line {line} has no instruction; fill it in or remove it");
        tasks.push(cells.get(column).to_owned());
        Ok(())
    })?;
    Ok(Some(tasks))
}

fn from_json(text: &str) -> Result<Vec<String>> {
    let mut tasks = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        collect(&value.context("it is not valid JSON")?, &mut tasks)?;
    }
    Ok(tasks)
}

fn collect(value: &Value, tasks: &mut Vec<String>) -> Result<()> {
    let inner = match value {
        Value::String(task) => {
            tasks.push(task.clone());
            return Ok(());
        }
        Value::Array(items) => return items.iter().try_for_each(|item| collect(item, tasks)),
        Value::Object(record) => record
            .iter()
            .filter_map(|(key, value)| Some((key_rank(key)?, value)))
            .min_by_key(|(rank, _)| *rank),
        _ => None,
    };
    let missing =
        || format!("record {} has no text under instruction, task, prompt or text", tasks.len() + 1);
    collect(inner.with_context(missing)?.1, tasks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_set_is_large_and_varied() {
        let tasks = load(None).unwrap();
        let verbs: std::collections::HashSet<_> = tasks.iter().map(|task| task.split(' ').next()).collect();
        assert!(tasks.iter().collect::<std::collections::HashSet<_>>().len() >= 128 && verbs.len() > 60);
    }

    #[test]
    fn every_form_gives_the_same_tasks() {
        for (text, is_table) in [
            ("# Tasks\n\n  lift it,  gently \nwave\n", false),
            ("Kitchen set\n\n;Instruction\n0;lift it, gently\n;\n1;wave\n", true),
            ("id,task\n1,\"lift it, gently\"\n2,wave", true),
            ("instruction\nlift it, gently\nwave", false),
            ("{\"task_index\": 0, \"task\": \"lift it, gently\"}\n\n{\"task\": \"wave\"}\n", false),
            ("[\"lift it, gently\", \"wave\"]", false),
        ] {
            assert_eq!(parse(text, is_table).unwrap(), ["lift it, gently", "wave"], "{text}");
        }
        for numbers in ["task\n1\n2\n", "id,task\n0,3\n1,4e-2\n", "x\n0.5\n0.25\n", "a,b\n1,2\n3,4\n"] {
            assert!([true, false].iter().all(|&is_table| parse(numbers, is_table).is_err()), "{numbers}");
        }
        assert!(parse("a,b\n1,2\n", true).is_err() && parse("\n# nothing\n", false).is_err());
    }
}
