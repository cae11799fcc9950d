//! A page as Markdown, beside its `plots/` folder.

use super::page::{Page, Table};
use super::plots::Chart;
use crate::text::escape::markdown;

pub fn render(page: &Page, charts: &[Chart]) -> String {
    let mut text = format!("# {}\n\n**{}**\n", markdown(&page.title), markdown(&page.headline));
    text.extend(
        page.next_line.iter().chain(&page.cause_sentences()).map(|cause| format!("\n{}\n", markdown(cause))),
    );
    text.extend(page.notes.iter().map(|note| format!("\n> {}\n", markdown(note))));
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            text += &format!("\n## {}\n\n{}\n", markdown(title), body.trim_end());
        }
    };
    section("Findings", page.findings.iter().map(|finding| format!("- {}\n", markdown(finding))).collect());
    let warnings = page.other_warnings().map(|warning| {
        format!("- `{}`: {} {}\n", warning.code, markdown(&warning.message), markdown(&warning.advice))
    });
    section("Warnings", warnings.collect());
    page.main_tables().for_each(|table| section(&table.title, grid(table)));
    let figure = |chart: &Chart| {
        format!(
            "![{}](../plots/{}.png)\n\n{}\n\n",
            markdown(&chart.title),
            chart.name,
            markdown(&chart.caption)
        )
    };
    section("Plots", charts.iter().map(figure).collect());
    page.detail_tables().for_each(|table| section(&table.title, grid(table)));
    section(
        "Environment",
        page.environment
            .iter()
            .map(|(name, value)| format!("- {}: {}\n", markdown(name), markdown(value)))
            .collect(),
    );
    text
}

fn grid(table: &Table) -> String {
    let row = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | "))
    };
    let rule: String = (0..table.headers.len())
        .map(|column| if table.is_numeric(column) { "|--:" } else { "|---" })
        .collect();
    let rows: String = table.rows.iter().map(row).collect();
    format!("{}{rule}|\n{rows}\n{}", row(&table.headers), markdown(&table.key))
}
