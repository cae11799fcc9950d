//! Sweeps on a device that compiles its kernels and works in the background.

use std::io::{BufRead, BufReader};

use crate::support::*;

const MODEL: &str = "--device wgpu --model @openvla";

/// Runs a sweep into `run`, and counts the kernels that cubecl logs once the warm-up is over.
fn kernels_compiled_while_measuring(scratch: &Scratch, flags: &str) -> usize {
    scratch.write("cubecl.toml", "[compilation.logger]\nlevel = 'basic'\nfile = 'kernels.log'");
    let compiled = || scratch.read("kernels.log").matches("[Compiling kernel]").count();
    let mut child = scratch.command(&format!("run {MODEL} --repeats 1 --out run {flags}")).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Measuring")));
    let before = compiled();
    let rest: Vec<String> = lines.collect();
    assert!(child.wait().unwrap().success(), "{rest:?}");
    compiled() - before
}

#[test]
fn every_kernel_is_compiled_in_the_warm_up_on_wgpu() {
    let compiled = |flags: &str| kernels_compiled_while_measuring(&Scratch::new(), flags);
    assert!(compiled("--lengths 16 --samples 1 --warmup 0") > 0);
    assert_eq!(compiled("--lengths 16,33 --samples 3 --warmup 1"), 0);
    assert_eq!(compiled("--lengths 16 --samples 8 --warmup 1 --decode speculative"), 0);
}

#[test]
fn the_roofline_probes_add_nothing_to_the_memory_on_wgpu() {
    let scratch = Scratch::new();
    let alone = scratch.run(&format!("act {MODEL} --unnorm-key bridge_orig --json")).exits(0).json();
    let swept = scratch.run(&format!("run {MODEL} --lengths 8 --samples 1 --repeats 1 --warmup 0 --json"));
    let row = &swept.exits(0).json()["summary"][0];
    assert_eq!(row["roofline"][0]["stage"], "prefill");
    assert!(number(&row["cuda_memory_reserved_mb_median"]) <= number(&alone["cuda_memory_reserved_mb"]));
    assert!(number(&row["peak_gpu_memory_mb_median"]) > 0.0);
}
