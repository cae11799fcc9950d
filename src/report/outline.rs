//! The order of a report's parts, which its HTML and its Markdown share.

use strum::VariantArray;

use super::page::{Page, Table, Topic};
use super::plots::Chart;
use crate::text::escape::shell;
use crate::text::secrets::scrub_command;

const CHARTS_ON_THE_FIRST_SCREEN: usize = 2;

pub struct Outline<'a> {
    pub first_charts: Vec<&'a Chart>,
    /// None is empty.
    pub sections: Vec<Section<'a>>,
}

#[derive(Default)]
pub struct Section<'a> {
    pub title: &'static str,
    /// Sentences, each with the code of its warning if it is one.
    pub points: Vec<(Option<String>, String)>,
    pub links: &'a [(String, String)],
    pub charts: Vec<&'a Chart>,
    /// The folded ones come last.
    pub tables: Vec<&'a Table>,
    pub facts: &'a [(String, String)],
    /// With its heading.
    pub command: Option<(&'static str, String)>,
}

impl<'a> Outline<'a> {
    pub fn new(page: &'a Page, charts: &'a [Chart]) -> Self {
        let mut first_charts: Vec<&Chart> = charts.iter().filter(|chart| !chart.says_nothing).collect();
        let later_charts = first_charts.split_off(CHARTS_ON_THE_FIRST_SCREEN.min(first_charts.len()));
        let plain = |text: &String| (None, text.clone());
        let findings = page.cause_sentences().iter().skip(1).chain(&page.findings).map(plain).collect();
        let warnings = page.other_warnings().map(|warning| {
            (Some(warning.code.to_string()), format!("{} {}", warning.message, warning.advice))
        });
        let warnings_title =
            if page.other_warnings().next().is_some() { "Warnings and notes" } else { "Notes" };
        let mut sections = vec![
            Section { title: "Findings", points: findings, ..Section::default() },
            Section {
                title: warnings_title,
                points: warnings.chain(page.notes.iter().map(plain)).collect(),
                ..Section::default()
            },
        ];
        let mut details = Section { title: "More tables", ..Section::default() };
        for &topic in Topic::VARIANTS {
            let tables = page.main_tables().chain(page.detail_tables()).filter(|table| table.topic == topic);
            let mut section = Section {
                title: title_of(topic),
                charts: later_charts.iter().copied().filter(|chart| chart.topic == topic).collect(),
                tables: tables.collect(),
                ..Section::default()
            };
            match topic {
                Topic::Latency => section.links = &page.links,
                Topic::Method => {
                    sections.push(std::mem::take(&mut details));
                    section.facts = &page.environment;
                    section.command = command(page);
                }
                _ if section.charts.is_empty() && section.tables.iter().all(|table| table.is_detail) => {
                    details.tables.append(&mut section.tables)
                }
                _ => {}
            }
            sections.push(section);
        }
        sections.retain(|own| {
            own.points.len() + own.charts.len() + own.tables.len() + own.facts.len() > 0
                || own.command.is_some()
        });
        Self { first_charts, sections }
    }
}

fn title_of(topic: Topic) -> &'static str {
    match topic {
        Topic::Latency => "Latency",
        Topic::Slopes => "Slopes",
        Topic::Stages => "Stages",
        Topic::Tail => "Tail and misses",
        Topic::Robot => "The robot",
        Topic::Memory => "Memory",
        Topic::Method => "Method and machine",
    }
}

fn command(page: &Page) -> Option<(&'static str, String)> {
    Some(match &page.command {
        Some(command) => ("To measure this again", scrub_command(command)),
        None => ("The command that made this report", scrub_command(&typed_command()?)),
    })
}

/// Without the flags that only say where its results went. `None` inside a user's own program.
fn typed_command() -> Option<String> {
    let mut arguments = std::env::args_os();
    std::path::Path::new(&arguments.next()?).file_stem().filter(|name| *name == "vlaprof")?;
    let mut words = vec!["vlaprof".to_owned()];
    // A resumed job takes its settings from its folder.
    let is_resumed = std::env::args_os().any(|argument| argument == "--resume");
    while let Some(argument) = arguments.next() {
        match argument.to_string_lossy().as_ref() {
            // What follows belongs to the recorded program.
            "--" => words.extend([argument.clone()].into_iter().chain(arguments.by_ref()).map(shell)),
            "--out" if !is_resumed => drop(arguments.next()),
            word if word.starts_with("--out=") && !is_resumed => {}
            "--json" | "--verbose" => {}
            word => words.push(shell(word)),
        }
    }
    Some(words.join(" "))
}
