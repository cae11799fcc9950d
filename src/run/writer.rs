//! Writing a run folder so that nothing measured is lost.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::atomic::{replace_atomically, write_atomically};
use super::folder::{MANIFEST, OUTPUTS, VARIANTS};
use super::in_flight::{CallInFlight, IN_FLIGHT};
use super::samples::{SAMPLES, Samples, read_samples};
use super::{Manifest, RunStatus, line};
use crate::policy::Output;
use crate::steps::{MAX_NAMED_STAGES, Row, Steps};

pub struct RunWriter {
    folder: PathBuf,
    samples: File,
    outputs: File,
    /// The columns of `samples.csv` after the built-in ones.
    named_stages: Vec<String>,
    line: Vec<u8>,
}

impl RunWriter {
    /// Opens the folder for appending, and returns the steps that it already contains.
    /// Whatever a crash left half written is cut off, so that both files end on the same step. A call that was
    /// already late when the process died is added as a miss.
    pub fn open(folder: &Path, manifest: &Manifest) -> Result<(Self, Steps)> {
        // The manifest goes first: from then on, --resume can finish whatever else is missing.
        write_manifest(folder, manifest)?;
        let (mut samples, outputs) = (open_to_append(folder, SAMPLES)?, open_to_append(folder, OUTPUTS)?);
        let Samples { mut steps, named_stages, .. } = read_samples(folder, manifest)?;
        let (sample_ends, output_ends) = (line_ends(&samples)?, line_ends(&outputs)?);
        let header = line::header(&named_stages)?;
        ensure!(
            sample_ends.len() == 1
                || (sample_ends[1] == header.len() as u64 && sample_ends.len() == steps.len() + 2),
            "{} was edited or has other columns than this vlaprof writes; start a new run",
            folder.join(SAMPLES).display()
        );
        // An output is written before its row, so only a power cut leaves the outputs a few lines behind.
        const MOST_LOST_OUTPUTS: usize = 256;
        let kept = steps.len().min(output_ends.len() - 1);
        ensure!(
            steps.len() - kept <= MOST_LOST_OUTPUTS && (kept > 0 || steps.len() <= 1),
            "{} has {kept} lines for {} calls; restore it, or start a new run",
            folder.join(OUTPUTS).display(),
            steps.len()
        );
        steps.retain(|row| row < kept);
        outputs.set_len(output_ends[kept])?;
        samples.set_len(sample_ends.get(kept + 1).copied().unwrap_or(0))?;
        if sample_ends.len() == 1 {
            samples.write_all(&header).with_context(|| out_of_space(folder))?;
        }
        let mut writer = Self { folder: folder.to_owned(), samples, outputs, named_stages, line: Vec::new() };
        if let Some(call) = CallInFlight::read(folder).filter(|call| call.step == steps.len()) {
            let row = call.into_row();
            writer.append(&row, None)?;
            steps.push(&row);
        }
        Ok((writer, steps.finish()?))
    }

    /// Stores the exact inputs of one variant.
    pub fn write_variant(&self, id: &str, json_lines: &str) -> Result<()> {
        let variants = self.folder.join(VARIANTS);
        fs::create_dir_all(&variants)
            .and_then(|()| fs::write(variants.join(format!("{id}.jsonl")), json_lines))
            .with_context(|| out_of_space(&self.folder))
    }

    /// Hands the step to the system at once, so that it survives a kill.
    pub fn append(&mut self, row: &Row, output: Option<&Output>) -> Result<()> {
        self.add_new_stages(row)?;
        let mut write = || {
            self.line.clear();
            line::write_output(&mut self.line, row, output)?;
            self.outputs.write_all(&self.line)?;
            self.samples.write_all(&line::sample(row, &self.named_stages)?)
        };
        write().with_context(|| out_of_space(&self.folder))
    }

    /// A stage is known only once a step has named it, so the file is then written anew with one more column.
    fn add_new_stages(&mut self, row: &Row) -> Result<()> {
        let names = row.readings.named_stages_ms.iter().map(|(name, _)| name);
        let new: Vec<String> = names.filter(|name| !self.named_stages.contains(name)).cloned().collect();
        if new.is_empty() {
            return Ok(());
        }
        let all = [&self.named_stages[..], &new].concat();
        ensure!(
            all.len() <= MAX_NAMED_STAGES,
            "the policy names over {MAX_NAMED_STAGES} stages; give a stage the same name in every call"
        );
        let path = self.folder.join(SAMPLES);
        replace_atomically(&path, |file| {
            let mut file = BufWriter::new(file);
            file.write_all(&line::header(&all)?)?;
            for line in BufReader::new(File::open(&path)?).lines().skip(1) {
                writeln!(file, "{}{}", line?, ",".repeat(new.len()))?;
            }
            Ok(file.flush()?)
        })?;
        (self.samples, self.named_stages) = (open_to_append(&self.folder, SAMPLES)?, all);
        Ok(())
    }

    /// Puts the rows on disk before the manifest says how the run ended.
    pub fn finish(self, manifest: &Manifest) -> Result<()> {
        self.samples
            .sync_all()
            .and_then(|()| self.outputs.sync_all())
            .with_context(|| out_of_space(&self.folder))?;
        // After an error, the late call may still lack its row.
        if manifest.status != RunStatus::Failed {
            let _ = fs::remove_file(self.folder.join(IN_FLIGHT));
        }
        write_manifest(&self.folder, manifest)
    }
}

fn open_to_append(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    let file = OpenOptions::new().create(true).read(true).append(true).open(&path);
    file.with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_manifest(folder: &Path, manifest: &Manifest) -> Result<()> {
    write_atomically(&folder.join(MANIFEST), (serde_json::to_string_pretty(manifest)? + "\n").as_bytes())
}

fn out_of_space(folder: &Path) -> String {
    format!("cannot write to {}; free some space", folder.display())
}

/// The length of the file's first 0, 1, 2... whole lines.
fn line_ends(file: &File) -> Result<Vec<u64>> {
    let (mut reader, mut line, mut ends) = (BufReader::new(file), Vec::new(), vec![0]);
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        ends.push(ends[ends.len() - 1] + line.len() as u64);
        line.clear();
    }
    Ok(ends)
}
