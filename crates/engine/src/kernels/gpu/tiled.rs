//! Products of many rows, by cubek's kernels with f32 sums. They always check their bounds, so no shape needs a
//! kernel of its own.

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use cubecl::std::tensor::launch::ViewArg;
use cubecl::std::tensor::layout::{Coords1d, Layout, LayoutExpand, VirtualLayoutLaunch};
use cubek::matmul::components::global::memory::{
    GlobalLayout, GlobalLayoutConfig, GlobalLayoutLaunch, NoopLayout, NoopLayoutLaunch,
};
use cubek::matmul::components::stage::PartitionBuffering;
use cubek::matmul::components::tile::TileMatmulKind;
use cubek::matmul::definition::{
    Blueprint, MatmulGlobalElems, MatmulProblem, MatmulVectorSizes, TilingBlueprint, TilingScheme,
};
use cubek::matmul::launch::{
    BatchedCoords, TensorArgs, TensorInputsLaunch, TensorOutputLaunch, launch_kernel_virtual,
};
use cubek::matmul::routines::double_buffering::CyclicDoubleBufferingAlgorithm;
use cubek::matmul::routines::simple::SimpleAlgorithm;
use cubek::matmul::routines::simple_unit::SimpleUnitAlgorithm;
use cubek::matmul::routines::{BlueprintStrategy, Routine};
use cubek::std::MatrixLayout;

use super::rows::{first_value, is_whole_vectors, row_stride, shape, whole_array, widest_vector};
use super::tilings::{self, Method, Tiling};

/// Where the matrices of a batch lie in one tensor: they are the heads of one sequence, then those of the next.
#[derive(Clone, Copy)]
pub struct Batches {
    pub heads: usize,
    /// So many heads in a row share a matrix.
    pub group: usize,
    pub head_stride: usize,
    pub sequence_stride: usize,
}

#[derive(Clone, Copy)]
pub struct Operand<'a, R: CubeRuntime> {
    tensor: &'a CubeTensor<R>,
    /// Of one matrix, as it is stored.
    shape: [usize; 2],
    is_transposed: bool,
    batches: Batches,
}

impl<'a, R: CubeRuntime> Operand<'a, R> {
    pub fn of(tensor: &'a CubeTensor<R>) -> Self {
        Self::batched(
            tensor,
            shape(tensor),
            Batches { heads: 1, group: 1, head_stride: 0, sequence_stride: 0 },
        )
    }

