//! A page as terminal text. It ends with the verdict.

use comfy_table::{CellAlignment, presets};
use textwrap::core::{Word, display_width};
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

/// The parts of a text that stay on one line.
type Pieces = fn(&str) -> Box<dyn Iterator<Item = Word<'_>> + '_>;

const WORDS: Pieces = |text| Box::new(text.split_inclusive(' ').map(Word::from));
/// A long name such as `pi05_two_cameras` may go on in the next line after one of its words.
const WORDS_OF_NAMES: Pieces = |text| {
    let mut follows_a_letter = false;
    let ends_a_word = move |sign: char| {
        std::mem::replace(&mut follows_a_letter, sign.is_alphabetic()) && "_-/".contains(sign) || sign == ' '
    };
    Box::new(text.split_inclusive(ends_a_word).map(Word::from))
};

/// The widest that fit the terminal. Names and headers may take several lines, and numbers and words may not.
fn column_widths(table: &Table) -> (Vec<usize>, Pieces) {
    const LEAST_TEXT_WIDTH: usize = 8;
    const PADDING: usize = 2;
    let with_text_up_to = |most: usize, pieces: Pieces| {
        let width = |(column, header): (usize, &String)| {
            let cells = || table.rows.iter().map(|row| row[column].as_str());
            let widest_cell = cells().map(display_width).max().unwrap_or(0);
            let of_cells = if table.is_numeric(column) { widest_cell } else { widest_cell.min(most) };
            let words = cells().chain([header.as_str()]).flat_map(pieces).map(|word| display_width(&word));
            words.fold(of_cells.max(display_width(header).min(most)), usize::max)
        };
        (table.headers.iter().enumerate().map(width).collect::<Vec<_>>(), pieces)
    };
    let fits = |(widths, _): &(Vec<usize>, Pieces)| {
        table.is_never_wrapped || widths.iter().map(|width| width + PADDING).sum::<usize>() <= MOST_COLUMNS
    };
    let widest_fit = |pieces: Pieces| {
        let limits = [usize::MAX].into_iter().chain((LEAST_TEXT_WIDTH..MOST_COLUMNS).rev());
        limits.map(|most| with_text_up_to(most, pieces)).find(fits)
    };
    let fitting = widest_fit(WORDS).or_else(|| widest_fit(WORDS_OF_NAMES));
    fitting.unwrap_or_else(|| with_text_up_to(LEAST_TEXT_WIDTH, WORDS_OF_NAMES))
}

fn table(table: &Table) -> String {
    let most_rows = if table.is_never_cut { usize::MAX } else { MOST_ROWS };
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    let (widths, pieces) = column_widths(table);
    for row in std::iter::once(&table.headers).chain(table.rows.iter().take(most_rows)) {
        let wrapped = |(cell, &width): (&String, &usize)| {
            let cell = excerpt(cell, MOST_CELL_CHARS);
            let options = textwrap::Options::new(width)
                .word_separator(textwrap::WordSeparator::Custom(pieces))
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            if display_width(&cell) > width { textwrap::fill(&cell, options) } else { cell }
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
    fn no_word_is_broken_however_many_columns_there_are() {
        let words = ["speculative", "inconclusive", "-1234.5678"];
        for count in 2..20 {
            let cells: Vec<String> =
                (0..count).map(|column| format!("at {} on", words[column % 3])).collect();
            let shown = table(&Table { headers: cells.clone(), rows: vec![cells], ..Table::default() });
            assert!(shown.split_whitespace().all(|word| words.contains(&word) || word.len() == 2), "{shown}");
        }
    }

    #[test]
    fn wide_characters_keep_the_columns_in_line() {
        let rows = [["中文", "1"], ["abc", "20"]].map(|row| row.map(str::to_owned).to_vec()).to_vec();
        let shown = table(&Table { headers: vec!["run".into(), "ms".into()], rows, ..Table::default() });
        assert!(shown.ends_with("  run   ms\n  中文   1\n  abc   20\n"), "{shown}");
    }
}
