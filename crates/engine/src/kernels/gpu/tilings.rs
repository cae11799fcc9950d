//! The ways to cut a product into tiles. The emulator must pass each one: see scripts/check_emulated.py.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::features::MmaConfig;
use cubecl::prelude::*;

/// The rows, the columns and the depth of one tensor-core instruction.
pub const TILE_SIDE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Plain multiply-adds.
    Registers,
    TensorCores,
    /// The next stage is loaded while the tensor cores work on this one.
    DoubleBuffered,
}

/// Each size is in rows, columns and depth.
pub struct Tiling {
    /// The values that a cube works on at once.
    pub name: &'static str,
    pub method: Method,
    /// The tiles of one plane, or in registers those of one thread.
    pub partition: (u32, u32, u32),
    /// The partitions of a cube.
    pub stage: (u32, u32, u32),
}

/// The default on tensor cores. A prompt has a few hundred rows, so it keeps even a large card busy.
const ON_TENSOR_CORES: Tiling =
    Tiling { name: "64 x 64 x 64", method: Method::TensorCores, partition: (1, 4, 4), stage: (4, 1, 1) };
/// Its 128 threads are whole planes on any device, and it takes 16 KiB of shared memory.
const IN_REGISTERS: Tiling =
    Tiling { name: "64 x 32 x 16", method: Method::Registers, partition: (1, 1, 4), stage: (16, 8, 1) };

/// A larger tile reads each operand less often, and a smaller one makes more cubes.
const FOR_MANY_ROWS: &[Tiling] = &[
    double_buffered("double-buffered 64 x 64 x 32", (2, 2, 2), (2, 2, 1)),
    double_buffered("double-buffered 64 x 128 x 32", (2, 4, 2), (2, 2, 1)),
    double_buffered("double-buffered 128 x 128 x 32", (2, 4, 2), (4, 2, 1)),
    double_buffered("double-buffered 128 x 256 x 32", (4, 4, 2), (2, 4, 1)),
];
/// For 51 rows and 1,024 outputs these make 64 or 128 cubes, where the default makes 16.
const FOR_FEW_ROWS: &[Tiling] = &[
    double_buffered("double-buffered 64 x 16 x 128", (1, 1, 8), (4, 1, 1)),
    double_buffered("double-buffered 32 x 32 x 128", (1, 1, 8), (2, 2, 1)),
    double_buffered("double-buffered 32 x 16 x 128", (1, 1, 8), (2, 1, 1)),
];

const fn double_buffered(name: &'static str, partition: (u32, u32, u32), stage: (u32, u32, u32)) -> Tiling {
    Tiling { name, method: Method::DoubleBuffered, partition, stage }
}

impl Tiling {
    pub fn tile_side(&self) -> u32 {
        if self.method == Method::Registers { 4 } else { TILE_SIDE as u32 }
    }

    /// Two stages of both operands in 16 bits, and one tile of f32 sums for each plane.
    fn double_buffered_shared_bytes(&self) -> usize {
        let (partition, stage) = (self.partition, self.stage);
        let operand_tiles = (partition.0 * stage.0 + partition.1 * stage.1) * partition.2;
        (2 * 2 * operand_tiles + 4 * stage.0 * stage.1) as usize * TILE_SIDE * TILE_SIDE
    }
}

/// Never for f32, which tensor cores would round to TF32.
pub fn has_tensor_cores<R: CubeRuntime>(client: &ComputeClient<R>, dtype: DType) -> bool {
    let (operands, side) = (dtype.into(), TILE_SIDE as u32);
    let instruction = MmaConfig {
        a_type: operands,
        b_type: operands,
        cd_type: DType::F32.into(),
        m: side,
        n: side,
        k: side,
    };
    dtype != DType::F32 && client.features().matmul.cmma.contains(&instruction)
}

pub fn candidates<R: CubeRuntime>(
    has_few_rows: bool,
    client: &ComputeClient<R>,
    dtype: DType,
) -> Vec<&'static str> {
    if !has_tensor_cores(client, dtype) {
        return Vec::new();
    }
    let most_shared_bytes = client.properties().hardware.max_shared_memory_size;
    let tilings = if has_few_rows { FOR_FEW_ROWS } else { FOR_MANY_ROWS };
    let fitting = tilings.iter().filter(|tiling| tiling.double_buffered_shared_bytes() <= most_shared_bytes);
    fitting.map(|tiling| tiling.name).collect()
}

/// The candidate of that name, or else the default.
pub fn find<R: CubeRuntime>(
    candidate: Option<&str>,
    client: &ComputeClient<R>,
    dtype: DType,
) -> &'static Tiling {
    match FOR_MANY_ROWS.iter().chain(FOR_FEW_ROWS).find(|tiling| Some(tiling.name) == candidate) {
        Some(tiling) => tiling,
        None if has_tensor_cores(client, dtype) => &ON_TENSOR_CORES,
        None => &IN_REGISTERS,
    }
}