    pub fn batched(tensor: &'a CubeTensor<R>, shape: [usize; 2], batches: Batches) -> Self {
        Self { tensor, shape, is_transposed: false, batches }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    fn layout(&self) -> MatrixLayout {
        if self.is_transposed { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor }
    }

    fn vector_size(&self, tiling: &Tiling) -> usize {
        let widest = widest_vector(self.tensor).min(tiling.tile_side() as usize);
        if is_whole_vectors(self.tensor, widest) && self.shape[1].is_multiple_of(widest) { widest } else { 1 }
    }

    /// As an array with scalars: cubek's own view of a tensor uploads its shape for every launch.
    fn view(&self, vector_size: usize, config: GlobalLayoutConfig) -> ViewArg<BatchedCoords, R> {
        let (mut shape, mut strides) = (self.shape.map(|size| size as u32), [row_stride(self.tensor), 1]);
        if self.is_transposed {
            shape.reverse();
            strides.reverse();
        }
        let no_batches = VirtualLayoutLaunch::new::<NoopLayout>(NoopLayoutLaunch::new());
        let layout = GlobalLayoutLaunch::new(
            no_batches,
            shape[0],
            shape[1],
            strides[0],
            strides[1],
            vector_size,
            1,
            config,
        );
        ViewArg::new_array::<GlobalLayout>(whole_array(self.tensor), layout)
    }

    fn starts(&self) -> VirtualLayoutLaunch<Coords1d, Coords1d, R> {
        let Batches { heads, group, head_stride, sequence_stride } = self.batches;
        let starts =
            BatchStartsLaunch::new(first_value(self.tensor), heads, group, head_stride, sequence_stride);
        VirtualLayoutLaunch::new::<BatchStarts>(starts)
    }
}

/// `output = left x right`, for each of `batches`. Whatever lies beyond an operand's own shape counts as zero.
/// `candidate` names a tiling other than the default.
pub fn multiply<R: CubeRuntime>(
    left: Operand<R>,
    right: Operand<R>,
    output: Operand<R>,
    batches: usize,
    candidate: Option<&str>,
) {
    let tiling = tilings::find(candidate, &left.tensor.client, left.tensor.dtype);
    let operands = [left, right, output];
    match tiling.method {
        Method::Registers => launch::<R, SimpleUnitAlgorithm>(tiling, operands, batches),
        Method::TensorCores => launch::<R, SimpleAlgorithm>(tiling, operands, batches),
        Method::DoubleBuffered => launch::<R, CyclicDoubleBufferingAlgorithm>(tiling, operands, batches),
    }
}

fn launch<R: CubeRuntime, Algorithm: Routine<(), Blueprint = TilingBlueprint>>(
    tiling: &Tiling,
    operands: [Operand<R>; 3],
    batches: usize,
) {
    let [lhs, rhs, out] = operands.each_ref().map(|operand| operand.vector_size(tiling));
    let (vector_sizes, [left, right, output]) = (MatmulVectorSizes { lhs, rhs, out }, operands);
    let [lhs_type, rhs_type, out_type] = [&left, &right, &output].map(|operand| operand.tensor.dtype.into());
    let problem = MatmulProblem::from_parameters(
        output.shape[0],
        output.shape[1],
        left.shape[1],
        [batches].into(),
        [batches].into(),
        left.layout(),
        right.layout(),
        output.layout(),
        None,
        None,
        MatmulGlobalElems { lhs: lhs_type, rhs: rhs_type, out: out_type },
        AddressType::U32,
    );
    let client = &output.tensor.client;
    let plane_dim = Algorithm::device_settings(client, vector_sizes).plane_dim;
    let blueprint = blueprint(tiling, plane_dim, &problem);
    let inputs = TensorInputsLaunch::new(
        left.starts(),
        left.view(lhs, blueprint.lhs_global_layout_config()),
        right.starts(),
        right.view(rhs, blueprint.rhs_global_layout_config()),
        ComptimeOptionArgs::None,
        ComptimeOptionArgs::None,
    );
    let outputs =
        TensorOutputLaunch::new(output.view(out, blueprint.out_global_layout_config()), output.starts());
    let strategy = BlueprintStrategy::<(), Algorithm>::Forced(blueprint);
    launch_kernel_virtual::<TensorArgs, R, Algorithm>(
        client,
        inputs,
        outputs,
        (),
        problem,
        vector_sizes,
        &strategy,
    )
    .unwrap_or_else(|error| panic!("a product cannot run on this device: {error}"));
}

fn blueprint(tiling: &Tiling, plane_dim: u32, problem: &MatmulProblem) -> TilingBlueprint {
    let side = tiling.tile_side();
    let kind =
        if tiling.method == Method::Registers { TileMatmulKind::Register } else { TileMatmulKind::Cmma };
    let scheme = TilingScheme::builder()
        .with_tile_size((side, side, side).into())
        .with_partition_size(tiling.partition.into())
        .with_stage_size(tiling.stage.into())
        .build()
        .expect("all three sizes are given");
    let builder = TilingBlueprint::builder(kind, scheme, plane_dim, problem);
    TilingBlueprint {
        check_m_bounds: true,
        check_n_bounds: true,
        check_k_bounds: true,
        ..builder.partition_buffering(PartitionBuffering::Single).build()
    }
}

/// From a matrix's number in its batch to where it starts.
#[derive(CubeType, CubeLaunch)]
struct BatchStarts {
    first: usize,
    heads: usize,
    group: usize,
    head_stride: usize,
    sequence_stride: usize,
}

#[cube]
impl Layout for BatchStarts {
    type Coordinates = Coords1d;
    type SourceCoordinates = Coords1d;

    fn to_source_pos(&self, batch: Coords1d) -> Coords1d {
        self.first
            + batch / self.heads * self.sequence_stride
            + batch % self.heads / self.group * self.head_stride
    }

    fn to_source_pos_checked(&self, batch: Coords1d) -> (Coords1d, bool) {
        (self.to_source_pos(batch), self.is_in_bounds(batch))
    }

    fn shape(&self) -> Coords1d {
        u32::MAX.runtime() as usize
    }

    fn is_in_bounds(&self, _batch: Coords1d) -> bool {
        true.runtime()
    }
}
