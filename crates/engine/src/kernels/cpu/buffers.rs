//! The memory of activations. It is used again without being cleared, and its rows start on cache lines.

use std::cell::RefCell;
use std::sync::Arc;

use burn::backend::Flex;
use burn::backend::flex::{FlexTensor, Layout};
use burn::prelude::Tensor;
use burn::tensor::{Bytes, DType, TensorPrimitive};
use rayon::prelude::*;

use super::panels::PANEL;
use super::rows::Rows;
use super::vectors::CACHE_LINE_BYTES;

/// A larger buffer goes back to the system.
const MOST_KEPT_BYTES: usize = 32 << 20;

thread_local! {
    /// One that no tensor shares is free.
    static KEPT: RefCell<Vec<Arc<Bytes>>> = const { RefCell::new(Vec::new()) };
}

/// Frees those that this thread has kept.
pub fn release() {
    KEPT.take();
}

/// A matrix that is being written. It starts with whatever its memory last held.
pub struct NewMatrix {
    bytes: Arc<Bytes>,
    count: usize,
    width: usize,
    /// Whole panels, so that a product need not know where the last one ends.
    pub stride: usize,
}

impl NewMatrix {
    pub fn new(count: usize, width: usize) -> Self {
        let stride = width.next_multiple_of(PANEL);
        // Few sizes, so that each is soon wanted again. Pages that are never written take no memory.
        let size_bytes = (count * stride * size_of::<f32>()).next_power_of_two() + CACHE_LINE_BYTES;
        let free = KEPT.with_borrow_mut(|kept| {
            // The last one used is the likeliest to be in the cache.
            let is_free = |bytes: &Arc<Bytes>| Arc::strong_count(bytes) == 1 && bytes.len() == size_bytes;
            kept.iter().rposition(is_free).map(|place| kept.remove(place))
        });
        let allocate = || Arc::new(Bytes::from_elems(vec![0.0f32; size_bytes / size_of::<f32>()]));
        Self { bytes: free.unwrap_or_else(allocate), count, width, stride }
    }

    fn first_value(&self) -> usize {
        self.bytes.as_ptr().align_offset(CACHE_LINE_BYTES) / size_of::<f32>()
    }

    /// All rows, `stride` apart.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let first_value = self.first_value();
        let bytes: &mut [u8] = Arc::<Bytes>::make_mut(&mut self.bytes);
        &mut bytemuck::cast_slice_mut(bytes)[first_value..][..self.count * self.stride]
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let (width, stride) = (self.width, self.stride);
        self.values_mut().chunks_mut(stride).map(move |row| &mut row[..width])
    }

    pub fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        let (width, stride) = (self.width, self.stride);
        self.values_mut().par_chunks_mut(stride).map(move |row| &mut row[..width])
    }

    pub fn rows(&self) -> Rows<'_> {
        let values = &bytemuck::cast_slice(&self.bytes)[self.first_value()..];
        Rows { values, count: self.count, width: self.width, stride: self.stride }
    }

    pub fn into_tensor(self) -> Tensor<Flex, 2> {
        let strides = vec![self.stride as isize, 1];
        let layout = Layout::new([self.count, self.width].into(), strides, self.first_value());
        Tensor::from_primitive(TensorPrimitive::Float(FlexTensor::from_arc(
            self.bytes.clone(),
            layout,
            DType::F32,
        )))
    }
}

impl Drop for NewMatrix {
    fn drop(&mut self) {
        if self.bytes.len() <= MOST_KEPT_BYTES + CACHE_LINE_BYTES {
            KEPT.with_borrow_mut(|kept| kept.push(self.bytes.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_only_once_no_tensor_holds_it() {
        let filled = |value: f32| {
            let mut matrix = NewMatrix::new(3, 5);
            matrix.values_mut().fill(value);
            (matrix.rows().row(0).as_ptr(), matrix.into_tensor())
        };
        let ((first_address, first), (second_address, second)) = (filled(1.0), filled(2.0));
        assert!(first_address.addr().is_multiple_of(CACHE_LINE_BYTES));
        assert_eq!(first.sum().into_scalar(), 15.0);
        assert_eq!(filled(3.0).0, first_address);
        assert_ne!(second_address, first_address);
        assert_eq!(second.sum().into_scalar(), 30.0);
    }
}
