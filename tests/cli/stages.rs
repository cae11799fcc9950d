//! Stages of any name, from Rust and from tables.

use serde_json::{Value, json};

use crate::support::{Scratch, items, number, warning_codes};

#[test]
fn a_tables_own_stages_get_every_figure_and_the_one_behind_the_misses_is_named() {
    let scratch = Scratch::new();
    let found =
        scratch.run("report @logs/camera-stalls.csv --target-hz 30 --out out --trace --json").exits(0).json();
    assert_eq!(
        [&found["remedy"]["stage_behind_misses"], &found["remedy"]["largest_stage"]],
        ["camera_read", "policy"]
    );
    for stage in ["camera_read", "policy", "send_motors"] {
        assert!(
            ["mean", "median", "p95", "p99"]
                .iter()
                .all(|name| found["summary"][0][format!("{stage}_ms_{name}")].is_number())
        );
        for file in [
            "reports/per_sample.csv",
            "reports/summary.csv",
            "reports/report.md",
            "reports/trace.json",
            "plots/stages.svg",
        ] {
            assert!(scratch.read(&format!("out/{file}")).contains(stage), "{stage} in {file}");
        }
    }
    assert!(scratch.read("out/plots/timeline.svg").contains("a miss"));
    let compared = scratch.run("compare @logs/camera-stalls.csv @logs/camera-stalls.csv --json").json();
    assert_eq!(compared["runs"][1]["against"]["differences_ms"]["camera_read_ms"]["value"], 0);
}

#[test]
fn other_times_are_stages_only_if_they_all_add_up() {
    let scratch = Scratch::new();
    let rows =
        || (0..60).map(|row| format!("{},7,{},{}", 10 + row % 3, 30 + row % 7, 40 + row % 3 + row % 7));
    let roles = |header: &str, flags: &str| {
        scratch.write("log.csv", format!("{header}\n{}", rows().collect::<Vec<_>>().join("\n")));
        let found = scratch.run(&format!("report log.csv --json {flags}")).json();
        let stages = items(&found["columns"]).iter().filter(|column| column["role"] == "stage");
        (
            stages.map(|column| column["name"].clone()).collect::<Value>(),
            found["summary"][0]["gpu_ms_median"].clone(),
        )
    };
    assert_eq!(roles("read_ms,gpu_ms,act_ms,e2e_ms", ""), (json!([]), json!(7)));
    assert_eq!(
        roles("read_ms,gpu_ms,act_ms,e2e_ms", "--ignore gpu"),
        (json!(["read_ms", "act_ms"]), Value::Null)
    );
    assert_eq!(roles("read_ms,gpu_ms,act_ms,e2e_ms", "--stages gpu"), (json!(["gpu_ms"]), json!(7)));

    let found = scratch.run("check @logs/vision-beside-prefill.csv --target-hz 6 --json").exits(1).json();
    assert!(
        found["remedy"]["largest_stage"] == "vision" && !warning_codes(&found).contains(&"unaccounted_time")
    );
}

#[test]
fn where_every_step_is_far_too_slow_no_stages_scatter_is_blamed() {
    let slow = (0..60).map(|row| format!("{},100", if row % 4 == 0 { 2200 } else { 2000 }));
    assert_eq!(
        Scratch::new().check("prefill_ms,decode_ms", slow, "")["remedy"]["stage_behind_misses"],
        Value::Null
    );
}

#[test]
fn a_rust_policy_names_its_stages() {
    struct Sleeping;
    impl vlaprof::Policy for Sleeping {
        fn infer(&mut self, step: &mut vlaprof::Step<'_>) -> Result<Vec<Vec<f64>>, vlaprof::Error> {
            std::thread::sleep(std::time::Duration::from_millis(2));
            step.end_named("camera_read");
            step.end(vlaprof::Stage::Postprocess);
            Ok(vec![vec![0.0]])
        }
    }
    let scratch = Scratch::new();
    let report =
        vlaprof::profile("mine", &mut Sleeping, "lengths = 8\nsamples = 2", scratch.path("run")).unwrap();
    let row = &serde_json::from_str::<Value>(report.summary_json()).unwrap()["summary"][0];
    assert!(number(&row["camera_read_ms_median"]) >= 2.0 && row["unaccounted_ms_median"] == 0, "{row}");
}
