//! Keeps the pool awake between small kernels: waking a thread takes longer than one of them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Releases the threads however the work ends, a panic included.
struct Release<'a>(&'a AtomicBool);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn with_threads_awake<Output>(work: impl FnOnce() -> Output) -> Output {
    const POLLS_PER_YIELD: usize = 64;
    let Some(own_index) = rayon::current_thread_index() else { return work() };
    let (is_done, awake) = (AtomicBool::new(false), AtomicUsize::new(0));
    rayon::in_place_scope(|scope| {
        let (is_done, awake) = (&is_done, &awake);
        scope.spawn_broadcast(move |_, thread| {
            awake.fetch_add(usize::from(thread.index() != own_index), Ordering::Relaxed);
            while thread.index() != own_index && !is_done.load(Ordering::Relaxed) {
                for _ in 0..POLLS_PER_YIELD {
                    rayon::yield_now();
                    std::hint::spin_loop();
                }
                // With more threads than cores, the one with the work must get its turn.
                std::thread::yield_now();
            }
        });
        let _release = Release(is_done);
        // A thread that began to stand by in the middle of a kernel would never finish that kernel.
        while awake.load(Ordering::Relaxed) + 1 < rayon::current_num_threads() {
            std::thread::yield_now();
        }
        work()
    })
}
