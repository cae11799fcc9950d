//! CSV and its relatives, as spreadsheets and scripts save them.

use anyhow::{Result, bail, ensure};
use csv::StringRecord;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may stand, under titles and comments.
const HEADER_SEARCH_LINES: usize = 100;

pub struct Delimited<'a> {
    pub delimiter: u8,
    pub headers: Vec<String>,
    body: &'a str,
    /// The number of lines above the body.
    lines_above: u64,
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    record: &'a StringRecord,
    /// The header stands above this row again, as where a run was appended.
    pub follows_a_header: bool,
}

impl<'a> Cells<'a> {
    pub fn get(self, column: usize) -> &'a str {
        self.record.get(column).map_or("", bare)
    }
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Spaces after a delimiter keep the CSV reader from seeing a cell's quotes.
fn bare(cell: &str) -> &str {
    if let [b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] = cell.as_bytes() {
        return cell;
    }
    // Files joined end to end keep their byte-order marks.
    let cell = cell.trim().trim_start_matches('\u{feff}');
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let record = reader(line, delimiter).records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| bare(cell).to_owned()).collect()
}

fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || "+-.,eE".contains(c))
}

/// Whether every quote that opens a cell is closed at the end of a cell.
fn is_well_quoted(raw: &str, delimiter: u8) -> bool {
    let between_quotes: Vec<&str> = raw.split('"').collect();
    let ends_a_cell = |rest: &&str| rest.is_empty() || rest.starts_with(['\n', char::from(delimiter)]);
    between_quotes.len() % 2 == 1 && between_quotes.iter().step_by(2).skip(1).all(ends_a_cell)
}

/// The first line, with the lines after it if a quoted cell has line breaks in it.
fn first_record(text: &str) -> &str {
    const MOST_LINES: usize = 20;
    let first_line = text.split_inclusive('\n').next().unwrap_or("");
    let opens_a_cell = |&delimiter: &u8| {
        let start = first_line.rfind('"').map(|quote| first_line[..quote].trim_end_matches(' '));
        start.is_some_and(|start| start.is_empty() || start.ends_with(char::from(delimiter)))
    };
    let mut end = 0;
    for line in text.split_inclusive('\n').take(MOST_LINES) {
        end += line.len();
        if text[..end].matches('"').count().is_multiple_of(2) {
            let is_whole = DELIMITERS
                .iter()
                .any(|delimiter| opens_a_cell(delimiter) && is_well_quoted(&text[..end], *delimiter));
            return if is_whole { &text[..end] } else { first_line };
        }
    }
    first_line
}

impl<'a> Delimited<'a> {
    /// Finds the header above the first row of numbers: the line and delimiter with the most `known` names.
    /// Where no name is known, the last of the widest lines serves, so that an error can list its columns.
    pub fn find(text: &'a str, known: impl Fn(&str) -> bool) -> Option<Self> {
        let mut best: Option<((usize, usize), Self)> = None;
        let (mut offset, mut number) = (0, 0);
        while offset < text.len() && number < HEADER_SEARCH_LINES as u64 {
            let line = first_record(&text[offset..]);
            offset += line.len();
            number += line.lines().count() as u64;
            let readings = DELIMITERS.iter().rev().map(|&delimiter| {
                let headers = cells(line.trim_start_matches('#'), delimiter);
                let named = headers.iter().filter(|name| !name.is_empty()).count();
                let score = (headers.iter().filter(|name| known(name)).count(), named);
                (score, Self { delimiter, headers, body: &text[offset..], lines_above: number })
            });
            let (score, candidate) = readings.max_by_key(|(score, _)| *score)?;
            let has_number = candidate.headers.iter().any(|cell| is_number(cell));
            if best.as_ref().is_some_and(|(best_score, best)| best_score.0 > 0 && best.ends_the_search(line))
            {
                break;
            }
            if score.1 > 0
                && (score.0 > 0 || !has_number)
                && best.as_ref().is_none_or(|(best, _)| score >= *best)
            {
                best = Some((score, candidate));
            }
        }
        best.map(|(_, mut table)| {
            if table.headers.len() == 1 {
                // One column has no delimiter, so a comma in it belongs to the cell.
                table.delimiter = b'\t';
            }
            table
        })
    }

    /// Whether `line` is a row under this header, or the header again. A later header has rows above it.
    fn ends_the_search(&self, line: &str) -> bool {
        let cells =
            if self.headers.len() == 1 { vec![bare(line).to_owned()] } else { cells(line, self.delimiter) };
        cells == self.headers
            || (cells.len() >= self.headers.len() && cells.iter().any(|cell| is_number(cell)))
    }

    /// A run that was cut off in mid-row leaves the next run's header on the same line.
    fn ends_with_the_header(&self, record: &StringRecord) -> bool {
        let Some(first) = record.len().checked_sub(self.headers.len()) else { return false };
        let own = record.iter().skip(first).map(bare);
        let is_alike = |(place, (cell, name)): (usize, (&str, &String))| match place {
            0 => cell.strip_suffix(name.as_str()).is_some_and(|cut| !cut.contains(char::is_alphabetic)),
            _ => cell == name,
        };
        own.zip(&self.headers).enumerate().all(is_alike)
    }

    /// Visits each row with its line number. Empty rows, comments and repeats of the header are not rows.
    pub fn for_each_row(&self, mut visit: impl FnMut(u64, Cells) -> Result<()>) -> Result<()> {
        let width = self.headers.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut reader = reader(self.body, self.delimiter);
        let (mut record, mut follows_a_header) = (StringRecord::new(), false);
        while reader.read_record(&mut record)? {
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let blank_lines = self.body[start..].bytes().take_while(|&byte| byte == b'\n').count() as u64;
            let line = self.lines_above + record.position().map_or(0, csv::Position::line) + blank_lines;
            // A spreadsheet's #N/A is a cell, not a comment.
            let is_comment =
                record[0].strip_prefix('#').is_some_and(|rest| !rest.starts_with(char::is_uppercase))
                    && record.iter().skip(1).all(str::is_empty);
            let is_header = self.ends_with_the_header(&record);
            follows_a_header |= is_header;
            if is_comment || is_header || record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            if record.len() < width || record.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
                bail!(
                    "line {line} has {} cells, but the header has {width}; complete or remove the line, \
                     and quote cells that contain the delimiter",
                    record.len()
                );
            }
            // An unclosed quote swallows the rows after it.
            if record.as_slice().contains('\n') {
                let raw = &self.body[start..reader.position().byte() as usize];
                ensure!(
                    is_well_quoted(raw, self.delimiter),
                    "line {line} opens a quote that is not closed at the end of a cell; \
                     double a quote inside a cell"
                );
            }
            visit(line, Cells { record: &record, follows_a_header })?;
            follows_a_header = false;
        }
        Ok(())
    }
}
