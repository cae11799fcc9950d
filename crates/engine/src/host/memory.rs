//! The host's memory: how much is free, and how this process holds its own.

use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// What the host can still hand out, within the limit of a container, a Slurm job or a systemd unit.
pub fn free_host_bytes() -> Option<u64> {
    let mut system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let pid = Pid::from_u32(std::process::id());
    let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_memory);
    let cgroups = [system.cgroup_limits(), system.process(pid).and_then(|process| process.cgroup_limits())];
    // A cgroup's own count of free memory leaves out the page cache, which it would give up.
    let free_bytes =
        cgroups.into_iter().flatten().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let own_bytes = system.process(pid).map_or(0, |process| process.memory());
    let of_the_job = super::slurm::allocated_bytes().map(|bytes| bytes.saturating_sub(own_bytes));
    Some(free_bytes.chain(of_the_job).fold(system.available_memory(), u64::min))
        .filter(|_| system.total_memory() > 0)
}

/// Has the allocator hand its free pages back to the system. Returns whether it can.
pub fn return_freed_memory() -> bool {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim only unmaps pages that hold no allocation, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
    cfg!(all(target_os = "linux", target_env = "gnu"))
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
