//! The tensors of a checkpoint: memory-mapped safetensors, and the PyTorch files that some heads come in.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use burn_store::pytorch::PytorchReader;
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde_json::Value;

use super::{Census, Role};
use crate::hub::{Repository, refuse_lfs_pointer};

const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";

struct Stored {
    shape: Vec<usize>,
    dtype: Dtype,
    place: Place,
}

enum Place {
    Mapped { file: usize, bytes: Range<usize> },
    Owned(Vec<u8>),
}

#[derive(Default)]
pub struct Checkpoint {
    files: Vec<Mmap>,
    tensors: HashMap<String, Stored>,
}

impl Checkpoint {
    /// Opens `model.safetensors`, or the shards that its index lists.
    pub fn open(repository: &Repository) -> Result<Self> {
        let mut checkpoint = Self::default();
        let names: BTreeSet<String> = match repository.optional_file(INDEX_FILE)? {
            Some(path) => {
                let index: Value = vlaprof_text::read_json(&path)?;
                let shards = index["weight_map"]
                    .as_object()
                    .with_context(|| format!("{} has no weight_map", path.display()))?;
                shards.values().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            None => [SINGLE_FILE.to_owned()].into(),
        };
        names.iter().try_for_each(|name| checkpoint.add_safetensors(&repository.file(name)?))?;
        Ok(checkpoint)
    }

    pub fn add_safetensors(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        let file = std::fs::File::open(path).with_context(|| format!("cannot read {shown}"))?;
        // SAFETY: the map is only read, and only while the model loads. As with every reader of safetensors,
        // the file must not be rewritten in that time.
        let map = unsafe { Mmap::map(&file) }.with_context(|| format!("cannot map {shown}"))?;
        let (header_bytes, metadata) = SafeTensors::read_metadata(&map).map_err(|error| match error {
            SafeTensorError::MetadataIncompleteBuffer
            | SafeTensorError::InvalidHeaderLength
            | SafeTensorError::HeaderTooSmall => {
                anyhow!(
                    "{shown} is cut off: its {} bytes are not what its header promises; download it again",
                    map.len()
                )
            }
            other => anyhow!("{shown} is not a safetensors file ({other}); download it again"),
        })?;
        let data_start = size_of::<u64>() + header_bytes;
        for (name, info) in metadata.tensors() {
            let bytes = data_start + info.data_offsets.0..data_start + info.data_offsets.1;
            let place = Place::Mapped { file: self.files.len(), bytes };
            self.tensors.insert(name, Stored { shape: info.shape.clone(), dtype: info.dtype, place });
        }
        self.files.push(map);
        Ok(())
    }

    /// Adds a `torch.save`d state dict under `prefix`. The pickle is parsed, never run.
    pub fn add_pytorch(&mut self, path: &Path, prefix: &str) -> Result<()> {
        refuse_lfs_pointer(path)?;
        let unreadable = |cause: String| {
            anyhow!("{} is not a complete PyTorch state dict ({cause}); download it again", path.display())
        };
        let reader = vlaprof_text::panics::catch(|| PytorchReader::new(path))
            .map_err(unreadable)?
            .map_err(|error| unreadable(error.to_string()))?;
        for (name, snapshot) in reader.tensors() {
            let data = snapshot.to_data().map_err(|error| unreadable(error.to_string()))?;
            let (shape, data) = (
                data.shape.to_vec(),
                if data.dtype == burn::tensor::DType::BF16 { data } else { data.convert::<f32>() },
            );
            let dtype = if data.dtype == burn::tensor::DType::BF16 { Dtype::BF16 } else { Dtype::F32 };
            let name = format!("{prefix}.{}", name.trim_start_matches("module."));
            self.tensors.insert(name, Stored { shape, dtype, place: Place::Owned(data.as_bytes().to_vec()) });
        }
        Ok(())
    }

    pub fn replace_prefix(&mut self, old: &str, new: &str) {
        let renamed = |(name, stored): (String, Stored)| match name.strip_prefix(old) {
            Some(rest) => (format!("{new}{rest}"), stored),
            None => (name, stored),
        };
        self.tensors = std::mem::take(&mut self.tensors).into_iter().map(renamed).collect();
    }

    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn find(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).with_context(|| {
            format!(
                "the checkpoint is missing the tensor {name}; it is incomplete or of another architecture"
            )
        })
    }

