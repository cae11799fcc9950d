//! A file or standard input, unpacked; and the formats that are recognised but not read.

use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vlaprof_text::{MAX_LINE_BYTES, MIB, line_too_long};

use crate::binary::is_binary;
use crate::table::{MAX_ROWS, too_many_rows};

const MAX_FILE_BYTES: u64 = 8192 * MIB;
const FILE_TOO_LARGE: &str = "it is over the limit of 8 GiB; split it";
pub const MAX_DOCUMENT_BYTES: u64 = 512 * MIB;
pub const DOCUMENT_TOO_LARGE: &str =
    "it is over the limit of 512 MiB for one JSON document; save it as JSON Lines";
/// A row may have an empty line after it, and the table a title above it.
const MAX_LINES: u64 = 2 * MAX_ROWS as u64 + 1000;
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const HEAD_BYTES: u64 = 32;
const NO_MEMORY: &str = "it does not fit in this machine's memory; split it";
const AS_CSV: &str = "export the times as CSV";
pub const DB3_ADVICE: &str = "convert it to MCAP with `ros2 bag convert`, giving storage_id: mcap";

/// The first bytes of a format, its name, and advice on converting it.
const UNREAD_FORMATS: [(&[u8], &str, &str); 14] = [
    (
        b"PK\x03\x04",
        "a ZIP archive, as .xlsx, .ods and .npz files are",
        "save a sheet as CSV, or one array as .npy",
    ),
    (b"\xd0\xcf\x11\xe0", "an Excel .xls workbook", "save the sheet as CSV"),
    (b"SQLite format 3", "an SQLite database, as a ROS 2 .db3 bag is", DB3_ADVICE),
    (b"#ROSBAG", "a ROS 1 bag", "convert it to MCAP with `mcap convert`"),
    (b"\x89HDF", "an HDF5 file", "save the times with numpy.save, or export them as CSV"),
    (b"MATLAB", "a MATLAB .mat file", AS_CSV),
    (b"ARROW1", "an Arrow or Feather file", "save it as Parquet or CSV"),
    (b"\x80\x03", "a Python pickle", AS_CSV),
    (b"\x80\x04", "a Python pickle", AS_CSV),
    (b"\x80\x05", "a Python pickle", AS_CSV),
    (b"\xfd7zXZ", "compressed with xz", "pipe it in: xzcat FILE | vlaprof check -"),
    (b"BZh91AY", "compressed with bzip2", "pipe it in: bzcat FILE | vlaprof check -"),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
    (b"%PDF", "a PDF document", AS_CSV),
];

pub struct Input {
    head: Vec<u8>,
    rest: Box<dyn Read>,
    /// Where the file system tells it.
    size_bytes: u64,
    /// The path of a compressed file that can be read a second time.
    packed_file: Option<PathBuf>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let mut input = if path == "-" {
            Self::new(std::io::stdin(), 0)?
        } else {
            let file = File::open(path).context("check the path")?;
            let size_bytes = file.metadata()?.len();
            Self::new(BufReader::new(file), size_bytes)?
        };
        let packed_file = (input.size_bytes > 0).then(|| path.to_owned());
        if input.head.starts_with(b"\x1f\x8b") {
            input =
                Self { packed_file, ..Self::new(flate2::read::MultiGzDecoder::new(input.into_reader()), 0)? };
        } else if input.head.starts_with(ZSTD_MAGIC) {
            input = Self { packed_file, ..Self::new(zstd::Decoder::new(input.into_reader())?, 0)? };
        }
        if let Some((_, format, advice)) =
            UNREAD_FORMATS.iter().find(|(magic, ..)| input.head.starts_with(magic))
        {
            bail!("it is {format}, which vlaprof does not read; {advice}");
        }
        Ok(input)
    }

    fn new(mut reader: impl Read + 'static, size_bytes: u64) -> Result<Self> {
        let mut head = Vec::new();
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head).context("it is damaged; copy it again")?;
        Ok(Self { head, rest: Box::new(reader), size_bytes, packed_file: None })
    }

    pub fn is_mcap(&self) -> bool {
        self.head.starts_with(mcap::MAGIC)
    }

    pub fn into_reader(self) -> impl Read {
        Cursor::new(self.head).chain(self.rest)
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        // Measuring a compressed file first takes no memory, however far it unpacks.
        if let Some(path) = &self.packed_file {
            self.size_bytes = Self::open(path)?.for_each_block(|_| Ok(()))?;
        }
        ensure!(self.size_bytes <= MAX_FILE_BYTES, FILE_TOO_LARGE);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.size_bytes as usize).context(NO_MEMORY)?;
        self.for_each_block(|block| {
            bytes.try_reserve(block.len()).context(NO_MEMORY)?;
            bytes.extend_from_slice(block);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Stops at the first limit that is passed, since a small file may unpack to a huge one. Returns the bytes.
    fn for_each_block(self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let is_text = !is_binary(&self.head);
        let may_be_json =
            self.head.iter().find(|byte| byte.is_ascii_graphic()).is_none_or(|byte| b"[{".contains(byte));
        let (mut reader, mut block) = (self.into_reader(), Vec::new());
        let (mut bytes, mut lines, mut last_line_bytes) = (0, 0, 0);
        loop {
            block.clear();
            reader
                .by_ref()
                .take(MIB)
                .read_to_end(&mut block)
                .context("it is damaged or cut off; copy it again")?;
            if block.is_empty() {
                return Ok(bytes);
            }
            bytes += block.len() as u64;
            lines += memchr::memchr_iter(b'\n', &block)
                .count()
                .max(memchr::memchr_iter(b'\r', &block).count()) as u64;
            last_line_bytes = memchr::memrchr2(b'\n', b'\r', &block)
                .map_or(last_line_bytes + block.len(), |at| block.len() - at - 1);
            ensure!(bytes <= MAX_FILE_BYTES, FILE_TOO_LARGE);
            if may_be_json {
                ensure!(last_line_bytes as u64 <= MAX_DOCUMENT_BYTES, DOCUMENT_TOO_LARGE);
                // An indented document has many lines for each call.
                ensure!(bytes <= MAX_DOCUMENT_BYTES || lines <= MAX_LINES, too_many_rows());
            } else if is_text {
                // UTF-16 takes two bytes for a letter.
                ensure!(last_line_bytes <= 2 * MAX_LINE_BYTES, line_too_long(lines as usize + 1));
                ensure!(lines <= MAX_LINES, too_many_rows());
            }
            visit(&block)?;
        }
    }
}
