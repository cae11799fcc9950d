//! What is asked of NVIDIA's libraries, answered by `tests/mocks/nvidia.c`.

use std::process::Command;

use crate::support::{SOAK_OF_ONE_CALL, Scratch, finish, fixture};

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
        let mut command = scratch.command(SOAK_OF_ONE_CALL);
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

#[test]
fn a_soak_finds_cudas_card_in_nvml_by_its_uuid() {
    let scratch = with_libraries(&["libnvidia-ml.so.1", "libcuda.so.1"]);
    assert_eq!(scratch.run(SOAK_OF_ONE_CALL).json()["resources"]["max_gpu_memory_mb"], 200);
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::with_libraries;
    use crate::support::{Scratch, assert_near, number};

    const HEADERS: [&str; 2] = ["cuda_runtime.h", "crt/mma.h"];

    fn with_toolkit(headers: &[&str]) -> Scratch {
        let mut scratch = with_libraries(&["libcuda.so.1", "libnvrtc.so"]);
        scratch.variables.push(("CUDA_PATH", scratch.path("toolkit").display().to_string()));
        scratch.variables.push(("XDG_CACHE_HOME", scratch.path("cache").display().to_string()));
        headers.iter().for_each(|header| scratch.write(&format!("toolkit/include/{header}"), ""));
        scratch
    }

    #[test]
    fn what_cuda_lacks_is_said_in_one_line() {
        let assert_refused = |scratch: &Scratch, flags: &str, words: &[&str]| {
            assert_eq!(scratch.run(&format!("act {flags}")).refuses(words).stderr.lines().count(), 1);
        };
        for (present, lacking) in HEADERS.into_iter().enumerate() {
            assert_refused(&with_toolkit(&HEADERS[..present]), "--device cuda", &[lacking, "CUDA_PATH"]);
        }
        let mut scratch = with_toolkit(&HEADERS);
        assert_refused(&scratch, "--device cuda:3", &["device 3", "CUDA_ERROR_INVALID_DEVICE", "nvidia-smi"]);
        assert_refused(&scratch, "--device cuda --precision bf16", &["no bf16", "takes f16, f32"]);
        assert_refused(
            &scratch,
            "--device cuda --model openvla-7b --weights seeded",
            &["does not fit", "8.0 GiB is free"],
        );
        scratch.variables.push(("MOCK_LACKS_BUILTINS", "1".into()));
        assert_refused(&scratch, "--device cuda", &["libnvrtc-builtins", "To fix this, run"]);
        scratch.variables.push(("MOCK_DRIVER_VERSION", "12040".into()));
        assert_refused(&scratch, "--device cuda", &["is version 12.8", "only CUDA 12.4", "To fix this, run"]);
        assert!(scratch.run("devices").exits(0).stdout.contains("To fix this, run"));
        scratch.variables.push(("MOCK_DRIVER_VERSION", "11040".into()));
        assert_refused(&scratch, "--device cuda", &["only CUDA 11.4", "JetPack 6"]);
    }

    #[test]
    fn a_toolkit_is_found_where_clusters_and_conda_name_it() {
        for (variable, folder) in [("CUDA_HOME", "include"), ("CONDA_PREFIX", "targets/x86_64-linux/include")]
        {
            let mut scratch = with_libraries(&["libcuda.so.1", "libnvrtc.so"]);
            scratch.variables.push((variable, scratch.path("toolkit").display().to_string()));
            HEADERS.iter().for_each(|header| scratch.write(&format!("toolkit/{folder}/{header}"), ""));
            assert_eq!(
                scratch.run("devices --device cuda --json").json()["devices"][0]["available"],
                true,
                "{variable}"
            );
        }
    }

    #[test]
    fn each_card_has_its_own_default_precision_and_memory() {
        let scratch = with_toolkit(&HEADERS);
        let found = scratch.run("devices --json").exits(0).json();
        let [host, turing, ada, jetson] = [0, 1, 2, 3].map(|index| &found["devices"][index]);
        assert!(jetson["name"] == "Mock 2" && jetson["driver"] == "CUDA 12.8");
        assert_eq!([turing, ada, jetson].map(|card| &card["precisions"][0]), ["f16", "bf16", "bf16"]);
        assert!(ada["free_bytes"] == 8u64 << 30 && jetson["free_bytes"] != 8u64 << 30);
        assert_near(&jetson["free_bytes"], number(&host["free_bytes"]), 1e9);
        assert!(!scratch.path("cache/vlaprof").exists(), "unlike cards must not share compiled kernels");
    }
}
