//! Which keys each query may see. It is a few numbers, so a GPU kernel takes it with its launch.

use std::ops::Range;

/// A query sees the keys up to its own position. Those in `block` see the first `block_keys` instead, and
/// none sees the `padding`.
#[derive(Clone, Debug)]
pub struct Mask {
    pub positions: Range<usize>,
    pub block: Range<usize>,
    pub block_keys: usize,
    pub padding: Range<usize>,
}

impl Mask {
    pub fn causal(positions: Range<usize>) -> Self {
        Self { positions, block: 0..0, block_keys: 0, padding: 0..0 }
    }

    pub fn bidirectional(tokens: usize) -> Self {
        Self::causal(0..tokens).with_block(0..tokens, tokens)
    }

    /// The `queries` count from the first of this mask.
    pub fn with_block(self, queries: Range<usize>, keys: usize) -> Self {
        Self { block: queries, block_keys: keys, ..self }
    }

    pub fn with_padding(self, padding: Range<usize>) -> Self {
        Self { padding, ..self }
    }

    pub fn queries(&self) -> usize {
        self.positions.len()
    }

    pub fn keys(&self) -> usize {
        self.visible().max().unwrap_or(0)
    }

    /// For each query, how many of the first keys it sees, with any padding among them.
    pub fn visible(&self) -> impl Iterator<Item = usize> {
        (0..self.queries()).map(|query| {
            if self.block.contains(&query) { self.block_keys } else { self.positions.start + query + 1 }
        })
    }
}
