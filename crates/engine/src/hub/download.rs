//! One file into the cache. What has arrived is kept, so that neither a retry nor a later run starts over.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use ureq::Body;

use super::client::{self, Client, MOST_RETRIES};
use crate::{Progress, ProgressUnit};

pub struct Download<'a> {
    pub client: &'a Client,
    pub repository_id: &'a str,
    pub url_path: &'a str,
    pub name: &'a str,
    pub blob: &'a Path,
    pub progress: &'a dyn Progress,
}

pub fn unwritable(path: &Path) -> String {
    format!("cannot write to the model cache {}; free some space, or set HF_HOME", path.display())
}

impl Download<'_> {
    /// The blob appears only once it is whole.
    pub fn run(&self) -> Result<()> {
        // Python's client keeps its own partial file, under a lock of its own.
        let partial = self.blob.with_added_extension("vlaprof.incomplete");
        let file = OpenOptions::new().create(true).append(true).open(&partial);
        let mut file = file.with_context(|| unwritable(&partial))?;
        // Some network file systems have no locks, and the hash still guards the result there.
        let _ = file.lock();
        if self.blob.exists() {
            return Ok(());
        }
        self.complete(&mut file)?;
        if !self.has_its_hash(&partial)? {
            std::fs::remove_file(&partial)?;
            bail!("it arrived damaged; try again");
        }
        std::fs::rename(&partial, self.blob).with_context(|| unwritable(self.blob))
    }

    fn complete(&self, file: &mut File) -> Result<()> {
        let (mut fruitless_tries, mut most_bytes) = (0, 0);
        loop {
            let body = self.request_the_rest(file)?;
            let outcome = self.append(body, file);
            self.progress.finish();
            let Some(breakage) = outcome? else { return Ok(()) };
            let held_bytes = file.metadata()?.len();
            fruitless_tries = if held_bytes > most_bytes { 0 } else { fruitless_tries + 1 };
            most_bytes = most_bytes.max(held_bytes);
            ensure!(
                fruitless_tries < MOST_RETRIES,
                "the connection keeps breaking ({breakage}); run this again to continue the download"
            );
            client::wait(
                "The connection to the hub broke",
                client::usual_pause(fruitless_tries),
                self.progress,
            )?;
        }
    }

    /// The body that continues `file`, which is emptied if the server will not continue it.
    fn request_the_rest(&self, file: &File) -> Result<Body> {
        let held_bytes = file.metadata()?.len();
        let response = self.client.get(self.url_path, held_bytes, self.progress)?;
        let range = client::header(&response, "content-range").unwrap_or_default();
        match response.status().as_u16() {
            206 if range.starts_with(&format!("bytes {held_bytes}-")) => {}
            200 => file.set_len(0)?,
            206 | 416 if held_bytes > 0 => {
                file.set_len(0)?;
                return self.request_the_rest(file);
            }
            _ => bail!(client::refusal(self.repository_id, &response)),
        }
        Ok(response.into_body())
    }

    /// Returns what broke the connection, if anything did.
    fn append(&self, body: Body, file: &mut File) -> Result<Option<std::io::Error>> {
        let task = format!("Downloading {}", self.name);
        self.progress.begin(&task, body.content_length().unwrap_or(0), ProgressUnit::Bytes);
        let (mut reader, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
        loop {
            ensure!(!self.progress.interrupted(), "interrupted");
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(None),
                Ok(count) => {
                    file.write_all(&buffer[..count]).with_context(|| unwritable(self.blob))?;
                    self.progress.advance(count as u64);
                }
                Err(breakage) => return Ok(Some(breakage)),
            }
        }
    }

    /// A large file's blob is named by its SHA-256.
    fn has_its_hash(&self, partial: &Path) -> Result<bool> {
        let expected = self.blob.file_name().unwrap_or_default().to_string_lossy();
        if expected.len() != 64 {
            return Ok(true);
        }
        // As a task of its own, so that its time is not taken for loading.
        let mut file = File::open(partial)?;
        self.progress.begin(&format!("Checking {}", self.name), file.metadata()?.len(), ProgressUnit::Bytes);
        let mut hash = Sha256::new();
        let copied = std::io::copy(&mut file, &mut hash);
        self.progress.finish();
        copied?;
        Ok(expected == format!("{:x}", hash.finalize()))
    }
}
