//! What the CPU multiplies in: the labels, the refusals, and how near the outputs stay.

use serde_json::Value;

use crate::support::{Scratch, finish, items, number, read_json};

fn on_this_cpu(scratch: &Scratch) -> Vec<String> {
    let found = scratch.run("devices --json").exits(0).json();
    let names = items(&found["devices"][0]["arithmetics"]);
    names.iter().map(|name| name.as_str().unwrap().to_owned()).collect()
}

fn flat(rows: &Value) -> Vec<f64> {
    items(rows).iter().flat_map(items).map(number).collect()
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_arithmetics_on_offer_are_those_with_instructions() {
    let offered = on_this_cpu(&Scratch::new());
    let has = |name: &str| offered.iter().any(|offered| offered == name);
    assert_eq!(
        [has("f32"), has("bf16"), has("int8")],
        [true, is_x86_feature_detected!("avx512bf16"), is_x86_feature_detected!("avx2")]
    );
}

#[test]
fn an_arithmetic_is_labelled_and_stays_near_f32_or_is_refused() {
    let scratch = Scratch::new();
    let offered = on_this_cpu(&scratch);
    let exact = scratch.run("act --json --model @smolvla").exits(0).json();
    assert_eq!([&exact["policy"]["arithmetic"], &exact["policy"]["precision"]], ["f32", "f32"]);
    let exact = flat(&exact["actions"]);
    let largest = exact.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    for name in ["bf16", "int8"] {
        let act = |flags: &str| scratch.run(&format!("act --json --model @smolvla {flags}"));
        let ran = act(&format!("--arithmetic {name}"));
        if !offered.iter().any(|offered| offered == name) {
            ran.refuses(&[name, "emulating", "--precision"]);
            continue;
        }
        let found = ran.exits(0).json();
        assert_eq!([&found["policy"]["arithmetic"], &found["policy"]["precision"]], [name, name]);
        let actions = flat(&found["actions"]);
        assert!(actions.iter().zip(&exact).all(|(narrow, exact)| (narrow - exact).abs() < 0.05 * largest));
        assert_ne!(actions, flat(&act(&format!("--precision {name}")).exits(0).json()["actions"]));
        act(&format!("--arithmetic {name} --precision f16")).refuses(&["drop --precision"]);
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn with_avx512_switched_off_the_label_and_the_refusals_follow() {
    let scratch = Scratch::new();
    let capped = |line: &str| finish(scratch.command(line).env("VLAPROF_CPU_VECTORS", "avx2"));
    capped("act --arithmetic bf16").refuses(&["no bf16 instructions"]);
    let found = capped("act --json --model @openvla --unnorm-key bridge_orig").exits(0).json();
    assert_eq!(found["policy"]["cpu_instructions"] == "AVX2", is_x86_feature_detected!("avx2"));
    assert_eq!(
        found["tokens"],
        scratch.run("act --json --model @openvla --unnorm-key bridge_orig").exits(0).json()["tokens"]
    );
}

#[test]
fn arithmetic_is_refused_where_it_would_be_a_false_label() {
    let scratch = Scratch::new();
    scratch.write("policy.py", "def infer(observation):\n    return [0.0]\n");
    scratch.run("act --model python:policy.py --arithmetic int8").refuses(&["--arithmetic"]);
    scratch.run("act --device cuda --arithmetic int8").refuses(&["--arithmetic is for the CPU"]);
}

#[test]
fn the_ceiling_is_that_of_the_fastest_unit_for_the_weights() {
    let scratch = Scratch::new();
    let unit = |precision: &str| {
        let flags = format!("--precision {precision} --out {precision}");
        scratch
            .run(&format!("run --lengths 8 --samples 1 --repeats 1 --warmup 0 --threads 1 {flags}"))
            .exits(0);
        let ceiling =
            &read_json(scratch.path(&format!("{precision}/run.json")))["device_limits"]["cpu_ceiling"];
        assert_eq!(ceiling["threads"], 1);
        ceiling["unit"].as_str().unwrap().to_owned()
    };
    assert!(unit("f32").ends_with("in f32"));
    // The engine multiplies these weights in f32, but another runtime need not.
    assert_eq!(unit("int8").ends_with("in int8"), on_this_cpu(&scratch).contains(&"int8".to_owned()));
}

#[test]
fn a_narrow_arithmetic_is_timed_against_f32() {
    let scratch = Scratch::new();
    for name in on_this_cpu(&scratch) {
        scratch
            .run(&format!(
                "run --lengths 8 --samples 1 --repeats 1 --warmup 0 --arithmetic {name} --out {name}"
            ))
            .exits(0);
        let ratio =
            read_json(scratch.path(&format!("{name}/run.json")))["device_limits"]["time_over_f32"].as_f64();
        assert_eq!(ratio.is_some_and(|ratio| ratio > 0.0), name != "f32");
    }
}

#[test]
fn a_second_probe_raises_a_low_ceiling_and_never_lowers_one() {
    let after_resuming = |rate: f64| {
        let scratch = Scratch::new();
        let run = "run --lengths 8 --samples 7 --repeats 1 --warmup 0 --paced --target-hz 1 --out run";
        scratch.run(&format!("{run} --time-limit 1500ms"));
        let mut manifest = read_json(scratch.path("run/run.json"));
        manifest["device_limits"]["gemm_gflop_per_sec"] = rate.into();
        manifest["device_limits"]["memory_gb_per_sec"] = rate.into();
        scratch.write("run/run.json", manifest.to_string());
        scratch.run("run --resume --out run").exits(0);
        let limits = &read_json(scratch.path("run/run.json"))["device_limits"];
        [number(&limits["gemm_gflop_per_sec"]), number(&limits["memory_gb_per_sec"])]
    };
    assert!(after_resuming(0.001).iter().all(|&rate| rate > 0.001));
    assert_eq!(after_resuming(1e9), [1e9; 2]);
}

#[test]
fn following_other_tokens_changes_only_what_comes_after_them() {
    let scratch = Scratch::new();
    let tokens = |flags: &str| -> Vec<u64> {
        let found =
            scratch.run(&format!("act --json --model @smolvlm --action-tokens 8 {flags}")).exits(0).json();
        items(&found["tokens"]).iter().map(|id| id.as_u64().unwrap()).collect()
    };
    let follow = |ids: &[u64]| {
        tokens(&format!("--follow {}", ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",")))
    };
    let own = tokens("");
    assert_eq!(follow(&own), own);
    let after_others = follow(&[&own[..3], &[50, 60, 70, 80, 90]].concat());
    assert_eq!(after_others[..4], own[..4]);
    assert_ne!(after_others[4..], own[4..]);

    scratch.run("act --model @smolvlm --action-tokens 3 --follow 1,2").refuses(&["3 token ids"]);
    scratch.run("act --model @smolvlm --action-tokens 2 --follow 1,999999").refuses(&["each below"]);
    scratch.run("act --model @smolvla --follow 1").refuses(&["decode tokens"]);
}

#[test]
fn an_arithmetic_that_the_cpu_lacks_gives_tokens_but_no_time() {
    let scratch = Scratch::new();
    let own = scratch.run("act --json --model @smolvlm --action-tokens 2").exits(0).json();
    let follow = format!("--follow {},{}", own["tokens"][0], own["tokens"][1]);
    let mut command =
        scratch.command(&format!("act --json --model @smolvlm --action-tokens 2 --arithmetic bf16 {follow}"));
    let found = finish(command.env("VLAPROF_CPU_VECTORS", "avx2")).exits(0).json();
    assert_eq!(
        (&found["policy"]["cpu_instructions"], &found["tokens"]),
        (&"portable".into(), &own["tokens"])
    );
    assert!(own["prefill_ms"].is_number() && found["prefill_ms"].is_null() && found["e2e_ms"].is_null());
}
