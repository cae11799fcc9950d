//! Attention by blocks of queries, whose scores never leave the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::buffers::NewMatrix;
use super::narrowing::{narrow_input, words_for};
use super::packed_head::PackedHead;
use super::panels::{PANEL, Panels};
use super::rows::{Rows, Tile, split_into_tiles};
use super::softmax::{narrow_shares, softmax_numerators, unscale};
use super::units::{Blocks, Product, Unit, Upcoming};
use super::vectors::prefetch_all;
use super::{VALUES_PER_TASK, unpacked};
use crate::Arithmetic;
use crate::kernels::Heads;

/// For fewer queries, packing the keys and values costs more than it saves.
const MIN_QUERIES_TO_PACK: usize = 5;
const SCORES_PER_BLOCK: usize = 64 * 1024;

pub struct Attention<'a> {
    pub unit: &'static Unit,
    pub query: Rows<'a>,
    pub key: Rows<'a>,
    pub value: Rows<'a>,
    pub heads: Heads,
    pub visible: &'a [usize],
    pub padding: Range<usize>,
}

impl<'a> Attention<'a> {
    /// The rows of `output` are `stride` apart. So many keys of the `prefix` are as they were when it was packed.
    pub fn run(
        &self,
        output: &mut [f32],
        stride: usize,
        prefix: Option<(usize, &mut Vec<Option<PackedHead>>)>,
    ) {
        let size = self.heads.size;
        let columns: Vec<_> = (0..self.heads.query).map(|head| head * size..(head + 1) * size).collect();
        // Head by head, so that a thread finds the keys of its last block still in its cache.
        let Blocks { query_step, query_range: (fewest, most), .. } = self.unit.blocks;
        let block_rows = (SCORES_PER_BLOCK / self.key.count).clamp(fewest, most);
        let mut tiles = split_into_tiles(output, stride, block_rows / query_step * query_step, &columns);
        if self.query.count < MIN_QUERIES_TO_PACK {
            let least_tasks = VALUES_PER_TASK.div_ceil(self.key.count * size);
            return tiles
                .into_par_iter()
                .with_min_len(least_tasks)
                .for_each(|tile| self.attend_unpacked(tile));
        }
        let tiles_per_group = tiles.len() / self.heads.key_value;
        let mut of_this_call = Vec::new();
        let is_kept = prefix.is_some();
        let (same_keys, packed_heads) = prefix.unwrap_or((0, &mut of_this_call));
        packed_heads.resize_with(self.heads.key_value, || None);
        let groups = tiles.par_chunks_mut(tiles_per_group).zip(packed_heads).enumerate();
        groups.with_max_len(1).for_each(|(group, (tiles, kept))| {
            let (keys, values) = (self.head_of(self.key, group), self.head_of(self.value, group));
            let head = match kept.take() {
                Some(head) => head.with_new_tokens(self.unit, keys, values, same_keys),
                None => PackedHead::new(self.unit, keys, values),
            };
            tiles.par_iter_mut().with_max_len(1).for_each(|tile| self.attend_block(&head, tile));
            *kept = is_kept.then_some(head);
        });
    }

    fn head_of(&self, rows: Rows<'a>, head: usize) -> Rows<'a> {
        rows.slice_columns(head * self.heads.size, self.heads.size)
    }

    fn scale(&self) -> f32 {
        1.0 / (self.heads.size as f32).sqrt()
    }

    fn attend_block(&self, head: &PackedHead, tile: &mut Tile) {
        let (count, size, arithmetic) = (tile.rows.len(), self.heads.size, self.unit.arithmetic);
        let visible = &self.visible[tile.first_row..][..count];
        // Keys that no query of the block sees are skipped, which halves causal attention.
        let keys = visible.iter().copied().max().unwrap_or(0);
        let share_words = words_for(arithmetic, keys);
        let share_count = share_words * arithmetic.values_per_word();

        let query = self.query.slice_rows(tile.first_row, count).slice_columns(tile.first_column, size);
        let (mut words, mut scratch) = (NewMatrix::new(count, words_for(arithmetic, size)), Vec::new());
        let narrow = |(index, words): (usize, &mut [f32])| {
            narrow_input(
                arithmetic,
                query.row_fetching_ahead(index),
                bytemuck::cast_slice_mut(words),
                &mut scratch,
            )
        };
        let mut factors: Vec<f32> = words.rows_mut().enumerate().map(narrow).collect();

        // An odd number of cache lines to a row keeps the rows out of each other's cache sets.
        let mut scores = NewMatrix::new(count, (share_count.div_ceil(PANEL) | 1) * PANEL);
        self.multiply(words.rows(), head.keys(), &mut scores, keys);
        for ((scores, factor), &visible) in scores.rows_mut().zip(&mut factors).zip(visible) {
            let scores = &mut scores[..share_count];
            if arithmetic == Arithmetic::Int8 {
                unscale(scores, &head.key_scales);
            }
            let total = softmax_numerators(scores, visible, self.padding.clone(), self.scale() * *factor);
            *factor = narrow_shares(arithmetic, scores) / total;
        }

        tile.rows.iter().for_each(|output| prefetch_all(output, 0));
        let mut sums = NewMatrix::new(count, size);
        self.multiply(scores.rows().slice_columns(0, share_words), head.values(), &mut sums, size);
        for ((output, sums), factor) in tile.rows.iter_mut().zip(sums.rows_mut()).zip(factors) {
            for ((output, sum), value_factor) in output.iter_mut().zip(&*sums).zip(&head.value_factors) {
                *output = sum * value_factor * factor;
            }
        }
    }

    /// Fills the panels that hold the first `outputs` columns of `sums`.
    fn multiply(&self, words: Rows, weights: Panels<u32>, sums: &mut NewMatrix, outputs: usize) {
        let stride = sums.stride;
        let rows =
            sums.values_mut().chunks_mut(stride).map(|row| &mut row[..outputs.next_multiple_of(PANEL)]);
        (self.unit.multiply)(Product {
            input: words.as_words(),
            weights,
            sums: &mut rows.collect::<Vec<_>>(),
            adds: false,
            upcoming: Upcoming::nothing_after(weights),
        });
    }

    /// A few queries of one head, straight from the cache, in f32.
    fn attend_unpacked(&self, mut tile: Tile) {
        let head = tile.first_column / self.heads.size;
        let group = head / (self.heads.query / self.heads.key_value);
        for (row, output) in tile.rows.iter_mut().enumerate() {
            let mut scores = vec![0.0; self.visible[row]];
            unpacked::dots(
                self.head_of(self.query, head).row(row),
                self.head_of(self.key, group),
                &mut scores,
            );
            let total =
                softmax_numerators(&mut scores, self.visible[row], self.padding.clone(), self.scale());
            unpacked::mix(&scores, self.head_of(self.value, group), 1.0 / total, output);
        }
    }
}
