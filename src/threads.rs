//! Two jobs at once, for work that calls polars.
//!
//! A parallel loop of rayon's will not do for that: a thread that waits for polars' own pool takes up the loop's
//! next item meanwhile, and so on until its stack overflows.

pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
