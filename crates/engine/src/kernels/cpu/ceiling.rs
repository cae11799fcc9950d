//! Work that shows what the CPU can do at all. It is no kernel of the engine's: one loop never leaves the
//! registers, and the other only reads.

use std::hint::black_box;

use anyhow::Result;
use memmap2::MmapMut;
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::units::{self, Line, Unit};
use super::vectors::prefetch;
use crate::Precision;

/// Many for each thread, so that a slow core takes fewer.
const TASKS_PER_THREAD: usize = 32;
const ROUNDS_PER_TASK: usize = 32_768;

/// Those that a runtime could multiply such weights in, whichever the engine itself uses.
pub fn units_for(precision: Precision) -> impl Iterator<Item = &'static Unit> {
    units::present().iter().filter(move |unit| unit.arithmetic.precision().bytes() >= precision.bytes())
}

/// Keeps the unit busy on all threads, and returns the operations done.
pub fn multiply_in_registers(unit: &Unit) -> f64 {
    let tasks = (0..TASKS_PER_THREAD * rayon::current_num_threads()).into_par_iter();
    tasks.with_max_len(1).map(|_| (unit.spin)(ROUNDS_PER_TASK)).sum()
}

/// Units that may multiply weights of this precision faster than any that is probed.
pub fn unprobed_units(precision: Precision) -> Vec<&'static str> {
    let is_narrow = precision != Precision::F32;
    let units: &[(&str, bool)] = std::cfg_select! {
        target_arch = "x86_64" => {
            &[
                ("AMX", is_narrow && units::amx::is_in_the_cpu() && !has_probed_amx()),
                ("AVX-512 FP16", is_narrow && is_x86_feature_detected!("avx512fp16") && !has_probed_amx()),
                ("SSE or AVX", !pulp::x86::V3::is_available()),
            ]
        }
        all(target_arch = "aarch64", target_os = "linux") => {
            &[
                // The dot product is twice as fast as this, and every core with one has the other.
                ("NEON FP16", precision.bytes() == 2 && std::arch::is_aarch64_feature_detected!("fp16")),
                ("the bf16 matrix unit", is_narrow && std::arch::is_aarch64_feature_detected!("bf16")),
                ("the int8 matrix unit", precision == Precision::Int8 && std::arch::is_aarch64_feature_detected!("i8mm")),
                ("SVE", std::arch::is_aarch64_feature_detected!("sve")),
            ]
        }
        // Some, such as Apple's matrix unit, do not even show among the features.
        _ => { &[("this architecture's matrix units", true), ("its 16-bit units", is_narrow)] }
    };
    units.iter().filter(|(_, is_there)| *is_there).map(|(name, _)| *name).collect()
}

#[cfg(target_arch = "x86_64")]
fn has_probed_amx() -> bool {
    units::present().iter().any(|unit| unit.name == units::amx::NAME)
}

#[derive(Clone, Copy)]
pub struct WayToRead {
    /// How many places a thread reads at once.
    streams: usize,
    prefetches: bool,
}

/// Which is fastest depends on the CPU.
pub const WAYS_TO_READ: [WayToRead; 6] = [
    WayToRead { streams: 1, prefetches: false },
    WayToRead { streams: 2, prefetches: true },
    WayToRead { streams: 4, prefetches: false },
    WayToRead { streams: 4, prefetches: true },
    WayToRead { streams: 8, prefetches: false },
    WayToRead { streams: 8, prefetches: true },
];

/// More memory than any cache holds, in the largest pages to be had.
pub struct Unread(MmapMut);

impl Unread {
    pub fn new(bytes: usize) -> Result<Self> {
        let mut memory = MmapMut::map_anon(bytes)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        // Pages that were never written would all be one page of zeros.
        memory.par_chunks_mut(1 << 20).for_each(|part| part.fill(1));
        Ok(Self(memory))
    }

    /// Reads it once on all threads, and returns the bytes read.
    pub fn read(&self, way: WayToRead) -> f64 {
        let lines: &[Line] = bytemuck::cast_slice(&self.0);
        let task_lines = lines.len().div_ceil(TASKS_PER_THREAD * rayon::current_num_threads());
        let tasks = lines.par_chunks_exact(task_lines).with_max_len(1);
        tasks.map(|lines| Arch::new().dispatch(Read { lines, way })).sum()
    }
}

struct Read<'a> {
    lines: &'a [Line],
    way: WayToRead,
}

impl WithSimd for Read<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        const AHEAD_BYTES: usize = 1024;
        // An odd length keeps the streams out of each other's cache sets.
        let stream_lines = (self.lines.len() / self.way.streams).saturating_sub(1) | 1;
        let mut seen = simd.splat_u32s(0);
        for place in 0..stream_lines {
            for stream in 0..self.way.streams {
                let line = &self.lines[stream * stream_lines + place];
                if self.way.prefetches {
                    prefetch(line, AHEAD_BYTES);
                }
                for &words in S::as_simd_u32s(line).0 {
                    seen = simd.or_u32s(seen, words);
                }
            }
        }
        black_box(seen);
        (self.way.streams * stream_lines * size_of::<Line>()) as f64
    }
}
