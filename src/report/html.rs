//! A page as one HTML file that needs no network and no script.

use anyhow::Result;
use rayon::prelude::*;
use vlaprof_verdict::Verdict;

use super::outline::{Outline, Section};
use super::page::{KeyFigure, Page, Table};
use super::plots::{self, Chart, Format};
use crate::text::escape::{excerpt, markup};

const ALLOWED: &str = "default-src 'none'; style-src 'unsafe-inline'; font-src data:";
const STYLE: &str = include_str!("../../assets/report.css");
/// The first table is whole. These keep a page of thousands of variants small enough to send.
const MOST_ROWS_OF_OTHER_TABLES: usize = 200;
const MOST_CELL_CHARS: usize = 400;
/// A longer cell keeps a readable width, also on a phone.
const PROSE_CHARS: usize = 80;

pub fn render(page: &Page, outline: &Outline) -> Result<String> {
    let link = |section: &Section| format!("<a href=\"#{}\">{}</a>\n", anchor(section), section.title);
    let contents =
        element("nav aria-label=\"Contents\"", &outline.sections.iter().map(link).collect::<String>());
    let charts = figures(&outline.first_charts)?;
    // A chart with a row for each of many devices would push the contents out of sight.
    let is_tall = outline.first_charts.iter().any(|chart| chart.is_tall());
    let mut body = first_screen(page) + &if is_tall { contents + &charts } else { charts + &contents };
    for section in &outline.sections {
        body += &element(&format!("section id=\"{}\"", anchor(section)), &content(section, page)?);
    }
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{ALLOWED}\">\n\
         <title>{}</title>\n<style>\n{}\n{STYLE}</style>\n\
         </head>\n<body>\n<main>\n{body}</main>\n</body>\n</html>\n",
        markup(&page.title),
        plots::font_style()
    ))
}

/// `tag` may have attributes. An element without content is left out.
fn element(tag: &str, html: &str) -> String {
    let name = tag.split(' ').next().unwrap_or(tag);
    if html.is_empty() { String::new() } else { format!("<{tag}>{html}</{name}>\n") }
}

fn text(tag: &str, text: &str) -> String {
    element(tag, &markup(text))
}

