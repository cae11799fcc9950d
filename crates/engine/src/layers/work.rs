//! Counts the arithmetic and the memory traffic of a step as it runs, for the roofline, and tells a listener
//! of each operation.

use std::cell::{Cell, RefCell};

/// The operation of whatever time no other has.
pub const OTHER_OPERATION: &str = "other";

#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Two for each multiply-add of a product or of attention.
    pub operations: u64,
    /// Weights, keys and values, each time they are read.
    pub bytes: u64,
}

impl Work {
    /// For an operation whose arithmetic the roofline leaves out.
    pub const UNCOUNTED: Self = Self { operations: 0, bytes: 0 };

    pub fn of(multiply_adds: usize, bytes: u64) -> Self {
        Self { operations: 2 * multiply_adds as u64, bytes }
    }
}

/// One that has just been started on the device.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub module: &'a str,
    pub name: &'static str,
    pub work: Work,
}

impl Operation<'_> {
    /// Whatever came since the last one.
    pub const OTHER: Self = Self { module: "", name: OTHER_OPERATION, work: Work::UNCOUNTED };
}

pub type Listener = Box<dyn Fn(Operation)>;

thread_local! {
    static LISTENER: RefCell<Option<Listener>> = const { RefCell::new(None) };
    static COUNTED: Cell<Work> = const { Cell::new(Work { operations: 0, bytes: 0 }) };
}

pub fn set_listener(listener: Option<Listener>) {
    LISTENER.set(listener);
}

/// Runs one operation of a module, and counts its work.
pub fn run<Output>(module: &str, name: &'static str, work: Work, kernel: impl FnOnce() -> Output) -> Output {
    let tell =
        |operation| LISTENER.with_borrow(|listener| listener.iter().for_each(|listener| listener(operation)));
    let before = COUNTED.get();
    COUNTED.set(Work { operations: before.operations + work.operations, bytes: before.bytes + work.bytes });
    tell(Operation::OTHER);
    let output = kernel();
    tell(Operation { module, name, work });
    output
}

/// What this thread has counted since the last call.
pub fn take() -> Work {
    COUNTED.take()
}
