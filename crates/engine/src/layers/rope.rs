//! The angles of rotary position embeddings.

use std::cell::RefCell;

use burn::prelude::Tensor;

use super::upload;
use crate::kernels::Kernels;

pub struct Rope {
    frequencies: Vec<f64>,
    /// For each position so far, its cosines and then its sines. It grows during warm-up.
    table: RefCell<Vec<f32>>,
}

impl Rope {
    pub fn new(base: f64, head_size: usize) -> Self {
        let frequencies =
            (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f64 / head_size as f64)).collect();
        Self { frequencies, table: RefCell::default() }
    }

    /// `[positions, head size]`.
    pub fn angles<B: Kernels>(
        &self,
        positions: impl Iterator<Item = usize>,
        device: &B::Device,
    ) -> Tensor<B, 2> {
        let (head_size, mut table, mut rows) =
            (2 * self.frequencies.len(), self.table.borrow_mut(), Vec::new());
        for position in positions {
            for missing in table.len() / head_size..=position {
                let angles = self.frequencies.iter().map(|frequency| frequency * missing as f64);
                table.extend(
                    angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32),
                );
            }
            rows.extend_from_slice(&table[position * head_size..][..head_size]);
        }
        upload(rows, head_size, device)
    }
}
