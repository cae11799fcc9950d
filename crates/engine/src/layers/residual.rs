//! The residual stream. On a GPU, a branch is added only with the norm that follows it, so one kernel does both.

use burn::prelude::Tensor;

use crate::Precision;
use crate::kernels::{Branch, Kernels, NormTerms};

pub struct Residual<B: Kernels> {
    hidden: Tensor<B, 2>,
    branch: Option<Branch<B>>,
}

impl<B: Kernels> Residual<B> {
    pub fn new(hidden: Tensor<B, 2>) -> Self {
        Self { hidden, branch: None }
    }

    /// `hidden + values x gate`.
    pub fn plus(hidden: Tensor<B, 2>, values: Tensor<B, 2>, gate: Option<Tensor<B, 2>>) -> Self {
        Self { hidden, branch: Some(Branch { values, gate }) }
    }

    pub fn sum(self) -> Tensor<B, 2> {
        match self.branch {
            Some(branch) => B::add(self.hidden, branch),
            None => self.hidden,
        }
    }

    pub fn sum_and_norm(self, terms: &NormTerms<B>, output: Precision) -> [Tensor<B, 2>; 2] {
        match self.branch {
            Some(branch) => B::add_and_normalise(self.hidden, branch, terms, output),
            None => [self.hidden.clone(), B::normalise(self.hidden, terms, output)],
        }
    }
}
