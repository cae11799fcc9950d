//! A log as named columns of text, before anything is known of what they mean.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::names::Header;
use super::numbers::Values;
use crate::schema::{MAX_ROWS, Unread};
use crate::text::escape::excerpt;

pub const NO_ROWS: &str = "it has no rows; one is needed for each call";
const MAX_COLUMNS: usize = 10_000;
/// Records with many different keys leave most cells empty, and each still takes memory.
const MAX_EMPTY_CELLS: usize = 200_000_000;

pub fn too_many_rows() -> String {
    format!("it is over the limit of {MAX_ROWS} rows; split it")
}

pub struct Column {
    pub name: String,
    pub header: Header,
    /// Semicolons between cells mean that a comma is free to mark decimals.
    pub expects_commas: bool,
    /// The cells, end to end.
    text: String,
    ends: Vec<u32>,
    /// A record may lack a key, which is not the same as leaving its value blank.
    is_present: Vec<bool>,
    values: OnceLock<Values>,
}

impl Column {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            header: Header::parse(name),
            expects_commas: false,
            text: String::new(),
            ends: Vec::new(),
            is_present: Vec::new(),
            values: OnceLock::new(),
        }
    }

    /// Rows are set in order. Those that are passed over have no cell.
    pub fn set(&mut self, row: usize, cell: &str) {
        self.pad(row);
        // A record may give one key twice.
        if self.text.len() <= u32::MAX as usize {
            self.text.truncate(self.ends.last().map_or(0, |&end| end as usize));
        }
        self.text.push_str(cell.trim());
        self.ends.push(self.text.len() as u32);
        self.is_present.push(true);
    }

    fn pad(&mut self, rows: usize) {
        self.ends.resize(rows, self.text.len() as u32);
        self.is_present.resize(rows, false);
    }

    pub fn has(&self, row: usize) -> bool {
        self.is_present.get(row) == Some(&true)
    }

    pub fn cell(&self, row: usize) -> &str {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        &self.text[start as usize..self.ends[row] as usize]
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.cell(row))
    }

    /// The cells as numbers.
    pub fn values(&self) -> &Values {
        self.values.get_or_init(|| Values::parse(self.cells(), self.header.unit, self.expects_commas))
    }
}

pub struct Table {
    pub columns: Vec<Column>,
    /// What a row's number counts: `line` or `record`.
    pub place: &'static str,
    row_numbers: Vec<u64>,
    /// By row, the number of runs that were appended to the file before it.
    pub runs: Vec<u32>,
    run: u32,
    /// It was made from what a program printed, and has the columns of [`super::printed`].
    pub is_printed: bool,
    pub notes: Vec<String>,
    /// What the reader found beside the table.
    pub unread: Vec<Unread>,
}

impl Table {
    pub fn new(names: &[impl AsRef<str>], place: &'static str) -> Self {
        Self {
            columns: names.iter().map(|name| Column::new(name.as_ref())).collect(),
            place,
            row_numbers: Vec::new(),
            runs: Vec::new(),
            run: 0,
            is_printed: false,
            notes: Vec::new(),
            unread: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.row_numbers.len()
    }

    /// The rows from here on were appended by another run.
    pub fn begin_run(&mut self) {
        self.run += 1;
    }

    /// Returns the new row. `number` is what messages call it.
    pub fn add_row(&mut self, number: u64) -> Result<usize> {
        ensure!(self.len() < MAX_ROWS, too_many_rows());
        self.row_numbers.push(number);
        self.runs.push(self.run);
        Ok(self.len() - 1)
    }

    /// For forms whose rows name their own columns. `cells` is the number that have been set so far.
    pub fn check_density(&self, cells: usize) -> Result<()> {
        ensure!(
            self.columns.len() <= MAX_COLUMNS && self.len() * self.columns.len() <= cells + MAX_EMPTY_CELLS,
            "its {}s name too many different values ({}); give every call the same names",
            self.place,
            self.columns.len()
        );
        Ok(())
    }

    /// Ends the reading, after which every column has every row.
    pub fn finish(mut self) -> Result<Self> {
        let rows = self.len();
        ensure!(rows > 0, NO_ROWS);
        for column in &mut self.columns {
            ensure!(
                u32::try_from(column.text.len()).is_ok(),
                "a column is over the limit of 4 GiB; split it"
            );
            column.pad(rows);
        }
        Ok(self)
    }

    /// Parses the columns of times on all cores. Any other column is parsed when it is first needed.
    pub fn parse_numbers(&self) {
        let with_units = self.columns.par_iter().filter(|column| column.header.unit.is_some());
        with_units.for_each(|column| _ = column.values());
    }

    /// `rows` are in rising order.
    pub fn keep_rows(&mut self, rows: &[usize]) {
        if rows.len() == self.len() {
            return;
        }
        for column in &mut self.columns {
            let mut kept = Column::new(&column.name);
            (kept.header, kept.expects_commas) = (column.header.clone(), column.expects_commas);
            for (place, &row) in rows.iter().enumerate().filter(|(_, row)| column.has(**row)) {
                kept.set(place, column.cell(row));
            }
            kept.pad(rows.len());
            *column = kept;
        }
        self.row_numbers = rows.iter().map(|&row| self.row_numbers[row]).collect();
        self.runs = rows.iter().map(|&row| self.runs[row]).collect();
    }

    /// `line 7`.
    pub fn place_of(&self, row: usize) -> String {
        format!("{} {}", self.place, self.row_numbers[row])
    }

    /// `line 7, column "latency"`.
    pub fn place_in(&self, row: usize, column: usize) -> String {
        format!("{}, column {:?}", self.place_of(row), self.columns[column].name)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// For a message.
    pub fn listed(&self) -> String {
        let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
        excerpt(&names.join(", "), 400)
    }

    /// The column that `flag` names, whatever its letter case and separators.
    pub fn find(&self, wanted: &str, flag: &str) -> Result<usize> {
        let header = Header::parse(wanted);
        let first = |is_it: &dyn Fn(&Header) -> bool| {
            self.columns.iter().position(|column| is_it(&Header::parse(&column.name)))
        };
        // The words before a printed number may begin with a logger's name.
        let ends_alike = |other: &Header| {
            self.is_printed && (other.words.ends_with(&header.words) || header.words.ends_with(&other.words))
        };
        self.position(wanted)
            .or_else(|| first(&|other| *other == header))
            .or_else(|| first(&|other| header.unit.is_none() && other.stem == header.stem))
            .or_else(|| first(&ends_alike))
            .with_context(|| format!("{flag}: there is no column {wanted:?}. Its columns: {}", self.listed()))
    }
}
