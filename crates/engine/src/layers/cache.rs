//! The preallocated key-value cache.

use anyhow::Result;
use burn::prelude::Tensor;

use super::DecoderSizes;
use crate::Precision;
use crate::kernels::Kernels;
use crate::weights::Loader;

/// Room is added in steps of this many tokens, so that warm-up leaves enough for every later prompt.
const GROWTH_TOKENS: usize = 64;

pub struct KvCache<B: Kernels> {
    /// For each layer its keys and its values, both `[capacity, width]`.
    layers: Vec<[Tensor<B, 2>; 2]>,
    layer_count: usize,
    width: usize,
    capacity: usize,
    /// The part of that which the latest sequence would have got by itself.
    own_capacity: usize,
    precision: Precision,
    pub device: B::Device,
}

impl<B: Kernels> KvCache<B> {
    pub fn new(sizes: &DecoderSizes, loader: &Loader<B>) -> Self {
        let width = sizes.heads.key_value * sizes.heads.size;
        Self {
            layers: Vec::new(),
            layer_count: sizes.layers,
            width,
            capacity: 0,
            own_capacity: 0,
            precision: loader.precision,
            device: loader.device.clone(),
        }
    }

    /// Makes room for a new sequence. What the cache held is of no further use.
    pub fn reserve(&mut self, tokens: usize) {
        self.own_capacity = tokens.next_multiple_of(GROWTH_TOKENS);
        if tokens > self.capacity {
            self.capacity = self.own_capacity;
            self.layers.clear();
            let allocate = || B::blank([self.capacity, self.width], self.precision, &self.device);
            self.layers = (0..self.layer_count).map(|_| [allocate(), allocate()]).collect();
        }
    }

    /// The room that only an earlier, longer sequence needed.
    pub fn spare_bytes(&self) -> u64 {
        self.bytes_for(self.capacity.saturating_sub(self.own_capacity))
    }

    pub fn release(&mut self) {
        (self.layers, self.capacity) = (Vec::new(), 0);
    }

    pub fn layer(&mut self, layer: usize) -> &mut [Tensor<B, 2>; 2] {
        &mut self.layers[layer]
    }

    pub fn write(&mut self, layer: usize, at: usize, keys_and_values: [Tensor<B, 2>; 2]) {
        self.layers[layer]
            .iter_mut()
            .zip(keys_and_values)
            .for_each(|(cache, rows)| B::store(cache, at, rows));
    }

    /// Views of the first `tokens` rows. A write while they live would copy the cache.
    pub fn read(&self, layer: usize, tokens: usize) -> [Tensor<B, 2>; 2] {
        self.layers[layer].each_ref().map(|cache| B::view(cache, 0, 0..tokens))
    }

    /// Copies the first `tokens` rows through host memory, as a hand-off between machines or processes must.
    pub fn hand_over(&self, other: &mut Self, tokens: usize) -> Result<()> {
        for layer in 0..self.layer_count {
            let [keys, values] = self.read(layer, tokens).map(B::download);
            let on_host = [keys?, values?];
            other.write(layer, 0, on_host.map(|data| B::upload(data, &other.device)));
        }
        Ok(())
    }

    pub fn bytes_for(&self, tokens: usize) -> u64 {
        let value_bytes = self.layers.first().map_or(0, |[keys, _]| keys.dtype().size());
        (self.layer_count * 2 * tokens * self.width * value_bytes) as u64
    }
}
