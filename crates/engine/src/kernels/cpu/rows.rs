//! Views of a matrix: rows to read, and rectangles that one task alone writes.

use std::ops::Range;

use super::vectors::prefetch_all;

/// Rows of a matrix in place; they may be a few columns of a wider one.
#[derive(Clone, Copy)]
pub struct Rows<'a, T = f32> {
    pub values: &'a [T],
    pub count: usize,
    pub width: usize,
    pub stride: usize,
}

impl<'a, T> Rows<'a, T> {
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.values[index * self.stride..][..self.width]
    }

    /// For rows that are read in turn, and lie too far apart for the CPU to fetch the next by itself.
    #[inline(always)]
    pub fn row_fetching_ahead(&self, index: usize) -> &'a [T] {
        const ROWS_AHEAD: usize = 8;
        let row = self.row(index);
        prefetch_all(row, ROWS_AHEAD * self.stride * size_of::<T>());
        row
    }

    pub fn slice_rows(self, first: usize, count: usize) -> Self {
        Self { values: &self.values[first * self.stride..], count, ..self }
    }

    pub fn slice_columns(self, first: usize, width: usize) -> Self {
        Self { values: &self.values[first..], width, ..self }
    }
}

impl<'a> Rows<'a> {
    pub fn as_words(self) -> Rows<'a, u32> {
        let Self { values, count, width, stride } = self;
        Rows { values: bytemuck::cast_slice(values), count, width, stride }
    }
}

pub struct Tile<'a> {
    pub first_row: usize,
    pub first_column: usize,
    pub rows: Vec<&'a mut [f32]>,
}

/// The tiles of the first `columns` from top to bottom, then those of the next. The columns adjoin, from 0 on.
pub fn split_into_tiles<'a>(
    matrix: &'a mut [f32],
    stride: usize,
    tile_rows: usize,
    columns: &[Range<usize>],
) -> Vec<Tile<'a>> {
    let mut rests: Vec<&mut [f32]> = matrix.chunks_mut(stride).collect();
    let mut tiles = Vec::with_capacity(columns.len() * rests.len().div_ceil(tile_rows));
    for columns in columns {
        for (band, rests) in rests.chunks_mut(tile_rows).enumerate() {
            let take_part = |rest: &mut &'a mut [f32]| {
                let (part, after) = std::mem::take(rest).split_at_mut(columns.len());
                *rest = after;
                part
            };
            let rows = rests.iter_mut().map(take_part).collect();
            tiles.push(Tile { first_row: band * tile_rows, first_column: columns.start, rows });
        }
    }
    tiles
}
