//! Which keys each query may see.

use std::cell::OnceCell;
use std::ops::Range;

use burn::prelude::{Backend, Bool, Tensor, TensorData};

/// Query `i` sees the first `visible[i]` keys, apart from the `padding` among them.
pub struct Mask<B: Backend> {
    pub visible: Vec<usize>,
    pub padding: Range<usize>,
    /// Built on first use and shared by all layers; the CPU kernels never need it.
    hidden: OnceCell<Option<Tensor<B, 2, Bool>>>,
}

impl<B: Backend> Mask<B> {
    pub fn new(visible: Vec<usize>, padding: Range<usize>) -> Self {
        Self { visible, padding, hidden: OnceCell::new() }
    }

    pub fn bidirectional(tokens: usize) -> Self {
        Self::new(vec![tokens; tokens], 0..0)
    }

    /// For the tokens at `positions`, each seeing itself and all before it.
    pub fn causal(positions: Range<usize>) -> Self {
        Self::new(positions.map(|position| position + 1).collect(), 0..0)
    }

    pub fn keys(&self) -> usize {
        self.visible.iter().copied().max().unwrap_or(0)
    }

    /// `[queries, keys]`, true where a key is hidden; `None` when none is.
    pub fn hidden(&self, device: &B::Device) -> Option<Tensor<B, 2, Bool>> {
        let build = || {
            let keys = self.keys();
            if self.padding.is_empty() && self.visible.iter().all(|&visible| visible == keys) {
                return None;
            }
            let row =
                |&visible: &usize| (0..keys).map(move |key| key >= visible || self.padding.contains(&key));
            let flags: Vec<bool> = self.visible.iter().flat_map(row).collect();
            Some(Tensor::from_data(TensorData::new(flags, [self.visible.len(), keys]), device))
        };
        self.hidden.get_or_init(build).clone()
    }
}
