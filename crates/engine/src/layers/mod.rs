//! The layers that every family is built from, generic over the backend.

mod cache;
mod decoder;
mod linear;
mod norm;
mod residual;
mod rope;
mod vision;
mod vit;
pub mod work;

use burn::prelude::{Backend, Int, Tensor, TensorData};

pub use self::cache::KvCache;
pub use self::decoder::{Decoder, DecoderSizes, Keep, Pass};
pub use self::linear::{Embedding, Linear};
pub use self::norm::{Norm, NormKind};
pub use self::residual::Residual;
pub use self::vision::{Vision, VisionDesign};
pub use self::vit::{VitLayout, VitSizes};
use super::kernels::Kernels;

/// Host values as rows of `width` on the device.
pub fn upload<B: Kernels>(values: Vec<f32>, width: usize, device: &B::Device) -> Tensor<B, 2> {
    let shape = [values.len() / width, width];
    B::upload(TensorData::new(values, shape), device)
}

pub fn upload_ids<B: Backend>(ids: &[u32], device: &B::Device) -> Tensor<B, 1, Int> {
    Tensor::from_data(TensorData::new(ids.iter().map(|&id| id as i32).collect(), [ids.len()]), device)
}