    /// One of a tensor's sizes.
    pub fn size(&self, name: &str, axis: usize) -> Result<usize> {
        let shape = &self.find(name)?.shape;
        shape
            .get(axis)
            .copied()
            .filter(|&size| size > 0)
            .with_context(|| format!("the tensor {name} has the wrong shape, {shape:?}"))
    }

    /// One more than the highest `i` among the tensors named `{prefix}.{i}.*`.
    pub fn count_layers(&self, prefix: &str) -> Result<usize> {
        let index = |name: &String| name.strip_prefix(prefix)?.split('.').nth(1)?.parse::<u16>().ok();
        let last = self.tensors.keys().filter_map(index).max();
        Ok(usize::from(last.with_context(|| {
            format!("the checkpoint is missing the tensors {prefix}.*; it is of another architecture")
        })?) + 1)
    }

    /// Checks that every tensor the model uses is there, in its shape and in a float type.
    pub fn verify(&self, census: &Census) -> Result<()> {
        for entry in census.entries.iter().filter(|entry| entry.role != Role::Unused) {
            let (name, stored) = (&entry.name, self.find(&entry.name)?);
            ensure!(
                stored.shape == entry.shape,
                "the tensor {name} has the wrong shape: {:?} where the model needs {:?}; \
                 the config and the weights do not belong together",
                stored.shape,
                entry.shape
            );
            if !matches!(stored.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16 | Dtype::F64) {
                bail!(
                    "the tensor {name} is stored as {:?}; use a checkpoint that is not quantised, \
                     with --precision int8",
                    stored.dtype
                );
            }
        }
        Ok(())
    }

    /// A whole small tensor, such as a statistic.
    pub fn values(&self, name: &str) -> Option<Vec<f64>> {
        let mut values = vec![0.0; self.tensors.get(name)?.shape.iter().product()];
        self.read(name, 0, &mut values);
        Some(values.into_iter().map(f64::from).collect())
    }

    /// Reads part of a tensor that [`Self::verify`] has passed.
    pub fn read(&self, name: &str, first_value: usize, values: &mut [f32]) {
        let stored = &self.tensors[name];
        let value_bytes = stored.dtype.bitsize() / 8;
        let (offset, length) = (first_value * value_bytes, values.len() * value_bytes);
        match &stored.place {
            Place::Owned(bytes) => convert(&bytes[offset..][..length], stored.dtype, values),
            Place::Mapped { file, bytes } => {
                convert(&self.files[*file][bytes.start + offset..][..length], stored.dtype, values);
                release(&self.files[*file], bytes.start + offset, length);
            }
        }
    }
}

fn convert(bytes: &[u8], dtype: Dtype, values: &mut [f32]) {
    fn each<const SIZE: usize>(bytes: &[u8], values: &mut [f32], widen: impl Fn([u8; SIZE]) -> f32) {
        values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &bytes)| *value = widen(bytes));
    }
    match dtype {
        Dtype::F32 => each(bytes, values, f32::from_le_bytes),
        Dtype::F16 => each(bytes, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => each(bytes, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        Dtype::F64 => each(bytes, values, |bytes| f64::from_le_bytes(bytes) as f32),
        _ => values.fill(f32::NAN),
    }
}

/// Lets go of pages that have been read, so that the file is not resident beside the packed weights.
fn release(map: &Mmap, offset: usize, length: usize) {
    // The system maps up to a huge page around each fault, and so some of what came before.
    let start = offset.saturating_sub(2 << 20);
    #[cfg(unix)]
    // SAFETY: the map is a read-only view of a file, so a page that is dropped comes back unchanged.
    let _ = unsafe {
        map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, offset + length - start)
    };
}
