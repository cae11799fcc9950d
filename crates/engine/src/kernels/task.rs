//! The work for which a GPU has several kernels, and chooses one when a model loads.

use super::{Heads, Mask};

/// Up to this many rows, a product gives each multiprocessor too little to do unless its tiles are narrow.
pub const FEW_ROWS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// Several rows times a weight matrix.
    Product { has_few_rows: bool, inputs: usize, outputs: usize },
    /// Attention for a chunk of actions.
    ChunkAttention(Heads),
    /// Attention for one decoded token.
    TokenAttention(Heads),
}

impl Task {
    pub fn of_product(rows: usize, inputs: usize, outputs: usize) -> Option<Self> {
        (rows > 1).then_some(Self::Product { has_few_rows: rows <= FEW_ROWS, inputs, outputs })
    }

    pub fn of_attention(sequences: usize, heads: Heads, mask: &Mask) -> Option<Self> {
        match (sequences, mask.queries()) {
            (1, 1) => Some(Self::TokenAttention(heads)),
            (1, 2..=FEW_ROWS) => Some(Self::ChunkAttention(heads)),
            _ => None,
        }
    }
}
