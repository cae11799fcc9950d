//! Attention by blocks of queries, whose scores never leave the cache.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::multiply::{Tile, split_into_tiles};
use super::panels::{Line, PANEL, Panels};
use super::products::{ROW_STEP, multiply};
use super::rowwise::soften;
use super::{Rows, VALUES_PER_TASK, unpacked};
use crate::engine::kernels::Heads;

/// For fewer queries, packing the keys and values costs more than it saves.
const MIN_QUERIES_TO_PACK: usize = 5;
const SCORES_PER_BLOCK: usize = 64 * 1024;

thread_local! {
    static SCORES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

pub struct Attention<'a> {
    pub query: Rows<'a>,
    pub key: Rows<'a>,
    pub value: Rows<'a>,
    pub heads: Heads,
    pub visible: &'a [usize],
    pub padding: Range<usize>,
}

impl<'a> Attention<'a> {
    pub fn run(&self) -> Vec<f32> {
        let mut output = vec![0.0; self.query.count * self.query.width];
        if self.query.count < MIN_QUERIES_TO_PACK {
            let tasks = output.par_chunks_mut(self.heads.size).enumerate();
            let tasks = tasks.with_min_len(VALUES_PER_TASK.div_ceil(self.key.count * self.heads.size));
            tasks.for_each(|(task, output)| {
                self.attend_one(task / self.heads.query, task % self.heads.query, output)
            });
            return output;
        }
        let packed: Vec<_> = (0..self.heads.key_value).into_par_iter().map(|head| self.pack(head)).collect();
        let block_rows =
            (SCORES_PER_BLOCK / self.key.count).clamp(2 * ROW_STEP, 8 * ROW_STEP) / ROW_STEP * ROW_STEP;
        let mut tiles = split_into_tiles(&mut output, self.query.width, block_rows, self.heads.size);
        // Head by head, so that a thread finds the keys of its last block still in its cache.
        tiles.sort_by_key(|tile| tile.first_column);
        tiles.into_par_iter().with_max_len(1).for_each(|tile| {
            let (keys, values) = &packed[self.group_of(tile.first_column / self.heads.size)];
            self.attend_block(keys, values, tile);
        });
        output
    }

    fn group_of(&self, query_head: usize) -> usize {
        query_head / (self.heads.query / self.heads.key_value)
    }

    fn head_of(&self, rows: Rows<'a>, head: usize) -> Rows<'a> {
        rows.slice_columns(head * self.heads.size, self.heads.size)
    }

    fn scale(&self) -> f32 {
        1.0 / (self.heads.size as f32).sqrt()
    }

    /// One head's keys and values as the weight matrices of the two products.
    fn pack(&self, head: usize) -> (Vec<Line>, Vec<Line>) {
        let (key, value, size) =
            (self.head_of(self.key, head), self.head_of(self.value, head), self.heads.size);
        let mut keys = vec![Line::ZERO; key.count.div_ceil(PANEL) * size];
        let mut values = vec![Line::ZERO; size.div_ceil(PANEL) * key.count];
        for token in 0..key.count {
            let panel = &mut keys[token / PANEL * size..];
            panel.iter_mut().zip(key.row(token)).for_each(|(line, &x)| line.0[token % PANEL] = x);
            for (panel, part) in value.row(token).chunks(PANEL).enumerate() {
                values[panel * key.count + token].0[..part.len()].copy_from_slice(part);
            }
        }
        (keys, values)
    }

    fn attend_block(&self, keys: &[Line], values: &[Line], mut tile: Tile) {
        let (count, size) = (tile.rows.len(), self.heads.size);
        let keys = Panels { lines: bytemuck::cast_slice(keys), inputs: size };
        let values = Panels { lines: bytemuck::cast_slice(values), inputs: self.key.count };
        let visible = &self.visible[tile.first_row..][..count];
        // Keys that no query of the block sees are skipped, which halves causal attention.
        let width = visible.iter().copied().max().unwrap_or(0);
        // An odd number of cache lines to a row keeps the rows out of each other's cache sets.
        let stride = (width.div_ceil(PANEL) | 1) * PANEL;
        let query = self.query.slice_rows(tile.first_row, count).slice_columns(tile.first_column, size);
        SCORES.with_borrow_mut(|scores| {
            scores.resize(scores.len().max(count * stride), 0.0);
            multiply(query, keys, 0..width.div_ceil(PANEL), None, |row, panel, sums| {
                scores[row * stride + panel * PANEL..][..sums.len()].copy_from_slice(sums);
            });
            let total = |(row, &visible): (&mut [f32], &usize)| {
                soften(&mut row[..width], visible, self.padding.clone(), self.scale())
            };
            let totals: Vec<f32> = scores.chunks_mut(stride).zip(visible).map(total).collect();
            let scores = Rows { values: scores, count, width, stride };
            multiply(scores, values, 0..size.div_ceil(PANEL), None, |row, panel, sums| {
                let (output, inverse) = (&mut tile.rows[row][panel * PANEL..], 1.0 / totals[row]);
                output.iter_mut().zip(sums).for_each(|(output, sum)| *output = sum * inverse);
            });
        });
    }

    /// One query of one head, straight from the cache.
    fn attend_one(&self, row: usize, head: usize, output: &mut [f32]) {
        let (query, visible) = (self.head_of(self.query, head).row(row), self.visible[row]);
        let (key, value) =
            (self.head_of(self.key, self.group_of(head)), self.head_of(self.value, self.group_of(head)));
        let mut scores = vec![0.0; visible];
        unpacked::dots(query, key, &mut scores);
        let inverse = 1.0 / soften(&mut scores, visible, self.padding.clone(), self.scale());
        unpacked::mix(&scores, value, inverse, output);
    }
}
