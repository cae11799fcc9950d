//! The best token, found by one cube and left on the device.

use std::ops::Range;

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::reduce::cube_max;
use super::rows::{Rows, UNITS, cube_dim, rows, whole_array};

const LOWEST: f32 = -3e38;
const INFINITY_BITS: u32 = f32::INFINITY.to_bits();
const MAGNITUDE_BITS: u32 = u32::MAX >> 1;

pub fn best_token<R: CubeRuntime>(logits: &CubeTensor<R>, allowed: Range<usize>) -> CubeTensor<R> {
    let (client, handle) = (&logits.client, logits.client.empty(size_of::<i32>()));
    let token =
        CubeTensor::new_contiguous(client.clone(), logits.device.clone(), [1].into(), handle, DType::I32);
    let one_cube = CubeCount::Static(1, 1, 1);
    argmax_kernel::launch(
        client,
        one_cube,
        cube_dim(),
        rows(logits),
        allowed.start,
        allowed.end,
        whole_array(&token),
    );
    token
}

#[cube(launch)]
fn argmax_kernel(logits: &Rows<f32>, first_id: usize, end_id: usize, token: &mut Array<i32>) {
    let mut largest = LOWEST.runtime();
    let mut best_id = first_id;
    for id in range_stepped(first_id + UNIT_POS as usize, end_id, UNITS) {
        let logit = logits.read(0, id);
        if logit > largest {
            largest = logit;
            best_id = id;
        }
    }
    // Of the threads that tie, the lowest id wins. f32 holds the ids of any vocabulary exactly.
    let is_best = largest == cube_max(largest);
    let lowest_id = -cube_max(select(is_best, -f32::cast_from(best_id), LOWEST));
    if UNIT_POS == 0 {
        // By its bits, since a shader's compiler may assume that there is no NaN.
        let is_spoilt = (u32::reinterpret(logits.read(0, 0)) & MAGNITUDE_BITS) > INFINITY_BITS;
        token[0] = select(is_spoilt, -1, i32::cast_from(lowest_id));
    }
}
