//! Reads back what a run was given and what it gave.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::{OUTPUTS, VARIANTS};
use crate::steps::Phase;

/// What a run was given and what it gave, as its folder keeps them.
#[derive(Clone, Debug, Default)]
pub struct InputsAndOutputs {
    /// By variant and sample: the instruction, the frames' hash and the state.
    pub inputs: BTreeMap<(String, u64), String>,
    /// By variant, sample and repeat.
    pub outputs: BTreeMap<(String, u64, u64), StepOutput>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct StepOutput {
    pub tokens: Vec<u32>,
    pub actions: Vec<Vec<f64>>,
}

#[derive(Deserialize)]
struct StoredOutput {
    phase: String,
    sample_id: u64,
    variant_id: String,
    repeat: u64,
    tokens: Option<Vec<u32>>,
    actions: Option<Vec<Vec<f64>>>,
}

/// Visits the file's whole lines; a torn last one is the mark of a kill.
fn for_each_line(path: &Path, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut reader, mut line, mut number) = (std::io::BufReader::new(file), Vec::new(), 1u64);
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        visit(&line).with_context(|| format!("line {number} of {} is not valid", path.display()))?;
        number += 1;
        line.clear();
    }
    Ok(())
}

/// A folder that was copied without these files simply has neither.
pub fn read_inputs_and_outputs(folder: &Path) -> Result<InputsAndOutputs> {
    let mut stored = InputsAndOutputs::default();
    let files =
        std::fs::read_dir(folder.join(VARIANTS)).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl")) {
        for_each_line(&path, |line| {
            let record: Value = serde_json::from_slice(line)?;
            let key = record["variant_id"]
                .as_str()
                .map(str::to_owned)
                .zip(record["sample_id"].as_u64())
                .context("it names no variant and sample")?;
            stored.inputs.insert(
                key,
                format!("{} {} {}", record["instruction"], record["frames_sha256"], record["state"]),
            );
            Ok(())
        })?;
    }
    if folder.join(OUTPUTS).exists() {
        for_each_line(&folder.join(OUTPUTS), |line| {
            let StoredOutput { phase, sample_id, variant_id, repeat, tokens, actions } =
                serde_json::from_slice(line)?;
            if let Some((tokens, actions)) = tokens.zip(actions).filter(|_| phase == Phase::Measure.as_ref())
            {
                stored.outputs.insert((variant_id, sample_id, repeat), StepOutput { tokens, actions });
            }
            Ok(())
        })?;
    }
    Ok(stored)
}
