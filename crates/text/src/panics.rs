//! Turns a dependency's panic into an error, where bad input or a missing device can cause one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once, PoisonError};

/// How many calls are inside [`catch`], and the first panic of any thread while one was.
static CATCHING: Mutex<(usize, Option<String>)> = Mutex::new((0, None));

/// Runs `work` without printing a panic. The error is the first panic's text: a GPU backend fails on a
/// thread of its own, and the caller's panic only says that this thread is gone.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    let state = || CATCHING.lock().unwrap_or_else(PoisonError::into_inner);
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| match &mut *state() {
            (0, _) => print(info),
            (_, first) => drop(
                first.get_or_insert_with(|| info.payload_as_str().unwrap_or("no reason given").to_owned()),
            ),
        }));
    });
    state().0 += 1;
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let mut state = state();
    state.0 -= 1;
    match (outcome, state.1.take()) {
        (Ok(value), None) => Ok(value),
        (_, first) => Err(first.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")),
    }
}
