//! A page as terminal text. Its last line is the verdict.

use textwrap::core::display_width;

use super::page::{Page, Table};
use crate::schema::{Verdict, Warning};
use crate::text::escape::{excerpt, line};

const MOST_ROWS: usize = 40;
const MOST_CELL_CHARS: usize = 200;

pub fn render(page: &Page, in_color: bool) -> String {
    let mut text = line(&page.title) + "\n";
    text.extend(page.notes.iter().map(|note| format!("Note: {}\n", line(note))));
    text.extend(page.tables.iter().filter(|table| !table.is_detail && table.has_figures()).map(table));
    text.push('\n');
    text.extend(page.findings.iter().map(|finding| line(finding) + "\n"));
    let color = page.verdict.filter(|_| in_color).map(|verdict| match verdict {
        Verdict::Pass => 32,
        Verdict::Inconclusive => 33,
        Verdict::Fail => 31,
    });
    match color {
        Some(color) => format!("{text}\x1b[1;{color}m{}\x1b[0m\n", line(&page.headline)),
        None if page.headline.is_empty() => text.trim_end().to_owned() + "\n",
        None => format!("{text}{}\n", line(&page.headline)),
    }
}

pub fn warning(warning: &Warning) -> String {
    line(&format!("warning [{}]: {} {}", warning.code.name(), warning.message, warning.advice))
}

fn table(table: &Table) -> String {
    let shown = std::iter::once(&table.headers).chain(table.rows.iter().take(MOST_ROWS));
    let rows: Vec<Vec<String>> =
        shown.map(|row| row.iter().map(|cell| excerpt(cell, MOST_CELL_CHARS)).collect()).collect();
    let layout = |column: usize| {
        (rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0), table.is_numeric(column))
    };
    let layouts: Vec<(usize, bool)> = (0..table.headers.len()).map(layout).collect();
    let mut text = format!("\n{}\n", line(&table.title));
    for row in &rows {
        let pad = |(cell, &(width, is_numeric)): (&String, _)| {
            // A Chinese character takes two columns, which `format!` does not know.
            let gap = " ".repeat(width - display_width(cell));
            if is_numeric { format!("  {gap}{cell}") } else { format!("  {cell}{gap}") }
        };
        text += row.iter().zip(&layouts).map(pad).collect::<String>().trim_end();
        text.push('\n');
    }
    text.extend(
        (table.rows.len() > MOST_ROWS)
            .then(|| format!("  and {} more, in the report\n", table.rows.len() - MOST_ROWS)),
    );
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_keep_the_columns_in_line() {
        let rows = [["中文", "1"], ["abc", "20"]].map(|row| row.map(str::to_owned).to_vec()).to_vec();
        let shown = table(&Table { headers: vec!["run".into(), "ms".into()], rows, ..Table::default() });
        assert!(shown.ends_with("  run   ms\n  中文   1\n  abc   20\n"), "{shown}");
    }
}
