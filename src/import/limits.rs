//! The limits on a log's size. They are applied while it is read, since a small file may unpack to a huge one.

use anyhow::{Result, ensure};

use super::table::too_many_rows;
use super::{npy, parquet};
use crate::schema::MAX_ROWS;
use crate::text::{MAX_LINE_BYTES, MIB};

pub const MAX_FILE_BYTES: u64 = 8192 * MIB;
pub const FILE_TOO_LARGE: &str = "it is over the limit of 8 GiB; split it";
pub const MAX_DOCUMENT_BYTES: u64 = 512 * MIB;
pub const DOCUMENT_TOO_LARGE: &str =
    "it is over the limit of 512 MiB for one JSON document; save it as JSON Lines";
/// A row may have an empty line after it, and the table a title above it.
const MAX_LINES: u64 = 2 * MAX_ROWS as u64 + 1000;

/// Counts what has been read. The readers check the exact limits of their own forms later.
#[derive(Default)]
pub struct Limits {
    is_binary: bool,
    /// Whether the text opens with a bracket, once that is known.
    may_be_json: Option<bool>,
    pub bytes: u64,
    line_feeds: u64,
    carriage_returns: u64,
    last_line_bytes: u64,
}

impl Limits {
    pub fn add(&mut self, block: &[u8]) -> Result<()> {
        if self.bytes == 0 {
            self.is_binary = block.starts_with(parquet::MAGIC) || block.starts_with(npy::MAGIC);
        }
        self.bytes += block.len() as u64;
        ensure!(self.bytes <= MAX_FILE_BYTES, FILE_TOO_LARGE);
        if self.is_binary {
            return Ok(());
        }
        if self.may_be_json.is_none() {
            self.may_be_json =
                block.iter().find(|byte| byte.is_ascii_graphic()).map(|byte| b"[{".contains(byte));
        }
        self.line_feeds += memchr::memchr_iter(b'\n', block).count() as u64;
        self.carriage_returns += memchr::memchr_iter(b'\r', block).count() as u64;
        self.last_line_bytes = match memchr::memrchr2(b'\n', b'\r', block) {
            Some(at) => (block.len() - at - 1) as u64,
            None => self.last_line_bytes + block.len() as u64,
        };
        let lines = self.line_feeds.max(self.carriage_returns);
        if self.may_be_json == Some(true) {
            ensure!(self.last_line_bytes <= MAX_DOCUMENT_BYTES, DOCUMENT_TOO_LARGE);
            // An indented document has many lines for each call.
            ensure!(self.bytes <= MAX_DOCUMENT_BYTES || lines <= MAX_LINES, too_many_rows());
        } else {
            // UTF-16 takes two bytes for a letter.
            ensure!(
                self.last_line_bytes <= 2 * MAX_LINE_BYTES as u64,
                crate::text::line_too_long(lines as usize + 1)
            );
            ensure!(lines <= MAX_LINES, too_many_rows());
        }
        Ok(())
    }
}
