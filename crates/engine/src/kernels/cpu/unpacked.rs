//! One vector times rows where they lie: the two products of attention while decoding.

use pulp::{Simd, WithSimd};

use super::rows::Rows;
use super::vectors::{Maths, best_vectors, with_best_vectors};

/// `vector` times each of the first `dots.len()` rows.
pub fn dots(vector: &[f32], rows: Rows, dots: &mut [f32]) {
    struct Dots<'a>(&'a [f32], Rows<'a>, &'a mut [f32]);
    impl WithSimd for Dots<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(vector, rows, dots) = self;
            let (vector, last_values) = S::as_simd_f32s(vector);
            for (index, dot) in dots.iter_mut().enumerate() {
                let (row, rest) = S::as_simd_f32s(rows.row_fetching_ahead(index));
                let mut total = simd.splat_f32s(0.0);
                for (&a, &b) in vector.iter().zip(row) {
                    total = simd.mul_add_e_f32s(a, b, total);
                }
                *dot = simd.reduce_sum_f32s(total);
                for (a, b) in last_values.iter().zip(rest) {
                    *dot += a * b;
                }
            }
        }
    }
    best_vectors().dispatch(Dots(vector, rows, dots));
}

/// Sets `output` to `factor` times the sum of the first `weights.len()` rows, each times its weight.
pub fn mix(weights: &[f32], rows: Rows, factor: f32, output: &mut [f32]) {
    /// As many parts of this width as fit, each summed in registers. Returns how many columns are left.
    #[inline(always)]
    fn columns<const WIDTH: usize>(
        maths: Maths,
        weights: &[f32],
        rows: Rows,
        factor: f32,
        output: &mut [f32],
    ) -> usize {
        let (parts, rest) = output.as_chunks_mut::<WIDTH>();
        for (part, output) in parts.iter_mut().enumerate() {
            let mut totals = [0.0; WIDTH];
            for (index, &weight) in weights.iter().enumerate() {
                let row = rows.slice_columns(part * WIDTH, WIDTH).row_fetching_ahead(index);
                for column in 0..WIDTH {
                    totals[column] = maths.multiply_add(weight, row[column], totals[column]);
                }
            }
            for column in 0..WIDTH {
                output[column] = totals[column] * factor;
            }
        }
        rest.len()
    }
    with_best_vectors!(|maths| {
        let width = output.len();
        let left = columns::<64>(maths, weights, rows, factor, output);
        let left = columns::<8>(
            maths,
            weights,
            rows.slice_columns(width - left, left),
            factor,
            &mut output[width - left..],
        );
        columns::<1>(
            maths,
            weights,
            rows.slice_columns(width - left, left),
            factor,
            &mut output[width - left..],
        );
    });
}
