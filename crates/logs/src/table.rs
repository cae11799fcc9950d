//! A log as named columns of text.

use std::collections::HashMap;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use vlaprof_text::escape::excerpt;

use crate::log::Unread;
use crate::names::{Header, Role};
use crate::numbers::Values;

pub const MAX_ROWS: usize = 20_000_000;
pub const NO_ROWS: &str = "it has no rows; one is needed for each call";
/// The name of the one column of a bare list.
pub const BARE_COLUMN: &str = "time";
const MAX_COLUMNS: usize = 10_000;
/// Records with many different keys leave most cells empty, and each still takes memory.
const MAX_EMPTY_CELLS: usize = 20_000_000;
const MAX_EMPTY_CELLS_FOR_A_FULL_ONE: usize = 20;

pub fn too_many_rows() -> String {
    format!("it is over the limit of {MAX_ROWS} rows; split it")
}

pub struct Column {
    pub name: String,
    pub header: Header,
    pub role: Option<Role>,
    /// A flag or a known producer gave the role, so the values cannot refuse it.
    pub is_stated: bool,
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
    pub fn new(name: &str, header: Header) -> Self {
        let (text, ends, is_present, values) = Default::default();
        let name = name.into();
        Self {
            name,
            header,
            role: None,
            is_stated: false,
            expects_commas: false,
            text,
            ends,
            is_present,
            values,
        }
    }

    pub fn state(&mut self, role: Role) {
        (self.role, self.is_stated) = (Some(role), true);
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
        self.is_present[row]
    }

    pub fn cell(&self, row: usize) -> &str {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        &self.text[start as usize..self.ends[row] as usize]
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.cell(row))
    }

    pub fn is_constant(&self) -> bool {
        self.cells().all(|cell| cell == self.cell(0))
    }

    /// The cells as numbers.
    pub fn values(&self) -> &Values {
        self.values.get_or_init(|| Values::parse(self.cells(), self.header.unit, self.expects_commas))
    }
}

#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    place_of_name: HashMap<String, usize>,
    full_cells: usize,
    /// What a row's number counts, such as `line` or `record`.
    pub row_noun: &'static str,
    pub row_numbers: Vec<u64>,
    /// By row, the number of runs that were appended to the file before it.
    pub runs: Vec<u32>,
    run: u32,
    pub producer: Option<&'static str>,
    /// The keys beside a JSON document's calls. `--ignore` may name them too.
    pub other_keys: Vec<String>,
    pub notes: Vec<String>,
    pub unread: Vec<Unread>,
}

impl Table {
    pub fn new(row_noun: &'static str) -> Self {
        Self { row_noun, ..Self::default() }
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

    /// Sets a cell of the last row, for formats whose rows name their own columns.
    pub fn set(&mut self, name: &str, cell: &str) -> Result<()> {
        if !self.place_of_name.contains_key(name) {
            self.place_of_name.insert(name.into(), self.columns.len());
            self.columns.push(Column::new(name, Header::of_path(name)));
        }
        let (row, width) = (self.len() - 1, self.columns.len());
        self.columns[self.place_of_name[name]].set(row, cell);
        self.full_cells += 1;
        ensure!(
            row * width <= MAX_EMPTY_CELLS + MAX_EMPTY_CELLS_FOR_A_FULL_ONE * self.full_cells
                && width <= MAX_COLUMNS,
            "its {}s name too many different values ({width}); give every call the same names",
            self.row_noun
        );
        Ok(())
    }

    /// Ends the reading, after which every column has every row.
    pub fn finish(mut self) -> Result<Self> {
        let rows = self.len();
        ensure!(rows > 0, NO_ROWS);
        ensure!(
            self.columns.len() <= MAX_COLUMNS,
            "it is over the limit of {MAX_COLUMNS} columns; remove some"
        );
        for column in &mut self.columns {
            ensure!(
                u32::try_from(column.text.len()).is_ok(),
                "a column is over the limit of 4 GiB; split it"
            );
            column.pad(rows);
        }
        Ok(self)
    }

    /// `rows` are in rising order.
    pub fn keep_rows(&mut self, rows: &[usize]) {
        if rows.len() == self.len() {
            return;
        }
        for column in &mut self.columns {
            let mut kept = Column::new(&column.name, column.header.clone());
            (kept.role, kept.is_stated, kept.expects_commas) =
                (column.role, column.is_stated, column.expects_commas);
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
        format!("{} {}", self.row_noun, self.row_numbers[row])
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn with_role(&self, role: Role) -> Option<&Column> {
        self.columns.iter().find(|column| column.role == Some(role))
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
            self.columns
                .iter()
                .position(|column| !header.stem.is_empty() && is_it(&Header::parse(&column.name)))
        };
        self.position(wanted)
            .or_else(|| first(&|other| other.stem == header.stem && other.unit == header.unit))
            .or_else(|| first(&|other| other.stem == header.stem && header.unit.is_none()))
            // The words before a printed number may begin with a logger's name.
            .or_else(|| first(&|other| other.words.ends_with(&header.words) && other.unit == header.unit))
            .with_context(|| format!("{flag}: there is no column {wanted:?}. Its columns: {}", self.listed()))
    }
}
