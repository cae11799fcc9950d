//! Every family against upstream's outputs, and checkpoints that are broken.

use serde_json::Value;

use crate::support::{Scratch, finish, fixture, items, number, read_json, warning_codes};

fn values(rows: &Value) -> Vec<f64> {
    rows.as_array().into_iter().flatten().flat_map(items).map(number).collect()
}

/// `VLAPROF_TEST_DEVICE` runs these on another device.
pub fn assert_matches_upstream(scratch: &Scratch, model: &str, cases_folder: &str, flags: &str) {
    let device = std::env::var("VLAPROF_TEST_DEVICE").unwrap_or("cpu".into());
    for case in items(&read_json(format!("{cases_folder}/expected.json"))["cases"]) {
        let mut command = scratch.command(&format!("act --json --device {device} --precision f32 {flags}"));
        command.args(["--model", model, "--instruction", case["instruction"].as_str().unwrap()]);
        command.args(
            items(&case["images"])
                .iter()
                .map(|image| format!("--image={cases_folder}/{}", image.as_str().unwrap())),
        );
        command.args(case["unnorm_key"].as_str().map(|key| format!("--unnorm-key={key}")));
        command.args(
            case.get("state").map(|state| format!("--state={}", state.to_string().trim_matches(['[', ']']))),
        );
        scratch.write("noise.json", case["noise"].to_string());
        command.args(case.get("noise").map(|_| "--noise=noise.json"));
        let found = finish(&mut command).exits(0).json();
        assert_eq!(found["input_ids"], case["input_ids"]);
        assert_eq!(&found["tokens"], case.get("tokens").unwrap_or(&Value::Array(Vec::new())));
        let (actions, expected) = (values(&found["actions"]), values(&case["actions"]));
        let range = expected.iter().fold(f64::MIN, |a, &b| a.max(b))
            - expected.iter().fold(f64::MAX, |a, &b| a.min(b));
        assert_eq!(actions.len(), expected.len());
        actions.iter().zip(expected).for_each(|(found, expected)| {
            assert!((found - expected).abs() <= 1e-3 * range, "{found} is not {expected}")
        });
    }
}

fn assert_fixture_matches(name: &str, flags: &str) {
    assert_matches_upstream(&Scratch::new(), &fixture(name), &fixture(name), flags);
}

#[test]
fn burns_kernels_match_upstream_and_are_named() {
    for name in ["openvla", "smolvlm", "smolvla", "pi0", "pi05"] {
        assert_fixture_matches(name, "--kernels burn");
    }
    let scratch = Scratch::new();
    let act = |flags: &str| scratch.run(&format!("act --model @pi0 --json {flags}")).exits(0).json();
    let [own, burn] = ["", "--kernels burn"].map(act);
    assert_eq!(own["policy"]["backend"], "vlaprof's kernels on burn-flex");
    assert_eq!(burn["policy"]["backend"], "burn's kernels on burn-flex");
    // Other kernels add in another order.
    assert_ne!(own["actions"], burn["actions"]);
    assert_ne!(act("--kernels burn --precision bf16")["actions"], burn["actions"]);
    scratch.run("act --kernels burn --precision int8").refuses(&["f32, f16 or bf16"]);
}

#[test]
#[cfg(target_env = "gnu")]
fn each_length_has_the_memory_that_it_has_in_a_run_of_its_own() {
    let scratch = Scratch::new();
    let peaks_mb = |lengths: &str| -> Vec<f64> {
        let found =
            scratch.run(&format!("run --lengths {lengths} --samples 3 --repeats 1 --warmup 1 --json")).json();
        items(&found["summary"]).iter().map(|row| number(&row["peak_host_memory_mb_median"])).collect()
    };
    let (together, longest_mb) = (peaks_mb("64,1768"), peaks_mb("1768")[0]);
    let apart_mb = longest_mb - peaks_mb("64")[0];
    assert!((together[1] / longest_mb - 1.0).abs() < 0.05, "{together:?} against {longest_mb}");
    assert!(((together[1] - together[0]) / apart_mb - 1.0).abs() < 0.15, "{together:?} against {apart_mb}");
}

#[test]
fn openvla_matches_upstream() {
    assert_fixture_matches("openvla", "");
}

#[test]
fn smolvlm_matches_upstream() {
    assert_fixture_matches("smolvlm", "");
}

#[test]
fn flow_models_match_upstream() {
    ["smolvla", "pi0", "pi05"].into_iter().for_each(|name| assert_fixture_matches(name, ""));
}

