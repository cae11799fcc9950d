//! One head's keys and values, as the weight matrices of attention's two products.

use super::narrowing::{Scales, bf16_line, int8_line, int8_step, narrow_weights, size_bits, words_for};
use super::panels::{Lines, PANEL, Panels};
use super::rows::Rows;
use super::units::{Line, Unit};
use super::vectors::with_best_vectors;
use crate::Arithmetic;

pub struct PackedHead {
    keys: Lines,
    key_depth: usize,
    pub key_scales: Scales,
    values: Lines,
    value_depth: usize,
    /// One for each column.
    pub value_factors: Vec<f32>,
}

impl PackedHead {
    pub fn new(unit: &Unit, key: Rows, value: Rows) -> Self {
        let [key_depth, value_depth] =
            [key.width, key.count].map(|values| words_for(unit.arithmetic, values));
        let head = Self {
            keys: Lines::zeroed::<u32>(key.count.div_ceil(PANEL) * key_depth),
            key_depth,
            key_scales: Scales::none(key.count),
            values: Lines::zeroed::<u32>(value.width.div_ceil(PANEL) * value_depth),
            value_depth,
            value_factors: vec![1.0; value.width.next_multiple_of(PANEL)],
        };
        head.with_new_tokens(unit, key, value, 0)
    }

    /// For as many tokens as before, of which the first `same_tokens` have not changed.
    pub fn with_new_tokens(mut self, unit: &Unit, key: Rows, value: Rows, same_tokens: usize) -> Self {
        if same_tokens >= key.count {
            return self;
        }
        // In a narrower arithmetic, the values of several tokens share a word or a scale.
        let kept = if unit.arithmetic == Arithmetic::F32 { same_tokens / PANEL * PANEL } else { 0 };
        let [key, value] = [key, value].map(|rows| rows.slice_rows(kept, rows.count - kept));
        let Scales { factors, offsets } = &mut self.key_scales;
        let lines = &mut self.keys.as_mut_slice()[kept / PANEL * self.key_depth..];
        narrow_weights(unit, key, lines, &mut factors[kept..], &mut offsets[kept..]);
        let panels = self.values.as_mut_slice().chunks_mut(self.value_depth);
        for (panel, (lines, factors)) in panels.zip(self.value_factors.as_chunks_mut().0).enumerate() {
            let first = panel * PANEL;
            let columns = value.slice_columns(first, PANEL.min(value.width - first));
            pack_columns(unit, columns, &mut lines[kept..], factors);
        }
        self
    }

    pub fn keys(&self) -> Panels<'_, u32> {
        self.keys.panels(self.key_depth)
    }

    pub fn values(&self) -> Panels<'_, u32> {
        self.values.panels(self.value_depth)
    }
}

/// One panel's columns of the values. A word holds tokens 16 apart, as a word of the softmax's weights does.
fn pack_columns(unit: &Unit, columns: Rows, lines: &mut [Line], factors: &mut [f32; PANEL]) {
    #[inline(always)]
    fn token(columns: Rows, index: usize) -> [f32; PANEL] {
        let row = if index < columns.count { columns.row_fetching_ahead(index) } else { &[] };
        if let Some(whole) = row.first_chunk() {
            return *whole;
        }
        let mut padded = [0.0; PANEL];
        padded[..row.len()].copy_from_slice(row);
        padded
    }
    #[inline(always)]
    fn tokens_of<const COUNT: usize>(columns: Rows, line: usize) -> [[f32; PANEL]; COUNT] {
        let mut tokens = [[0.0; PANEL]; COUNT];
        for (place, values) in tokens.iter_mut().enumerate() {
            *values = token(columns, (line / PANEL * COUNT + place) * PANEL + line % PANEL);
        }
        tokens
    }
    with_best_vectors!(|maths| {
        let mut inverses = [1.0; PANEL];
        if unit.arithmetic == Arithmetic::Int8 {
            let mut largest = [0; PANEL];
            for index in 0..columns.count {
                for (largest, value) in largest.iter_mut().zip(token(columns, index)) {
                    *largest = size_bits(value).max(*largest);
                }
            }
            *factors = largest.map(|largest| int8_step(largest, unit.largest_weight));
            inverses = factors.map(f32::recip);
        }
        for (index, line) in lines.iter_mut().enumerate() {
            *line = match unit.arithmetic {
                Arithmetic::F32 => bytemuck::cast(token(columns, index)),
                Arithmetic::Bf16 => bf16_line(&tokens_of(columns, index)),
                Arithmetic::Int8 => int8_line(maths, &tokens_of(columns, index), &inverses, 0.0),
            };
            line.iter_mut().for_each(|word| *word ^= unit.weight_flip);
        }
    });
}
