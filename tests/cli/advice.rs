//! Advice on chunks, followed to the letter.

use serde_json::json;

use crate::python::scripted_policy;
use crate::support::warning_codes;

/// What stands in brackets after `(--mode`.
fn advised_flags(page: &str) -> Vec<String> {
    let text = page.split_whitespace().collect::<Vec<_>>().join(" ");
    text.split("(--mode").skip(1).map(|rest| format!("--mode{}", rest.split(')').next().unwrap())).collect()
}

#[test]
fn following_any_advice_gives_a_pass() {
    // 310 ms is 10 ticks at 30 Hz.
    let (scratch, model) = scripted_policy("310", 50);
    scratch.run(&format!("run {model} --lengths 8 --repeats 1 --target-hz 30 --out run")).exits(0);
    let remedy = &scratch.run("check run --json").json()["remedy"];
    assert_eq!(
        (&remedy["passing_thresholds"], &remedy["passing_horizons"]),
        (&json!([0.2, 1]), &json!([10, 40]))
    );
    for (flags, exit) in [
        ("async --threshold 0.2", 0),
        ("async --threshold 0.19", 1),
        ("rtc --horizon 40", 0),
        ("rtc --horizon 41", 1),
    ] {
        scratch.run(&format!("check run --mode {flags}")).exits(exit);
    }
    for failing in [
        "",
        "--mode sync",
        "--mode async --threshold 0.1",
        "--mode async --chunk 8 --slack-ticks 2 --overhead-ms 40",
        "--mode rtc --horizon 4",
        "--mode lerobot --chunk 8",
    ] {
        let advice = advised_flags(&scratch.run(&format!("check run {failing}")).exits(1).stdout);
        assert!(!advice.is_empty(), "{failing}");
        let others = failing.find("--slack").map_or("", |at| &failing[at..]);
        for flags in advice {
            let followed = scratch.run(&format!("check run {flags} {others} --json")).exits(0).json();
            assert!(
                warning_codes(&followed).iter().all(|&code| code == "busy_machine"),
                "{flags}: {followed}"
            );
        }
    }
    let page = scratch.run("check run --mode rtc --horizon 4").stdout;
    assert!(page.contains("idles on 0 of") && page.contains("would not stand still"), "{page}");
}

#[test]
fn a_chunk_beyond_the_models_means_retraining_and_too_few_samples_get_no_flags() {
    for (ms, flags, words) in [
        ("5000", "", "retraining"),
        ("310", "--until-settled", "too few calls to show"),
        ("610", "--until-settled --mode async --threshold 0.1", "too few calls to show"),
    ] {
        let (scratch, model) = scripted_policy(ms, 50);
        let page =
            scratch.run(&format!("run {model} --lengths 8 --repeats 1 {flags} --out run")).exits(0).stdout;
        assert!(page.contains(words) && advised_flags(&page).is_empty(), "{page}");
        assert!(scratch.run("check run --json").json()["remedy"]["passing_thresholds"].is_null());
    }
}
