//! `vlaprof estimate`, and the line that it adds to a run's report.

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, items, number, read_json};

fn estimate(flags: &str) -> Value {
    Scratch::new().run(&format!("estimate {flags} --json")).exits(0).json()
}

fn floor_ms(flags: &str) -> f64 {
    number(&estimate(flags)["devices"][0]["floor_ms"])
}

#[test]
fn the_floor_is_the_work_over_the_peaks() {
    // Llama 2 7B has 6.476e9 weights in its layers and 1.313e8 in its output layer. Six more tokens read them six times.
    let with_tokens = |tokens: u32| {
        floor_ms(&format!("--model openvla-7b --action-tokens {tokens} --peak-tflops 1e9 --memory-gbps 1000"))
    };
    let cache_gb = 0.134;
    assert!((with_tokens(7) - with_tokens(1) - 6.0 * (2.0 * 6.607 - cache_gb)).abs() < 0.05);
    // Each of 100 more tokens costs two operations for each weight of 31 layers, and of the last one's Q, K and V.
    let with_length = |tokens: u32| {
        floor_ms(&format!(
            "--model openvla-7b --instruction-tokens {tokens} --peak-tflops 100 --memory-gbps 1e9"
        ))
    };
    assert!(((with_length(116) - with_length(16)) / (2.0 * 6.324) - 1.0).abs() < 0.02);
}

#[test]
fn it_follows_the_shapes_the_precision_and_the_mode() {
    let usual_ms = floor_ms("--model pi05 --on 4060");
    for fewer in ["--cameras 1", "--denoise-steps 2", "--precision fp8", "--instruction-tokens 2"] {
        assert!(floor_ms(&format!("--model pi05 --on 4060 {fewer}")) < usual_ms, "{fewer}");
    }
    assert_eq!(estimate("--model pi05 --on 4060 --target-hz 30 --mode lerobot")["budget_ms"], 800);
}

#[test]
fn only_the_floor_makes_a_device_impossible() {
    for flags in
        ["--model openvla-7b --target-hz 1", "--model pi0 --target-hz 10", "--model smolvla --target-hz 30"]
    {
        let found = estimate(flags);
        let with_peaks = || items(&found["devices"]).iter().filter(|device| !device["floor_ms"].is_null());
        assert!(with_peaks().count() >= 20);
        for device in with_peaks() {
            let (floor_ms, budget_ms) = (number(&device["floor_ms"]), number(&found["budget_ms"]));
            for range in device["expected"].as_object().unwrap().values() {
                let times_ms = ["low_ms", "mid_ms", "high_ms"].map(|key| number(&range[key]));
                assert!(times_ms.is_sorted() && times_ms[0] >= floor_ms);
                assert_eq!(range["outlook"] == "impossible", floor_ms > budget_ms);
                assert_eq!(range["outlook"] == "likely", times_ms[2] <= budget_ms && device["fits"] == true);
            }
        }
    }
    assert_eq!(estimate("--model openvla-7b --on 4060")["devices"][0]["fits"], false);
}

#[test]
fn it_is_labelled_never_says_pass_and_ends_with_the_command_that_measures() {
    for model in ["pi05 --cameras 2", "openvla-7b", "vla0-smol", "act", "gr00t"] {
        let scratch = Scratch::new();
        let stdout = scratch.run(&format!("estimate --model {model} --target-hz 30 --out e")).exits(0).stdout;
        let last_line = stdout.lines().last().unwrap();
        assert!(
            stdout.starts_with("Estimate")
                && last_line.contains("vlaprof run")
                && last_line.ends_with("--target-hz 30")
        );
        let written = scratch.read("e/reports/estimate.json") + &scratch.read("e/reports/report.md");
        assert!(!(stdout + &written).to_lowercase().contains("pass"), "{model}");
        assert!(scratch.read("e/plots/devices.svg").contains("Estimate"));
    }
}

#[test]
fn the_advised_commands_get_past_the_check_of_their_flags() {
    let folder = fixture("smolvla");
    for flags in [
        "--model openvla-oft --cameras 2 --precision f16",
        "--model smolvla --cameras 2 --denoise-steps 4 --padding none --precision f32",
        &format!("--model {folder} --denoise-steps 4"),
        &format!("--model {folder} --model-chunk 4"),
        "--model gr00t --cameras 2 --denoise-steps 3 --precision f16",
    ] {
        let found = estimate(&format!("{flags} --on 4090 --measured-ms 90000"));
        for text in [&found["measure_command"], &found["measured"]["sentence"]] {
            // It stops at the interpreter or at the card, which both come after the flags. A server is left out.
            let command = text.as_str().unwrap().split("vlaprof ").last().unwrap().replace("cuda", "cuda:99");
            if command.contains("gr00t:") {
                assert!(!command.contains("--cameras") && !command.contains("--precision"), "{command}");
                continue;
            }
            let stderr = Scratch::new().run(&format!("{command} --python absent")).exits(2).stderr;
            assert!(
                !stderr.contains("has no effect") && !stderr.contains("unexpected argument"),
                "{command}: {stderr}"
            );
        }
    }
    assert!(
        estimate("--model smolvla --on raspberry")["measure_command"]
            .as_str()
            .unwrap()
            .contains("--device cpu")
    );
}

