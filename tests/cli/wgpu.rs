//! Sweeps on a device that compiles its kernels and works in the background.

use std::io::{BufRead, BufReader};

use crate::support::{Scratch, items, number};

const MODEL: &str = "--device wgpu --model @openvla";

#[test]
fn no_kernel_is_compiled_after_the_quick_check_on_wgpu() {
    for flags in [
        "--model @openvla --lengths 8,33 --decode speculative",
        "--model @smolvla --lengths 8,33 --padding none --denoise-steps 2 --precision f16",
    ] {
        let scratch = Scratch::new();
        scratch.write("cubecl.toml", "[compilation.logger]\nlevel = 'basic'\nfile = 'kernels.log'");
        let compiled = || scratch.read("kernels.log").matches("[Compiling kernel]").count();
        let line = format!("run --device wgpu --samples 1 --repeats 1 --warmup 0 --out run {flags}");
        let mut child = scratch.command(&line).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.starts_with("Measuring")));
        let before = compiled();
        let rest: Vec<String> = lines.collect();
        assert!(child.wait().unwrap().success(), "{rest:?}");
        assert!(before > 0 && compiled() == before, "{flags}: {before}, then {}", compiled());
    }
}

#[test]
fn every_kernel_equals_the_cpus_on_wgpu() {
    let found = Scratch::new().run("devices --check --device wgpu --json").exits(0).json();
    assert!(items(&found["devices"][0]["kernel_checks"]).len() > 60);
}

/// The scores of attention are gone by the end of a step, and grow with the square of the prompt.
#[test]
fn the_peak_memory_counts_what_a_step_frees_on_wgpu() {
    let line = "run --device wgpu --lengths 16,1024 --samples 1 --repeats 1 --warmup 1 --json";
    let found = Scratch::new().run(line).exits(0).json();
    let [short, long] = [0, 1].map(|row| number(&found["summary"][row]["peak_gpu_memory_mb_median"]));
    // Four heads, each with its scores and its weights in f32.
    let scores_mb = |tokens: f64| 4.0 * 2.0 * 4.0 * tokens * tokens / 1_048_576.0;
    let growth = scores_mb(1024.0 + 271.0) - scores_mb(16.0 + 271.0);
    assert!((growth..1.2 * growth).contains(&(long - short)), "{short} and {long}");
}

#[test]
fn queued_tokens_get_no_gap_on_wgpu() {
    let gap = |flags: &str| {
        Scratch::new().run(&format!("act --json {flags}")).exits(0).json()["max_token_gap_ms"].clone()
    };
    assert!(gap("--device wgpu").is_null());
    assert!(gap("--device wgpu --decode speculative").is_number() && gap("--device cpu").is_number());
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
