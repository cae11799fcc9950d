//! Counts the arithmetic and the memory traffic of a step as it runs, for the roofline.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Two for each multiply-add of a product or of attention.
    pub operations: u64,
    /// Weights, keys and values, each time they are read.
    pub bytes: u64,
}

thread_local! {
    static COUNTED: Cell<Work> = const { Cell::new(Work { operations: 0, bytes: 0 }) };
}

pub fn add(multiply_adds: usize, bytes: u64) {
    let work = COUNTED.get();
    COUNTED.set(Work { operations: work.operations + 2 * multiply_adds as u64, bytes: work.bytes + bytes });
}

/// What this thread has counted since the last call.
pub fn take() -> Work {
    COUNTED.take()
}