#[test]
fn a_card_that_is_too_small_or_lacks_the_precision_is_told_of() {
    assert_eq!(estimate("--model openvla-oft --precision f16 --on T4")["devices"][0]["fits"], false);
    assert_eq!(estimate("--model pi05 --on nano,super")["devices"][0]["is_memory_tight"], true);
    let found = estimate("--model pi05 --precision fp8 --on 3090 --on 4090");
    let is_widened = |device: usize| &found["devices"][device]["expected"]["tuned"]["is_widened"];
    assert_eq!([is_widened(0), is_widened(1)], [true, false]);
}

#[test]
fn a_model_or_a_device_without_a_floor_has_its_published_times_alone() {
    for flags in ["--model act --on pi,5", "--model smolvla --on raspberry"] {
        let device = &estimate(flags)["devices"][0];
        assert!(device["floor_ms"].is_null() && device["expected"].is_null());
        assert!(device["published"][0]["source"].as_str().unwrap().contains("vla.simd"));
    }
    assert_eq!(estimate("--model openvla-nano --on H100")["devices"][0]["published"], json!([]));
}

#[test]
fn a_measured_time_is_placed_and_a_slow_one_gets_a_command() {
    let eager_ms = number(&estimate("--model pi0 --on 4090")["devices"][0]["expected"]["eager"]["mid_ms"]);
    for (ms, position) in [(2.0, "below_floor"), (eager_ms, "as_expected"), (5000.0, "slower_than_expected")]
    {
        let placed = &estimate(&format!("--model pi0 --on 4090 --measured-ms {ms}"))["measured"];
        assert_eq!(placed["position"], position);
        assert_eq!(placed["sentence"].as_str().unwrap().contains("--layers"), ms > 2.0);
    }
}

#[test]
fn a_checkpoint_needs_no_weights_and_no_network() {
    for name in ["openvla", "smolvla", "pi0", "pi05", "smolvlm"] {
        let folder = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        assert!(number(&estimate(&format!("--model {folder} --on T4"))["needed_memory_gb"]) < 0.5, "{name}");
    }
    for kind in ["smolvla", "pi05"] {
        let scratch = Scratch::new();
        let cameras = json!({"observation.images.top": {"type": "VISUAL"}});
        let config = json!({"type": kind, "input_features": cameras, "chunk_size": 20, "n_action_steps": 9});
        scratch.write("mine/config.json", config.to_string());
        scratch.write("mine/model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
        let found = scratch.run("estimate --model mine --on T4 --mode lerobot --json").exits(0).json();
        let as_preset_ms = floor_ms(&format!("--model {kind} --on T4 --cameras 1 --model-chunk 20"));
        assert_eq!(
            [number(&found["devices"][0]["floor_ms"]), number(&found["budget_ms"])],
            [as_preset_ms, 400.0]
        );
    }
}

#[test]
fn what_cannot_be_estimated_is_refused() {
    let scratch = Scratch::new();
    for (flags, words) in [
        ("--model pi0 --on 4091", "--peak-tflops"),
        ("--model pi0 --measured-ms 50", "--on"),
        ("--model pi0 --on orin --measured-ms 50", "--on"),
        ("--model pi0 --peak-tflops 50", "--memory-gbps"),
        ("--model pi0 --peak-tflops 0 --memory-gbps 9", "give a number"),
        ("--model pi0 --cameras 0", "--cameras"),
        ("--model pi0 --mode async --chunk 60", "returns 50"),
        ("--model openvla-7b --denoise-steps 4", "no setting"),
        ("--model openvla-7b --instruction-tokens 9000", "context"),
        ("--model someone/model", "no network"),
        ("--model pi005", "pi05"),
    ] {
        let stderr = scratch.run(&format!("estimate {flags}")).exits(2).stderr;
        assert!(stderr.contains(words), "{flags}: {stderr}");
    }
    assert!(!scratch.path("runs").exists());
}

#[test]
fn a_runs_report_on_a_known_device_has_the_same_line() {
    let scratch = Scratch::new();
    scratch.run("run --lengths 16 --samples 6 --repeats 1 --out run").exits(0);
    let mut manifest = read_json(scratch.path("run/run.json"));
    let mut line_on = |gpu: &str, parameters: u64| {
        let ran = json!({"gpu": gpu, "device": "cuda:0", "precision": "bf16+f32", "parameters": parameters});
        manifest["policy"].as_object_mut().unwrap().extend(ran.as_object().unwrap().clone());
        scratch.write("run/run.json", manifest.to_string());
        scratch.run("report run --json").exits(0).json()["against_estimate"].clone()
    };
    assert!(line_on("NVIDIA GeForce RTX 4060 Laptop GPU", 7_500_000_000).is_null());
    assert!(line_on("NVIDIA GeForce RTX 4060", 9_000_000).is_null());
    let placed = line_on("NVIDIA GeForce RTX 4060", 7_500_000_000);
    let asked = estimate(&format!("--model openvla-7b --on 4060 --measured-ms {}", placed["measured_ms"]));
    let claim = |placed: &Value| placed["sentence"].as_str().unwrap().split(". ").next().unwrap().to_owned();
    assert_eq!(claim(&placed), claim(&asked["measured"]));
    assert!(scratch.read("run/reports/report.md").contains("By the estimate for the RTX 4060"));
}

#[test]
fn a_laptops_card_is_never_taken_for_the_desktops() {
    let refused = Scratch::new().run("estimate --model smolvla --on 4060-laptop").refuses(&["--peak-tflops"]);
    assert!(!refused.stderr.contains("Did you mean"), "{}", refused.stderr);
}
