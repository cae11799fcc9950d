//! Weights on their way to a device: from a checkpoint, from a seed, or only counted.

mod checkpoint;
mod seeded;

use std::cell::RefCell;

use anyhow::Result;
use burn::prelude::{Tensor, TensorData};

pub use self::checkpoint::Checkpoint;
use self::seeded::Spread;
use super::kernels::{Kernels, Matrix, MatrixSource};
use crate::{Arithmetic, Precision};

pub enum Source {
    Checkpoint(Checkpoint),
    Seeded(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Held in the chosen precision.
    Matrix,
    /// Small, and always held in f32.
    Vector,
    /// In the published checkpoint, but of no effect on the actions.
    Unused,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub role: Role,
}

/// Every tensor that a model asks for.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub entries: Vec<Entry>,
}

impl Census {
    pub fn parameters(&self, roles: &[Role]) -> u64 {
        let counted = self.entries.iter().filter(|entry| roles.contains(&entry.role));
        counted.map(|entry| entry.shape.iter().product::<usize>() as u64).sum()
    }

    pub fn held_bytes(&self, precision: Precision) -> u64 {
        self.parameters(&[Role::Matrix]) * precision.bytes() + self.parameters(&[Role::Vector]) * 4
    }
}

/// Hands the layers their tensors. Without a source it only takes the census, and hands out one-value
/// stand-ins: the same code then sizes a model, and checks a checkpoint, before anything is allocated.
pub struct Loader<'a, B: Kernels> {
    source: Option<&'a Source>,
    census: &'a RefCell<Census>,
    is_unused: bool,
    prefix: String,
    pub precision: Precision,
    pub arithmetic: Arithmetic,
    pub device: &'a B::Device,
}

impl<'a, B: Kernels> Loader<'a, B> {
    pub fn new(
        source: Option<&'a Source>,
        census: &'a RefCell<Census>,
        precision: Precision,
        device: &'a B::Device,
    ) -> Self {
        Self {
            source,
            census,
            is_unused: false,
            prefix: String::new(),
            precision,
            arithmetic: Arithmetic::F32,
            device,
        }
    }

    pub fn multiplying_in(&self, arithmetic: Arithmetic) -> Self {
        Self { arithmetic, prefix: self.prefix.clone(), ..*self }
    }

    /// The loader for the tensors under `name`.
    pub fn scope(&self, name: impl std::fmt::Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..*self }
    }

    /// `name` in full, with `*` for each layer's number.
    pub fn module(&self, name: &str) -> String {
        let full = format!("{}{name}", self.prefix);
        let parts: Vec<&str> = full.split('.').filter(|part| !part.is_empty()).collect();
        let is_layer = |place: usize| place > 0 && ["layers", "blocks"].contains(&parts[place - 1]);
        let pooled =
            |(place, part): (usize, &&str)| if is_layer(place) { "*".to_owned() } else { (*part).to_owned() };
        parts.iter().enumerate().map(pooled).collect::<Vec<_>>().join(".")
    }

    /// A loader that lists what it is asked for as unused, and loads nothing.
    pub fn unused(&self) -> Self {
        Self { source: None, is_unused: true, prefix: self.prefix.clone(), ..*self }
    }

    pub fn list(&self, name: &str, shape: &[usize], role: Role) -> String {
        let (name, role) =
            (format!("{}{name}", self.prefix), if self.is_unused { Role::Unused } else { role });
        self.census.borrow_mut().entries.push(Entry { name: name.clone(), shape: shape.to_vec(), role });
        name
    }

    /// Several `[outputs, ..inputs]` tensors as one matrix, so that one product serves them all.
    pub fn matrix(&self, parts: &[(String, usize)], input_shape: &[usize]) -> Result<Matrix<B>> {
        let listed = |(name, outputs): &(String, usize)| {
            (self.list(name, &[&[*outputs], input_shape].concat(), Role::Matrix), *outputs)
        };
        let parts: Vec<(String, usize)> = parts.iter().map(listed).collect();
        let Some(source) = self.source else {
            return B::hold(
                &MatrixSource { outputs: 1, inputs: 1, read_rows: &|_, _| {} },
                Precision::F32,
                Arithmetic::F32,
                self.device,
            );
        };
        let inputs: usize = input_shape.iter().product();
        let read_rows = |mut first: usize, mut rows: &mut [f32]| {
            for (name, outputs) in &parts {
                let (own, rest) = rows.split_at_mut(rows.len().min(outputs.saturating_sub(first) * inputs));
                source.read(name, first * inputs, Spread::keeping_variance(inputs), own);
                (first, rows) = (first.saturating_sub(*outputs), rest);
            }
        };
        let outputs = parts.iter().map(|(_, outputs)| outputs).sum();
        B::hold(
            &MatrixSource { outputs, inputs, read_rows: &read_rows },
            self.precision,
            self.arithmetic,
            self.device,
        )
    }

    /// The values of a bias or of learned tokens.
    pub fn values(&self, name: &str, shape: &[usize]) -> Vec<f32> {
        self.read(name, shape, Spread::NEAR_ZERO)
    }

    /// Such values as rows of `width` on the device. They stay for good, so no step's memory counts them.
    pub fn rows(&self, values: Vec<f32>, width: usize) -> Tensor<B, 2> {
        let (count, width) = (values.len(), if self.source.is_some() { width } else { 1 });
        // Sent flat, since CUDA would pad the rows. Kept out of the pool, which every allocation searches.
        let (data, device) = (TensorData::new(values, [count]), self.device);
        let flat =
            B::memory_persistent_allocations(device, data, |data| Tensor::<B, 1>::from_data(data, device));
        flat.reshape([count / width, width])
    }

    /// A norm's or a branch's factors, as one row.
    pub fn factors(&self, name: &str, width: usize) -> Tensor<B, 2> {
        self.rows(self.read(name, &[width], Spread::NEAR_ONE), width)
    }

    fn read(&self, name: &str, shape: &[usize], spread: Spread) -> Vec<f32> {
        let name = self.list(name, shape, Role::Vector);
        let mut values = vec![0.0; self.source.map_or(1, |_| shape.iter().product())];
        self.source.inspect(|source| source.read(&name, 0, spread, &mut values));
        values
    }
}

impl Source {
    fn read(&self, name: &str, first_value: usize, spread: Spread, values: &mut [f32]) {
        match self {
            _ if values.is_empty() => {}
            Self::Checkpoint(checkpoint) => checkpoint.read(name, first_value, values),
            Self::Seeded(seed) => seeded::fill(*seed, name, first_value, spread, values),
        }
    }
}
