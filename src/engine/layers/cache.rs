//! The preallocated key-value cache.

use anyhow::Result;
use burn::prelude::Tensor;

use super::DecoderSizes;
use crate::engine::kernels::Kernels;

/// Room is added in steps of this many tokens, so that warm-up leaves enough for every later prompt.
const GROWTH_TOKENS: usize = 64;

pub struct KvCache<B: Kernels> {
    /// For each layer its keys and its values, both `[capacity, width]`.
    layers: Vec<[Tensor<B, 2>; 2]>,
    layer_count: usize,
    width: usize,
    capacity: usize,
    device: B::Device,
}

impl<B: Kernels> KvCache<B> {
    pub fn new(sizes: &DecoderSizes, device: &B::Device) -> Self {
        let width = sizes.heads.key_value * sizes.heads.size;
        Self { layers: Vec::new(), layer_count: sizes.layers, width, capacity: 0, device: device.clone() }
    }

    /// Makes room for a new sequence. What the cache held is of no further use.
    pub fn reserve(&mut self, tokens: usize) {
        if tokens > self.capacity {
            self.capacity = tokens.next_multiple_of(GROWTH_TOKENS);
            self.layers.clear();
            // Ones, since zeroed pages would be mapped only on first use, inside a measured step.
            let allocate = || Tensor::ones([self.capacity, self.width], &self.device);
            self.layers = (0..self.layer_count).map(|_| [allocate(), allocate()]).collect();
        }
    }

    pub fn write(&mut self, layer: usize, at: usize, keys_and_values: [Tensor<B, 2>; 2]) {
        self.layers[layer]
            .iter_mut()
            .zip(keys_and_values)
            .for_each(|(cache, rows)| B::store(cache, at, rows));
    }

    /// Views of the first `tokens` rows. A write while they live would copy the cache.
    pub fn read(&self, layer: usize, tokens: usize) -> [Tensor<B, 2>; 2] {
        self.layers[layer].clone().map(|cache| cache.narrow(0, 0, tokens))
    }

    /// Copies the first `tokens` rows through host memory, as a hand-off between machines or processes must.
    pub fn hand_over(&self, other: &mut Self, tokens: usize) -> Result<()> {
        for layer in 0..self.layer_count {
            let [keys, values] = self.read(layer, tokens).map(Tensor::try_into_data);
            let on_host = [keys?, values?];
            other.write(layer, 0, on_host.map(|data| Tensor::from_data(data, &other.device)));
        }
        Ok(())
    }

    pub fn bytes_for(&self, tokens: usize) -> u64 {
        (self.layer_count * 2 * tokens * self.width * size_of::<f32>()) as u64
    }
}