#[test]
fn fine_tunes_match_lerobot() {
    ["smolvla-finetune", "pi05-finetune"].into_iter().for_each(|name| assert_fixture_matches(name, ""));
}

/// Each has two cameras in a config of three. SmolVLA skips the third, and pi0.5 runs it as a masked image.
#[test]
fn a_fine_tune_is_timed_with_the_cameras_and_state_that_it_was_trained_on() {
    let scratch = Scratch::new();
    let act = |flags: &str| scratch.run(&format!("act --json {flags}")).exits(0).json();
    let positions = |flags: &str| number(&act(flags)["multimodal_seq_len"]);
    for (family, empty_cameras) in [("smolvla", 0), ("pi05", 1)] {
        let policy = &act(&format!("--model @{family}-finetune"))["policy"];
        assert_eq!([&policy["cameras"], &policy["state_size"], &policy["denoise_steps"]], [2, 8, 10]);
        let of_base = positions(&format!("--model @{family} --cameras {}", 2 + empty_cameras));
        assert_eq!(positions(&format!("--model @{family}-finetune")), of_base);
    }

    scratch.copy("smolvla", "padded");
    let config = scratch.read("padded/config.json").replace("camera3", "empty_camera_0");
    scratch.write("padded/config.json", config.replace("\"empty_cameras\": 0", "\"empty_cameras\": 1"));
    assert_eq!(act("--model padded")["policy"]["cameras"], 2);
    assert_eq!(positions("--model padded"), positions("--model @smolvla"));
}

#[test]
fn pi05_with_a_memory_is_refused_by_name() {
    for option in ["use_visual_memory", "use_proprioceptive_memory"] {
        let scratch = Scratch::new();
        scratch.copy("pi05-finetune", "model");
        let mut config = read_json(scratch.path("model/config.json"));
        config[option] = true.into();
        scratch.write("model/config.json", config.to_string());
        scratch.run("act --model model").refuses(&[option]);
    }
}

#[test]
fn oft_matches_timm_and_transformers() {
    let scratch = Scratch::new();
    scratch.copy("openvla", "oft");
    scratch.copy("openvla-oft", "oft");
    for flags in ["", "--kernels burn"] {
        assert_matches_upstream(&scratch, "oft", scratch.path("oft").to_str().unwrap(), flags);
    }
}

#[test]
fn faster_ways_give_the_same_outputs() {
    for flags in ["--decode speculative", "--decode-device cpu", "--threads 3"] {
        assert_fixture_matches("openvla", flags);
    }
    assert_fixture_matches("smolvlm", "--decode speculative --decode-device cpu");
    ["smolvla", "pi0"].into_iter().for_each(|name| assert_fixture_matches(name, "--padding none"));
}

#[test]
fn speculation_accepts_drafts_and_changes_no_token() {
    let scratch = Scratch::new();
    let [greedy, speculative] = ["greedy", "speculative"]
        .map(|way| scratch.run(&format!("act --json --action-tokens 70 --decode {way}")).json());
    assert_eq!(greedy["tokens"], speculative["tokens"]);
    assert!(number(&speculative["decode_passes"]) < 69.0 && number(&speculative["draft_acceptance"]) > 0.0);
}

#[test]
fn presets_have_the_published_parameter_counts() {
    let found = Scratch::new().run("models --json").exits(0).json();
    let count = |name: &str| &items(&found["models"]).iter().find(|model| model["name"] == name).unwrap()["parameters"];
    for (name, published) in [
        ("openvla-7b", 7_541_237_184u64),
        ("openvla-oft", 7_541_237_184 + 167_936_007),
        ("smolvla", 450_046_176),
        ("pi0", 3_501_372_176),
        ("pi05", 3_616_757_520),
        ("vla0-smol", 507_482_304),
    ] {
        assert_eq!(*count(name), published, "{name}");
    }
}

