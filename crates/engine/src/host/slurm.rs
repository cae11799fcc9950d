//! What Slurm has allocated to this job. A cluster need not enforce it, so the system may not show it.

fn number(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.parse().ok().filter(|&number| number > 0)
}

pub fn allocated_cores() -> Option<usize> {
    number("SLURM_CPUS_PER_TASK").or_else(|| number("SLURM_CPUS_ON_NODE")).map(|cores| cores as usize)
}

pub fn allocated_bytes() -> Option<u64> {
    let by_core_mb = || number("SLURM_MEM_PER_CPU")?.checked_mul(allocated_cores()? as u64);
    number("SLURM_MEM_PER_NODE").or_else(by_core_mb)?.checked_mul(1 << 20)
}
