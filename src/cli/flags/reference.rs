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

fn table(heading: &str, rows: &str) -> String {
    format!("\n{heading}\n\n| flag | meaning | default |\n|---|---|---|\n{rows}")
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_hide_set())
}

fn reference() -> String {
    let program = Cli::command();
    let commands = || program.get_subcommands().filter(|command| !command.is_hide_set());
    let mut commands_by_row: IndexMap<String, Vec<&str>> = IndexMap::new();
    for command in commands() {
        flags(command)
            .for_each(|flag| commands_by_row.entry(row(flag)).or_default().push(command.get_name()));
    }
    // A flag stands once, under the commands that have it.
    let mut groups: IndexMap<&[&str], String> = IndexMap::new();
    commands_by_row.iter().for_each(|(row, names)| *groups.entry(names).or_default() += row);
    let heading = |names: &[&str]| format!("Flags of {}", names.join(", "));
    let mut text = INTRODUCTION.to_owned();
    for command in commands() {
        let name = command.get_name();
        text += &format!(
            "\n## {name}\n\n{}.\n",
            command.get_about().map(ToString::to_string).unwrap_or_default()
        );
        text.extend(command.get_after_help().map(|examples| format!("\n```text\n{examples}\n```\n")));
        text.extend(groups.get(&[name][..]).map(|rows| table("Its own flags:", rows)));
        let shared = groups.keys().filter(|names| names.len() > 1 && names.contains(&name));
        let links: String =
            shared.map(|names| format!("- [{}](#flags-of-{})\n", heading(names), names.join("-"))).collect();
        if !links.is_empty() {
            text += &format!("\nIt also takes:\n\n{links}");
        }
    }
    text += "\n## Shared flags\n";
    let shared = groups.iter().filter(|(names, _)| names.len() > 1);
    text + &shared.map(|(names, rows)| table(&format!("### {}", heading(names)), rows)).collect::<String>()
}

#[test]
fn the_reference_of_commands_is_current() {
    crate::assert_page_is_current("docs/reference/commands.md", &reference());
}
