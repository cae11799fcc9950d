//! A page as terminal text. It ends with the verdict.

use comfy_table::{CellAlignment, presets};
use textwrap::core::display_width;
use vlaprof_verdict::Verdict;

use super::page::{Page, Table};
use crate::findings::Warning;
use crate::text::escape::{excerpt, line};

const MOST_ROWS: usize = 40;
const MOST_COLUMNS: usize = 120;
/// Room for the flags of `lerobot-rollout`, which are pasted whole.
const MOST_CELL_CHARS: usize = 400;

/// What comes first, even before the warnings.
pub fn lead(page: &Page) -> String {
    std::iter::once(&page.title).chain(&page.cause_sentences()).map(|text| line(text) + "\n").collect()
}

/// All that follows the warnings.
pub fn render(page: &Page, with_details: bool, in_color: bool) -> String {
    let mut text: String = page.notes.iter().map(|note| format!("Note: {}\n", line(note))).collect();
    text.extend(page.main_tables().chain(page.detail_tables().filter(|_| with_details)).map(table));
    text.push('\n');
    text.extend(page.findings.iter().map(|finding| line(finding) + "\n"));
    let color = page.verdict.filter(|_| in_color).map(|verdict| match verdict {
        Verdict::Pass => 32,
        Verdict::Inconclusive => 33,
        Verdict::Fail => 31,
    });
    let text = match color {
        Some(color) => format!("{text}\x1b[1;{color}m{}\x1b[0m\n", line(&page.headline)),
        None if page.headline.is_empty() => text.trim_end().to_owned() + "\n",
        None => format!("{text}{}\n", line(&page.headline)),
    };
    page.next_line.iter().fold(text, |text, next| text + &line(next) + "\n")
}

pub fn warning(warning: &Warning) -> String {
    line(&format!("warning [{}]: {} {}", warning.code, warning.message, warning.advice))
}

/// The widest that fit the terminal. Names and headers may take several lines, and numbers may not.
fn column_widths(table: &Table) -> Vec<usize> {
    const LEAST_TEXT_WIDTH: usize = 8;
    const PADDING: usize = 2;
    let with_text_up_to = |most: usize| -> Vec<usize> {
        let width = |(column, header): (usize, &String)| {
            let cells = table.rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
            let cells = if table.is_numeric(column) { cells } else { cells.min(most) };
            cells.max(display_width(header).min(most))
        };
        table.headers.iter().enumerate().map(width).collect()
    };
    let fits =
        |widths: &Vec<usize>| widths.iter().map(|width| width + PADDING).sum::<usize>() <= MOST_COLUMNS;
    let fitting = (LEAST_TEXT_WIDTH..=MOST_COLUMNS).rev().map(with_text_up_to).find(fits);
    fitting.filter(|_| !table.is_never_wrapped).unwrap_or_else(|| with_text_up_to(usize::MAX))
}

fn table(table: &Table) -> String {
    let most_rows = if table.is_never_cut { usize::MAX } else { MOST_ROWS };
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    let widths = column_widths(table);
    for row in std::iter::once(&table.headers).chain(table.rows.iter().take(most_rows)) {
        let wrapped = |(cell, &width): (&String, &usize)| {
            let cell = excerpt(cell, MOST_CELL_CHARS);
            if display_width(&cell) > width { textwrap::fill(&cell, width) } else { cell }
        };
        grid.add_row(row.iter().zip(&widths).map(wrapped));
    }
    for column in grid.column_iter_mut() {
        column.set_padding((2, 0));
        if table.is_numeric(column.index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let mut text = format!("\n{}\n{}\n", line(&table.title), grid.trim_fmt());
    if table.rows.len() > most_rows {
        text += &format!("  and {} more, in the report\n", table.rows.len() - most_rows);
    }
    if !table.key.is_empty() {
        text += &format!("  {}\n", line(&table.key));
    }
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
