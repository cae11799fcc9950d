//! Keeps the manual's reference of commands current. `VLAPROF_TEST_UPDATE=1` writes it anew.

use clap::{Arg, Command, CommandFactory};
use indexmap::IndexMap;

use super::Cli;

const INTRODUCTION: &str = "# Commands and flags

This page is generated from the program: `VLAPROF_TEST_UPDATE=1 cargo test --release --lib reference` writes it.
Every command takes `--verbose`, which prints every table and every warning, and `--help`.

The exit status is 0 for done or pass, 1 for fail, 2 for an error, 3 for inconclusive, and 130 after Ctrl-C.
";

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('<', "&lt;").replace('*', "\\*")
}

fn row(flag: &Arg) -> String {
    let takes_a_value = flag.get_action().takes_values();
    let own_name = || flag.get_id().as_str().to_uppercase();
    let value = flag.get_value_names().map_or_else(own_name, |names| names[0].to_string());
    let name = match flag.get_long() {
        Some(long) if flag.is_require_equals_set() => format!("--{long}[={value}]"),
        Some(long) if takes_a_value => format!("--{long} {value}"),
        Some(long) => format!("--{long}"),
        None => value,
    };
    let mut meaning = flag.get_help().map(|help| cell(&help.to_string()) + ".").unwrap_or_default();
    let choices: Vec<String> =
        flag.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())).collect();
    if takes_a_value && !choices.is_empty() {
        meaning += &format!(" One of {}.", choices.join(", "));
    }
    let default = flag.get_default_values().first().filter(|_| takes_a_value);
    let default = default.map(|value| format!("`{}`", value.to_string_lossy())).unwrap_or_default();
    format!("| `{name}` | {} | {default} |\n", meaning.trim())
}

/// `printed` has the command under which each table first stood, so that a shared one is not repeated.
fn section(command: &Command, printed: &mut IndexMap<String, String>) -> String {
    let (name, about) =
        (command.get_name(), command.get_about().map(ToString::to_string).unwrap_or_default());
    let mut text = format!("\n## {name}\n\n{about}.\n");
    text.extend(command.get_after_help().map(|examples| format!("\n```text\n{examples}\n```\n")));
    let mut groups: IndexMap<&str, String> = IndexMap::new();
    for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
        *groups.entry(flag.get_help_heading().unwrap_or("Main flags")).or_default() += &row(flag);
    }
    for (heading, rows) in groups {
        match printed.get(&rows) {
            Some(first) => text += &format!("\n**{heading}:** as for [{first}](#{first}).\n"),
            None => {
                text += &format!("\n**{heading}**\n\n| flag | meaning | default |\n|---|---|---|\n{rows}")
            }
        }
        printed.entry(rows).or_insert_with(|| name.to_owned());
    }
    text
}

#[test]
fn the_reference_of_commands_is_current() {
    let (program, mut printed) = (Cli::command(), IndexMap::new());
    let commands = program.get_subcommands().filter(|command| !command.is_hide_set());
    let text =
        INTRODUCTION.to_owned() + &commands.map(|command| section(command, &mut printed)).collect::<String>();
    crate::assert_page_is_current("docs/reference/commands.md", &text);
}
