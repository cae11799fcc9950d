//! Tells the files that vlaprof wrote from a user's own.
//!
//! A report's folder has a ledger with the checksum of each file. A file that a flag named, or one in a folder without
//! a ledger, is recognised by its content.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::run::write_atomically;

/// Its lines are those of `sha256sum`.
const LEDGER: &str = "reports/.vlaprof.sha256";

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// There is no such file.
    Nobody,
    Vlaprof,
    /// vlaprof wrote it, and somebody has changed it since.
    Edited,
    User,
}

/// What a file of vlaprof's looks like.
#[derive(Clone, Copy)]
pub enum Form {
    Begins(&'static str),
    /// Near its beginning.
    Contains(&'static str),
    /// Near its end, where Parquet lists its columns.
    EndsAround(&'static str),
}

pub const LATEX: Form = Form::Begins("% Written by vlaprof.");
pub const TRACE: Form =
    Form::Begins("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{\"name\":\"process_name\"");
pub const PARQUET: Form = Form::EndsAround("target_L_instr");
pub const JUNIT: Form = Form::Contains("<testsuites name=\"vlaprof\"");
pub const COMMENT: Form = Form::Begins("### vlaprof: ");
const HTML: Form =
    Form::Contains("content=\"default-src 'none'; style-src 'unsafe-inline'; font-src data:\"");
const SVG: Form = Form::Contains("<style>@font-face{font-family:'Open Sans';src:url(data:font/ttf");

impl Form {
    pub fn describes(self, path: &Path) -> bool {
        const NEAR_BYTES: u64 = 1 << 20;
        let read = || {
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            if let Self::EndsAround(_) = self {
                file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(NEAR_BYTES)))?;
            }
            file.take(NEAR_BYTES).read_to_end(&mut bytes).map(|_| bytes)
        };
        read().is_ok_and(|bytes| match self {
            Self::Begins(text) => bytes.starts_with(text.as_bytes()),
            Self::Contains(text) => memmem::find(&bytes, text.as_bytes()).is_some(),
            Self::EndsAround(text) => {
                bytes.ends_with(b"PAR1") && memmem::find(&bytes, text.as_bytes()).is_some()
            }
        })
    }
}

/// A form that says little by itself counts only beside a file that says more.
fn looks_like_ours(out: &Path, name: &str) -> bool {
    let path = out.join(name);
    let is_beside_a_report = || HTML.describes(&out.join("reports/report.html"));
    let is_beside_its_svg = || SVG.describes(&path.with_extension("svg"));
    match name.rsplit(['/', '.']).take(2).collect::<Vec<_>>()[..] {
        ["html", _] => HTML.describes(&path),
        ["svg", _] => SVG.describes(&path),
        ["tex", _] => LATEX.describes(&path),
        ["parquet", _] => PARQUET.describes(&path),
        ["json", "trace"] => TRACE.describes(&path),
        ["csv", "summary"] => Form::Begins("variant_id,axis_value,target_L_instr,").describes(&path),
        ["csv", "per_sample"] => Form::Begins("variant_id,sample_id,n_steps,").describes(&path),
        ["csv", "comparison"] => Form::Begins("set_up,repeat,host,machine,").describes(&path),
        ["csv", "layers"] => Form::Begins("stage,module,operation,calls,ms,").describes(&path),
        ["json", _] => {
            let has_key = |key| Form::Contains(key).describes(&path);
            let has_our_heading = has_key("\n  \"format_version\": ") || has_key("\n  \"is_estimate\": true");
            (has_our_heading && has_key("\"budget_ms\": "))
                || (has_key("\"verdict\": ") && is_beside_a_report())
        }
        ["md", _] => {
            Form::Begins("# ").describes(&path)
                && Form::Contains("\n\n**").describes(&path)
                && is_beside_a_report()
        }
        ["png", _] => Form::Contains("PNG\r\n").describes(&path) && is_beside_its_svg(),
        ["pdf", _] => Form::Contains("/Producer (svg2pdf)").describes(&path) && is_beside_its_svg(),
        ["toml", _] => Form::Contains("\"sweep_file\": \"").describes(&out.join("reports/tune.json")),
        _ => false,
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}

pub struct Ledger {
    out: PathBuf,
    /// Each name with its checksum. After a write that was cut off, a name may have two.
    entries: BTreeSet<(String, String)>,
}

impl Ledger {
    /// Without a ledger in `out`, it has those of `names` that look like vlaprof's.
    pub fn read(out: &Path, names: impl Iterator<Item = String>) -> Self {
        let mut entries = BTreeSet::new();
        if let Ok(text) = fs::read_to_string(out.join(LEDGER)) {
            let lines = text.lines().filter_map(|line| line.split_once("  "));
            entries.extend(lines.map(|(checksum, name)| (name.to_owned(), checksum.to_owned())));
        } else {
            for name in names.filter(|name| looks_like_ours(out, name)) {
                entries.extend(checksum(&out.join(&name)).map(|checksum| (name, checksum)));
            }
        }
        Self { out: out.to_owned(), entries }
    }

    pub fn owner(&self, name: &str) -> Owner {
        let path = self.out.join(name);
        if path.symlink_metadata().is_err() {
            Owner::Nobody
        } else if path.is_symlink() || self.entries.iter().all(|(own, _)| own != name) {
            Owner::User
        } else if checksum(&path).is_ok_and(|checksum| self.entries.contains(&(name.to_owned(), checksum))) {
            Owner::Vlaprof
        } else {
            Owner::Edited
        }
    }

    /// The ledger lists the new content before that takes the old one's place, so a kill leaves no file unlisted.
    pub fn replace(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        let (path, ledger) = (self.out.join(name), self.out.join(LEDGER));
        let folder = path.with_file_name("");
        fs::create_dir_all(&folder)?;
        if !ledger.exists() {
            fs::create_dir_all(ledger.with_file_name(""))?;
            self.finish()?;
        }
        // Made as any other file is, since a temporary one would be private to its owner.
        let mut partial = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let mut file = BufWriter::new(partial.as_file_mut());
        write(&mut file)?;
        file.into_inner().map_err(io::IntoInnerError::into_error)?;
        let checksum = checksum(partial.path())?;
        OpenOptions::new()
            .append(true)
            .open(ledger)?
            .write_all(format!("{checksum}  {name}\n").as_bytes())?;
        partial.persist(path)?;
        self.entries.retain(|(own, _)| own != name);
        self.entries.insert((name.to_owned(), checksum));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> io::Result<()> {
        self.entries.retain(|(own, _)| own != name);
        fs::remove_file(self.out.join(name))
    }

    /// Drops the checksums of the files that were replaced or are gone.
    pub fn finish(&self) -> Result<()> {
        let present = self.entries.iter().filter(|(name, _)| self.out.join(name).exists());
        let text: String = present.map(|(name, checksum)| format!("{checksum}  {name}\n")).collect();
        write_atomically(&self.out.join(LEDGER), text.as_bytes())
    }
}
