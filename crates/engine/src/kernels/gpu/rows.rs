//! How a kernel sees a matrix: one plain array, and where its rows lie in it.

use std::ops::Range;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

/// The threads of a cube, in every kernel.
pub const UNITS: usize = 256;

/// With no rows, it stands for an argument that was left out.
#[derive(CubeType, CubeLaunch)]
pub struct Rows<Value: CubePrimitive> {
    values: Array<Value>,
    first: usize,
    pub stride: usize,
    pub count: usize,
    pub width: usize,
}

#[cube]
impl<Value: CubePrimitive> Rows<Value> {
    pub fn read(&self, row: usize, column: usize) -> Value {
        self.values[self.first + row * self.stride + column]
    }

    /// All that the allocation holds from this value on.
    pub fn starting_at(&self, row: usize, column: usize) -> Slice<Value> {
        self.values.slice(self.first + row * self.stride + column, self.values.len())
    }

    pub fn write(&mut self, row: usize, column: usize, value: Value) {
        self.values[self.first + row * self.stride + column] = value;
    }
}

pub fn shape<R: CubeRuntime>(tensor: &CubeTensor<R>) -> [usize; 2] {
    tensor.meta.shape().dims()
}

pub fn row_stride<R: CubeRuntime>(tensor: &CubeTensor<R>) -> usize {
    tensor.meta.strides()[0]
}

/// Where the tensor starts in its [`whole_array`].
pub fn first_value<R: CubeRuntime>(tensor: &CubeTensor<R>) -> usize {
    tensor.handle.offset_start.unwrap_or(0) as usize / tensor.elem_size()
}

/// The whole allocation, since a buffer cannot be bound at just any offset.
pub fn whole_array<R: CubeRuntime>(tensor: &CubeTensor<R>) -> ArrayArg<R> {
    let mut handle = tensor.handle.clone();
    (handle.offset_start, handle.offset_end) = (None, None);
    let length = handle.size() as usize / tensor.elem_size();
    // SAFETY: the length is that of the allocation itself.
    unsafe { ArrayArg::from_raw_parts(handle, length) }
}

pub fn view<R: CubeRuntime>(tensor: &CubeTensor<R>, axis: usize, range: Range<usize>) -> CubeTensor<R> {
    assert!(range.end <= shape(tensor)[axis], "{range:?} lies outside {:?}", shape(tensor));
    let mut view = tensor.clone();
    view.handle =
        view.handle.offset_start((range.start * tensor.meta.strides()[axis] * tensor.elem_size()) as u64);
    view.meta.shape[axis] = range.len();
    view
}

/// The most values that the device loads at once, in this tensor's precision.
pub fn widest_vector<R: CubeRuntime>(tensor: &CubeTensor<R>) -> usize {
    tensor.client.io_optimized_vector_sizes(tensor.elem_size()).max().unwrap_or(1)
}

pub fn is_whole_vectors<R: CubeRuntime>(tensor: &CubeTensor<R>, vector_size: usize) -> bool {
    [first_value(tensor), row_stride(tensor), shape(tensor)[1]]
        .iter()
        .all(|size| size.is_multiple_of(vector_size))
}

pub fn in_vectors<Value: CubePrimitive, R: CubeRuntime>(
    tensor: &CubeTensor<R>,
    vector_size: usize,
) -> RowsLaunch<Value, R> {
    let [count, width] = shape(tensor);
    // One row stands for every row, as a bias does.
    let stride = if count == 1 { 0 } else { row_stride(tensor) };
    let [first, stride, width] = [first_value(tensor), stride, width].map(|size| size / vector_size);
    RowsLaunch::new(whole_array(tensor), first, stride, count, width)
}

pub fn rows<Value: CubePrimitive, R: CubeRuntime>(tensor: &CubeTensor<R>) -> RowsLaunch<Value, R> {
    in_vectors(tensor, 1)
}

/// A kernel needs a buffer for each argument, so one that is left out borrows that of `other`.
pub fn optional_in_vectors<Value: CubePrimitive, R: CubeRuntime>(
    tensor: Option<&CubeTensor<R>>,
    other: &CubeTensor<R>,
    vector_size: usize,
) -> RowsLaunch<Value, R> {
    match tensor {
        Some(tensor) => in_vectors(tensor, vector_size),
        None => RowsLaunch::new(whole_array(other), 0, 0, 0, 0),
    }
}

pub fn optional<Value: CubePrimitive, R: CubeRuntime>(
    tensor: Option<&CubeTensor<R>>,
    other: &CubeTensor<R>,
) -> RowsLaunch<Value, R> {
    optional_in_vectors(tensor, other, 1)
}

pub fn cube_dim() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

/// At least so many threads. A kernel has to stop those beyond.
pub fn cubes_for<R: CubeRuntime>(tensor: &CubeTensor<R>, units: usize) -> CubeCount {
    cubecl::calculate_cube_count_elemwise(&tensor.client, units, cube_dim())
}
