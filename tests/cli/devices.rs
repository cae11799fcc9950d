//! What is said of devices and their limits, as far as that needs no GPU.

use serde_json::json;

use crate::support::{Scratch, read_json, warning_codes};

/// A run of 300 steps that each take `step_ms`, 1,000 GFLOP of it in prefill.
fn forged(step_ms: u32, change_manifest: impl FnOnce(&mut serde_json::Value)) -> Scratch {
    let scratch = Scratch::new();
    scratch.run("run --lengths 8 --samples 1 --repeats 1 --warmup 0 --out run").exits(0);
    let mut manifest = read_json(scratch.path("run/run.json"));
    manifest["settings"]["samples"] = 300.into();
    change_manifest(&mut manifest);
    scratch.write("run/run.json", manifest.to_string());
    let template = scratch.table("run/samples.csv").remove(0);
    let mut writer = csv::Writer::from_path(scratch.path("run/samples.csv")).unwrap();
    let header = [
        "variant_id",
        "sample_id",
        "repeat",
        "phase",
        "status",
        "e2e_ms",
        "prefill_ms",
        "prefill_gflop",
        "prefill_gb",
        "decode_ms",
        "decode_gflop",
        "decode_gb",
        "decode_passes",
    ];
    writer.write_record(header).unwrap();
    for sample in 0..300 {
        let [variant, phase, status] = ["variant_id", "phase", "status"].map(|name| &template[name]);
        let row = format!(
            "{variant},{sample},0,{phase},{status},{step_ms},{},1000,0.001,1,0.001,0.001,1",
            step_ms - 1
        );
        writer.write_record(row.split(',')).unwrap();
    }
    writer.flush().unwrap();
    scratch
}

#[cfg(not(any(feature = "cuda", feature = "wgpu")))]
#[test]
fn with_no_gpu_the_kernel_check_is_no_pass() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run("devices --check --json").exits(3).json()["verdict"], "inconclusive");
    scratch.run("devices --check --device cuda").refuses(&["--features cuda"]);
    scratch.run("devices --check --device cpu").refuses(&["compares a GPU with the CPU"]);
}

#[test]
fn a_run_on_wrong_kernels_is_no_pass() {
    let quiet = |manifest: &mut serde_json::Value| manifest["other_busy_cores"] = 0.into();
    forged(20, quiet).run("check run").exits(0);
    let wrong = forged(20, |manifest| manifest["policy"]["has_wrong_kernels"] = true.into());
    assert!(warning_codes(&wrong.run("check run --json").exits(3).json()).contains(&"wrong_kernels"));
}

#[test]
fn nothing_measured_on_an_emulated_gpu_passes() {
    let real = forged(20, |manifest| manifest["other_busy_cores"] = 0.into());
    let emulated = forged(20, |manifest| {
        manifest["other_busy_cores"] = 0.into();
        manifest["policy"]["is_emulated"] = true.into();
        manifest["policy"]["gpu"] = "emulated GPU".into();
    });
    for line in ["check run", "compare run run --fail-if-slower 50%"] {
        real.run(line).exits(0);
        assert!(emulated.run(line).exits(3).stdout.contains("emulated"), "{line}");
    }
    emulated.run("report run --bare --latex=table.tex --out paper").exits(0);
    emulated.run("compare run run --out compared").exits(0);
    for file in ["paper/plots/stages.svg", "table.tex", "compared/plots/speedup.svg"] {
        assert!(emulated.read(file).to_lowercase().contains("emulated gpu"), "{file}");
    }
}

#[test]
fn an_arithmetic_that_is_slower_than_f32_is_named() {
    let shown = |ratio: f64| {
        let scratch = forged(20, |manifest| {
            manifest["policy"]["arithmetic"] = "bf16".into();
            manifest["device_limits"]["time_over_f32"] = ratio.into();
        });
        scratch.run("check run").stdout
    };
    assert!(
        shown(1.4)
            .contains("bf16 arithmetic is slower than f32: a large matrix multiplication takes 1.40 times")
    );
    assert!(!shown(0.6).contains("slower than f32"));
}

#[test]
fn a_cards_rated_peaks_are_named_as_such() {
    let shown = |gflop_per_sec: u32| {
        let limits = json!({"gemm_gflop_per_sec": gflop_per_sec, "memory_gb_per_sec": 1000, "cache_gb": 0.05, "is_rated": true});
        forged(400, |manifest| manifest["device_limits"] = limits).run("check run --verbose").exits(1).stdout
    };
    let (fast, slow) = (shown(25_000), shown(5000));
    assert!(fast.contains("rated peaks") && fast.contains("10.0 times as fast"), "{fast}");
    assert!(slow.contains("no runtime that does this work reaches 10 Hz"), "{slow}");
}

#[test]
fn only_a_whole_ceiling_says_that_no_software_reaches_the_rate() {
    let shown = |gflop_per_sec: u32, ceiling: serde_json::Value, busy_cores: u32| {
        let limits = json!({"gemm_gflop_per_sec": gflop_per_sec, "memory_gb_per_sec": 20, "cache_gb": 0.03, "cpu_ceiling": ceiling});
        let scratch = forged(400, |manifest| {
            manifest["device_limits"] = limits;
            manifest["other_busy_cores"] = busy_cores.into();
        });
        scratch.run("check run --verbose").exits(1).stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let ceiling =
        |unprobed: &[&str]| json!({"unit": "AVX2 in f32", "threads": 2, "unprobed_units": unprobed});
    let whole = shown(5000, ceiling(&[]), 0);
    assert!(whole.contains("about 200.0 ms: no software that does this work reaches 10 Hz"), "{whole}");
    for (text, reason) in [
        (shown(5000, ceiling(&["AMX"]), 0), "AMX could not be probed"),
        (shown(5000, ceiling(&[]), 64), "other programs may have slowed the probes"),
        (shown(2000, ceiling(&[]), 0), "limit is wrong: prefill ran at 125.3% of it"),
        (shown(8000, ceiling(&[]), 0), "would hardly reach 10 Hz"),
        (shown(25_000, ceiling(&[]), 0), "10.0 times as fast"),
        // As in a run from a release that probed its own kernels.
        (shown(5000, json!(null), 0), "another runtime may"),
    ] {
        assert!(text.contains(reason) && !text.contains("no software"), "{text}");
    }
}
