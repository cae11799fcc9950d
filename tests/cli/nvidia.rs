//! What is asked of NVIDIA's libraries, answered by `tests/mocks/nvidia.c`.

use std::process::Command;

use crate::support::*;

/// A scratch folder in which the mock is found under each of these names.
fn with_libraries(names: &[&str]) -> Scratch {
    let mut scratch = Scratch::new();
    for name in names {
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", &fixture("../mocks/nvidia.c"), "-o"]).arg(scratch.path(name));
        finish(&mut compiler).exits(0);
    }
    scratch.variables.push(("LD_LIBRARY_PATH", scratch.path("").display().to_string()));
    scratch
}

#[test]
fn a_soak_reads_the_gpu_that_the_policy_can_see() {
    let scratch = with_libraries(&["libnvidia-ml.so.1"]);
    for (visible, number) in
        [(None, Some(1)), (Some("2,0"), Some(3)), (Some("GPU-second"), Some(2)), (Some(""), None)]
    {
        let mut command = scratch.command("soak --duration 200ms --lengths 8 --samples 2 --warmup 0 --json");
        command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .envs(visible.map(|visible| ("CUDA_VISIBLE_DEVICES", visible)));
        let found = &finish(&mut command).json()["resources"];
        assert_eq!(
            ["max_gpu_memory_mb", "min_gpu_clock_mhz", "max_gpu_temperature_c"]
                .map(|key| found[key].as_u64()),
            [number.map(|n| 100 * n), number.map(|n| 1000 + n), number.map(|n| 60 + n)],
            "{visible:?}"
        );
    }
}

#[cfg(feature = "cuda")]
#[test]
fn what_cuda_lacks_is_said_in_one_line() {
    let mut scratch = with_libraries(&["libcuda.so.1", "libnvrtc.so"]);
    scratch.variables.push(("CUDA_PATH", scratch.path("toolkit").display().to_string()));
    let assert_refused = |flags: &str, words: &[&str]| {
        assert_eq!(scratch.run(&format!("act {flags}")).refuses(words).stderr.lines().count(), 1);
    };
    assert_refused("--device cuda", &["headers", "CUDA_PATH"]);
    scratch.write("toolkit/include/cuda_runtime.h", "");
    assert_refused("--device cuda:3", &["device 3", "nvidia-smi"]);
    assert_refused("--device cuda --model openvla-7b --weights seeded", &["does not fit", "8.0 GiB is free"]);
    let found = scratch.run("devices --json").exits(0).json();
    assert!(found["devices"][3]["name"] == "Mock 2" && found["devices"][3]["driver"] == "CUDA 12.8");
}
