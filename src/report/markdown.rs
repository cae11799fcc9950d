//! A page as Markdown, beside its `plots/` folder.

use super::outline::Outline;
use super::page::{Page, Table};
use super::plots::Chart;
use crate::text::escape::markdown;

pub fn render(page: &Page, outline: &Outline) -> String {
    let overview = &page.overview;
    let word =
        page.verdict.map(|verdict| format!("{}: ", verdict.as_ref().to_uppercase())).unwrap_or_default();
    let mut blocks = vec![format!("# {}", markdown(&page.title))];
    blocks.push(markdown(&overview.dateline()));
    blocks.push(format!("**{word}{}.** {}", markdown(&overview.answer), markdown(&page.evidence())));
    let figures = overview.figures.iter().map(|figure| {
        let note = if figure.note.is_empty() { String::new() } else { format!(" ({})", figure.note) };
        format!("{}: {}{note}", figure.name, figure.value)
    });
    blocks.push(list(figures));
    blocks.extend(page.first_advice().iter().map(|advice| markdown(advice)));
    blocks.extend(outline.first_charts.iter().map(|chart| figure(chart)));
    for section in &outline.sections {
        blocks.push(format!("## {}", section.title));
        let points = section.points.iter().map(|(code, text)| match code {
            Some(code) => format!("- `{code}`: {}\n", markdown(text)),
            None => format!("- {}\n", markdown(text)),
        });
        blocks.push(points.collect());
        blocks.extend(section.charts.iter().map(|chart| figure(chart)));
        blocks.extend(section.tables.iter().map(|table| grid(table)));
        let links = section
            .links
            .iter()
            .map(|(name, address)| format!("- [The report of {}]({address})\n", markdown(name)));
        blocks.push(links.collect());
        blocks.push(list(section.facts.iter().map(|(name, value)| format!("{name}: {value}"))));
        blocks.extend(
            section.command.iter().map(|(heading, command)| format!("{heading}: {}", markdown(command))),
        );
    }
    let filled: Vec<&str> =
        blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty()).collect();
    filled.join("\n\n") + "\n"
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {}\n", markdown(&item))).collect()
}

fn figure(chart: &Chart) -> String {
    format!("![{}](../plots/{}.png)\n\n{}", markdown(&chart.title), chart.name, markdown(&chart.caption))
}

fn grid(table: &Table) -> String {
    let row = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | "))
    };
    let rule: String = (0..table.headers.len())
        .map(|column| if table.is_numeric(column) { "|--:" } else { "|---" })
        .collect();
    let rows: String = table.rows.iter().map(row).collect();
    format!(
        "### {}\n\n{}{rule}|\n{rows}\n{}",
        markdown(&table.title),
        row(&table.headers),
        markdown(&table.key)
    )
}