#[test]
fn other_axes_take_the_place_of_length() {
    let scratch = Scratch::new();
    const SURE_TO_PASS: &str = "--target-hz 0.5 --max-miss-rate 99%";
    let sweep = |flags: &str, key: &str| {
        let found = scratch
            .run(&format!("run --lengths 8 --samples 1 --repeats 1 --warmup 0 --json {SURE_TO_PASS} {flags}"))
            .exits(0)
            .json();
        assert!(found["slopes"][1]["per_unit"].is_number() && found["max_passing_value"].is_number());
        assert!(found.get("max_passing_length").unwrap().is_null());
        (
            found["axis"].clone(),
            items(&found["summary"]).iter().map(|row| number(&row[key])).collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        sweep("--model @smolvla --sweep cameras=1,2,3", "multimodal_seq_len"),
        ("cameras".into(), vec![113.0, 177.0, 241.0])
    );
    assert_eq!(sweep("--model @pi0 --sweep denoise-steps=1,4", "decode_passes_median").1, [1.0, 4.0]);
    assert_eq!(sweep("--model @pi05 --sweep model-chunk=10,20", "action_rows_median").1, [10.0, 20.0]);
    assert_eq!(sweep("--sweep action-tokens=7,14", "decode_passes_median").1, [6.0, 13.0]);
    scratch.run("run --sweep denoise-steps=1,2").refuses(&["openvla has no setting denoise-steps"]);
}

#[test]
fn padding_and_truncation_are_recorded() {
    let scratch = Scratch::new();
    let run = |flags: &str| {
        scratch
            .run(&format!("run --model @smolvla --lengths 16,32,64 --samples 1 --repeats 1 --json {flags}"))
            .exits(0)
            .json()
    };
    let column = |found: &Value, key: &str| {
        items(&found["summary"]).iter().map(|row| row[key].clone()).collect::<Vec<_>>()
    };
    let (padded, unpadded) = (run(""), run("--padding none"));
    assert_eq!(
        (column(&padded, "L_input"), column(&padded, "truncated")),
        (vec![48.into(); 3], [false, false, true].map(Value::from).into())
    );
    assert!(["padding", "truncation"].iter().all(|code| warning_codes(&padded).contains(code)));
    assert!(
        number(&column(&unpadded, "L_input")[0]) <= 18.0 && !warning_codes(&unpadded).contains(&"padding")
    );
}

#[test]
fn a_broken_checkpoint_is_refused_by_its_cause() {
    let shard = "model/model-00002-of-00003.safetensors";
    let whole = std::fs::read(fixture(&shard.replace("model/", "openvla/"))).unwrap();
    let config = |from: &str, to: &str| {
        std::fs::read_to_string(fixture("openvla/config.json")).unwrap().replace(from, to).into_bytes()
    };
    for (file, bytes, words) in [
        (shard, whole[..whole.len() - 9].to_vec(), &["00002", "cut off"][..]),
        (
            shard,
            b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
            &["Git LFS pointer", "git lfs pull"],
        ),
        (
            "model/config.json",
            config("\"intermediate_size\": 88", "\"intermediate_size\": 96"),
            &["gate_proj", "wrong shape"],
        ),
        (
            "model/config.json",
            config("\"num_hidden_layers\": 3", "\"num_hidden_layers\": 4"),
            &["missing the tensor", "layers.3"],
        ),
        (
            "model/config.json",
            config("\"openvla\"", "\"qwen2_vl\""),
            &["qwen2_vl", "unsupported", "transformers:"],
        ),
        ("model/config.json", b"{".to_vec(), &["config.json", "not valid"]),
        ("model/tokenizer.json", b"{}".to_vec(), &["tokenizer.json"]),
    ] {
        let scratch = Scratch::new();
        scratch.copy("openvla", "model");
        scratch.write(file, bytes);
        scratch.run("act --model model --unnorm-key bridge_orig").refuses(words);
    }
    Scratch::new().run("act --model @openvla").refuses(&["--unnorm-key", "bridge_orig"]);
}

#[test]
fn the_time_mlp_loads_under_either_name() {
    for (family, own, other) in
        [("pi0", "action_time_mlp", "time_mlp"), ("pi05", "time_mlp", "action_time_mlp")]
    {
        let scratch = Scratch::new();
        scratch.copy(family, "renamed");
        let file = std::fs::read(scratch.path("renamed/model.safetensors")).unwrap();
        let header_bytes = u64::from_le_bytes(file[..8].try_into().unwrap()) as usize;
        let (header, tensors) = file[8..].split_at(header_bytes);
        let header = String::from_utf8_lossy(header).replace(own, other);
        assert!(header.contains(&format!("{other}_in")));
        let length = (header.len() as u64).to_le_bytes();
        scratch.write("renamed/model.safetensors", [&length[..], header.as_bytes(), tensors].concat());
        assert_matches_upstream(&scratch, "renamed", &fixture(family), "");
    }
}
