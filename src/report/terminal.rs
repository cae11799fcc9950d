//! A page as terminal text. It ends with the verdict.

use comfy_table::{CellAlignment, presets};
use textwrap::core::{Word, display_width};
use vlaprof_verdict::Verdict;

use super::page::{Page, Table};
use crate::findings::Warning;
use crate::text::escape::{excerpt, line};

const MOST_ROWS: usize = 40;
/// For output that goes to no terminal.
pub const USUAL_LINE_WIDTH: usize = 120;
/// Room for the flags of `lerobot-rollout`, which are pasted whole.
const MOST_CELL_CHARS: usize = 400;

/// What comes first, even before the warnings.
pub fn lead(page: &Page) -> String {
    std::iter::once(&page.title).chain(&page.cause_sentences()).map(|text| line(text) + "\n").collect()
}

/// All that follows the warnings.
pub fn render(page: &Page, with_details: bool, in_color: bool, line_width: usize) -> String {
    let mut text: String = page.notes.iter().map(|note| format!("Note: {}\n", line(note))).collect();
    text.extend(
        page.main_tables()
            .chain(page.detail_tables().filter(|_| with_details))
            .map(|own| table(own, line_width)),
    );
    text.push('\n');
    text.extend(
        page.overview
            .advice
            .iter()
            .chain(&page.findings)
            .chain(&page.asides)
            .map(|finding| line(finding) + "\n"),
    );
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

const PADDING: usize = 2;

/// The parts of a text that stay on one line. Only a long name may go on in the next line after one of its words.
fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    const LONGEST_WHOLE_NAME: usize = 28;
    let parts = text.split_inclusive(' ').flat_map(|name| {
        let (is_long, mut follows_a_letter) = (display_width(name) > LONGEST_WHOLE_NAME, false);
        name.split_inclusive(move |sign: char| {
            std::mem::replace(&mut follows_a_letter, sign.is_alphabetic()) && is_long && "_-/".contains(sign)
        })
    });
    Box::new(parts.map(Word::from))
}

/// Names and headers may take several lines, and numbers and words may not.
fn column_width(table: &Table, column: usize, most_text_width: usize) -> usize {
    let (header, cells) =
        (table.headers[column].as_str(), || table.rows.iter().map(|row| row[column].as_str()));
    let widest_cell = cells().map(display_width).max().unwrap_or(0);
    let of_cells = if table.is_numeric(column) { widest_cell } else { widest_cell.min(most_text_width) };
    let word_widths = cells().chain([header]).flat_map(words).map(|word| display_width(&word));
    word_widths.fold(of_cells.max(display_width(header).min(most_text_width)), usize::max)
}

/// The columns that do not fit go on in another grid, which repeats the first column.
fn grids(table: &Table, most_rows: usize, line_width: usize) -> String {
    const LEAST_TEXT_WIDTH: usize = 8;
    let fits = |columns: &[usize], most_text_width: usize| {
        let widths = columns.iter().map(|&column| column_width(table, column, most_text_width) + PADDING);
        table.is_never_wrapped || widths.sum::<usize>() <= line_width
    };
    let mut groups = vec![vec![0]];
    for column in 1..table.headers.len() {
        match groups.last_mut() {
            Some(last) if last.len() == 1 || fits(&[last, &[column][..]].concat(), LEAST_TEXT_WIDTH) => {
                last.push(column)
            }
            _ => groups.push(vec![0, column]),
        }
    }
    let widest_grid = |columns: &Vec<usize>| {
        let mut text_widths = [usize::MAX].into_iter().chain((LEAST_TEXT_WIDTH..line_width).rev());
        grid(
            table,
            columns,
            most_rows,
            text_widths.find(|&most| fits(columns, most)).unwrap_or(LEAST_TEXT_WIDTH),
        )
    };
    groups.iter().map(widest_grid).collect::<Vec<_>>().join("\n\n")
}

fn grid(table: &Table, columns: &[usize], most_rows: usize, most_text_width: usize) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    let widths: Vec<usize> =
        columns.iter().map(|&column| column_width(table, column, most_text_width)).collect();
    for row in std::iter::once(&table.headers).chain(table.rows.iter().take(most_rows)) {
        let wrapped = |(&column, &width): (&usize, &usize)| {
            let cell = excerpt(&row[column], MOST_CELL_CHARS);
            let options = textwrap::Options::new(width)
                .word_separator(textwrap::WordSeparator::Custom(words))
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            if display_width(&cell) > width { textwrap::fill(&cell, options) } else { cell }
        };
        grid.add_row(columns.iter().zip(&widths).map(wrapped));
    }
    for (shown, &column) in grid.column_iter_mut().zip(columns) {
        shown.set_padding((PADDING as u16, 0));
        if table.is_numeric(column) {
            shown.set_cell_alignment(CellAlignment::Right);
        }
    }
    grid.trim_fmt()
}

fn table(table: &Table, line_width: usize) -> String {
    let most_rows = if table.is_never_cut { usize::MAX } else { MOST_ROWS };
    let mut text = format!("\n{}\n{}\n", line(&table.title), grids(table, most_rows, line_width));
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
    fn no_word_is_broken_however_many_columns_there_are() {
        let words = ["speculative-chinese", "inconclusive", "-1234.5678"];
        for count in 2..20 {
            let cells: Vec<String> =
                (0..count).map(|column| format!("at {} on", words[column % 3])).collect();
            let shown = table(&Table { headers: cells.clone(), rows: vec![cells], ..Table::default() }, 80);
            assert!(shown.lines().all(|line| line.len() <= 80), "{shown}");
            assert_eq!(shown.matches("inconclusive").count(), 2 * ((count + 1) / 3), "{shown}");
            assert!(shown.split_whitespace().all(|word| words.contains(&word) || word.len() == 2), "{shown}");
        }
    }

    #[test]
    fn wide_characters_keep_the_columns_in_line() {
        let rows = [["中文", "1"], ["abc", "20"]].map(|row| row.map(str::to_owned).to_vec()).to_vec();
        let shown = table(&Table { headers: vec!["run".into(), "ms".into()], rows, ..Table::default() }, 80);
        assert!(shown.ends_with("  run   ms\n  中文   1\n  abc   20\n"), "{shown}");
    }
}
