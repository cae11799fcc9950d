//! The host's memory: how much is free, and how this process holds its own.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// What the host can still hand out, within a container's limit.
pub fn free_host_bytes() -> Option<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    // A container's own count of free memory leaves out the page cache, which it would give up.
    let in_container =
        system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory().min(in_container)).filter(|_| system.total_memory() > 0)
}

/// Has the allocator keep freed activations, so that the next step need not fault their pages in again.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt only sets two thresholds of glibc's allocator, under its own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}