/// No line breaks inside a flag.
fn command_words(command: &str) -> String {
    let word = |word: &str| {
        if word.starts_with("--") {
            format!("<span class=\"flag\">{}</span>", markup(word))
        } else {
            markup(word)
        }
    };
    command.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// A command of ours between backticks becomes code.
fn prose(sentence: &str) -> String {
    let command =
        sentence.split_once("`vlaprof ").and_then(|(before, rest)| Some((before, rest.split_once('`')?)));
    match command {
        Some((before, (flags, after))) => {
            format!("{}<kbd>vlaprof {}</kbd>{}", markup(before), command_words(flags), prose(after))
        }
        None => markup(sentence),
    }
}

fn anchor(section: &Section) -> String {
    section.title.to_lowercase().replace(' ', "-")
}

fn first_screen(page: &Page) -> String {
    let overview = &page.overview;
    let word = page.verdict.map(|verdict| verdict.as_ref().to_owned()).unwrap_or_default();
    let badge = text(&format!("span class=\"badge {word}\""), &word.to_uppercase());
    let tile = |KeyFigure { name, value, note }: &KeyFigure| {
        element(
            "div",
            &(text("dt", name) + &text("dd", value) + &element("dd class=\"note\"", &command_words(note))),
        )
    };
    let advice: String = page.first_advice().iter().map(|advice| element("p", &prose(advice))).collect();
    let parts = [
        element(
            "p class=\"subject\"",
            &(text("span", &page.title) + &text("span class=\"note\"", &overview.dateline())),
        ),
        element("h1", &(badge + &markup(&overview.answer))),
        text("p class=\"evidence\"", &page.evidence()),
        element("dl class=\"figures\"", &overview.figures.iter().map(tile).collect::<String>()),
        element(&format!("div class=\"advice {word}\""), &advice),
    ];
    element("header", &parts.concat())
}

fn content(section: &Section, page: &Page) -> Result<String> {
    let point = |(code, sentence): &(Option<String>, String)| {
        element("li", &(text("code", code.as_deref().unwrap_or_default()) + &prose(sentence)))
    };
    let mut html =
        text("h2", section.title) + &element("ul", &section.points.iter().map(point).collect::<String>());
    html += &figures(&section.charts)?;
    for &table in &section.tables {
        let is_first = page.tables.first().is_some_and(|first| std::ptr::eq(first, table));
        let grid = grid(table, if is_first { usize::MAX } else { MOST_ROWS_OF_OTHER_TABLES });
        html += &match table.is_detail {
            true => element("details", &(text("summary", &table.title) + &grid)),
            false => element("div class=\"table\"", &(text("h3", &table.title) + &grid)),
        };
    }
    if !section.links.is_empty() {
        let link =
            |(name, address): &(String, String)| text(&format!("a href=\"{}\"", markup(address)), name);
        let links: String = section.links.iter().map(link).collect();
        html += &element("p class=\"links\"", &format!("Each run's own report:\n{links}"));
    }
    let facts: String =
        section.facts.iter().map(|(name, value)| text("dt", name) + &text("dd", value)).collect();
    html += &element("dl class=\"facts\"", &facts);
    html.extend(
        section
            .command
            .iter()
            .map(|(heading, command)| text("h3", heading) + &element("pre", &command_words(command))),
    );
    Ok(html)
}

/// Each chart is drawn for a wide and for a narrow screen, and the style sheet shows one.
fn figures(charts: &[&Chart]) -> Result<String> {
    let figure = |chart: &&Chart| {
        let format = if charts.len() == 1 { Format::ALONE } else { Format::BESIDE_ANOTHER };
        let drawings = plots::svg(chart, format)? + &plots::svg(chart, Format::PHONE)?;
        Ok(element("figure", &(text("h3", &chart.title) + &drawings + &text("figcaption", &chart.caption))))
    };
    let figures: Vec<String> = charts.par_iter().map(figure).collect::<Result<_>>()?;
    Ok(element("div class=\"charts\"", &figures.concat()))
}

fn grid(table: &Table, most_rows: usize) -> String {
    let is_numeric: Vec<bool> = (0..table.headers.len()).map(|column| table.is_numeric(column)).collect();
    let header = |(name, &is_numeric): (&String, &bool)| {
        let class = if is_numeric { " class=\"number\"" } else { "" };
        format!("<th{class}>{}</th>", markup(&excerpt(name, MOST_CELL_CHARS)))
    };
    let row = |cells: &Vec<String>| {
        let cells = cells.iter().enumerate().map(|(column, own)| cell(own, column, is_numeric[column]));
        element("tr", &cells.collect::<String>())
    };
    let head = element("tr", &table.headers.iter().zip(&is_numeric).map(header).collect::<String>());
    let rows: String = table.rows.iter().take(most_rows).map(row).collect();
    let whole = element("table", &(element("thead", &head) + &element("tbody", &rows)));
    let mut html = element("div class=\"scrolls\"", &whole);
    if table.rows.len() > most_rows {
        html +=
            &text("p class=\"key\"", &format!("And {} more, in report.md.", table.rows.len() - most_rows));
    }
    html + &text("p class=\"key\"", &table.key)
}

fn cell(content: &str, column: usize, is_numeric: bool) -> String {
    let shown = markup(&excerpt(content, MOST_CELL_CHARS));
    let verdicts = [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive];
    // The first column has names, which may be any word.
    if column > 0 && verdicts.iter().any(|verdict| verdict.as_ref() == content) {
        return format!("<td class=\"{shown}\">{shown}</td>");
    }
    match shown.split_once(" [") {
        _ if content.len() > PROSE_CHARS || content.contains("://") => {
            format!("<td class=\"prose\">{shown}</td>")
        }
        _ if !is_numeric => format!("<td>{shown}</td>"),
        Some((value, interval)) => format!("<td class=\"number\">{value} <small>[{interval}</small></td>"),
        None => format!("<td class=\"number\">{shown}</td>"),
    }
}
