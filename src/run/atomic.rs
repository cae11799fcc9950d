//! Writing a file so that a crash or a full disk leaves the old one whole.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_atomically(path, |file| Ok(file.write_all(bytes)?))
}

pub fn replace_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replace = || {
        // Made as any other file is, since a temporary one would be private to its owner.
        let mut partial =
            tempfile::Builder::new().make_in(path.with_file_name(""), |path| File::create_new(path))?;
        write(partial.as_file_mut())?;
        partial.as_file().sync_all()?;
        anyhow::Ok(partial.persist(path)?)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
