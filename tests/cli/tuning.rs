//! `vlaprof tune`, on policies whose times are a formula.

use serde_json::json;

use crate::python::scripted_policy;
use crate::support::{Scratch, assert_near, finish, items, read_json};

const COST_MS: &str = "30 * cameras + 6 * steps";
const GRID: &str = "--try denoise-steps=10,8,5,2 --try cameras=4,3,2,1 --lengths 8 --repeats 1 --warmup 1";

#[test]
fn the_nearest_passing_set_up_is_found_confirmed_and_written() {
    let (scratch, model) = scripted_policy(COST_MS, 5);
    let found = scratch.run(&format!("tune {model} {GRID} --out tuning --json")).exits(0).json();
    // 90 ms, three places from the preferred. All that are nearer take 108 ms or more.
    assert_eq!(found["best"], json!({"denoise_steps": 10, "cameras": 1}));
    let tried = items(&found["tried"]);
    assert!(tried.len() < 10 && tried.last().unwrap()["is_confirmation"] == true, "{found}");
    let fewer_steps = tried.iter().find(|trial| trial["settings"]["denoise_steps"] == 8).unwrap();
    assert_near(&fewer_steps["saved_ms"], 12.0, 0.2);
    assert_near(&fewer_steps["max_action_change"], 1.0 / 8.0 - 1.0 / 10.0, 1e-9);
    assert_eq!(fewer_steps["steps"], 60);
    let inputs = |name: &str| scratch.read(&format!("tuning/{name}-1-4/variants/L008.jsonl"));
    assert_ne!(inputs("trial"), inputs("confirmation"));
    assert!(scratch.read("tuning/reports/report.md").contains("Only the robot"));

    let mut elsewhere = scratch.command("run best.toml --json --out again");
    assert_eq!(finish(elsewhere.current_dir(scratch.path("tuning"))).exits(0).json()["verdict"], "pass");
    scratch.run(&format!("tune {model} {GRID} --out tuning")).refuses(&["--resume"]);
    scratch.write("policy.py", scratch.read("policy.py").replace("30 *", "300 *"));
    scratch.run("tune --resume --out tuning").refuses(&["has changed"]);
}

#[test]
fn a_lucky_pass_is_not_confirmed() {
    // Two cameras are fast only the first time that they are loaded.
    let lucky = "(50 if cameras == 1 or (cameras == 2 and os.path.getsize('loads') <= 2) else 150)";
    let (scratch, model) = scripted_policy(lucky, 1);
    scratch.write("policy.py", scratch.read("policy.py") + "\nopen('loads', 'a').write('x')");
    let found = scratch
        .run(&format!("tune {model} --try cameras=3,2,1 --lengths 8 --repeats 1 --json"))
        .exits(0)
        .json();
    let verdicts: Vec<_> =
        items(&found["tried"]).iter().map(|trial| trial["verdict"].as_str().unwrap()).collect();
    assert_eq!(
        (verdicts, &found["best"]),
        (vec!["fail", "pass", "fail", "pass", "pass"], &json!({"cameras": 1}))
    );
}

#[test]
fn with_nothing_passing_it_says_how_far_off_the_best_was() {
    let (scratch, model) = scripted_policy(COST_MS, 5);
    let page = scratch.run(&format!("tune {model} {GRID} --target-hz 50 --out tuning")).exits(1).stdout;
    let found = read_json(scratch.path("tuning/reports/tune.json"));
    assert!(
        found["best"].is_null()
            && !scratch.path("tuning/best.toml").exists()
            && page.contains("over its budget")
    );
    assert_eq!(found["closest"]["settings"], json!({"denoise_steps": 2, "cameras": 1}));
    assert_near(&found["closest"]["e2e_ms_median"], 42.0, 0.2);
}

#[test]
fn a_trial_that_cannot_run_shows_why_and_is_no_failure() {
    let (scratch, model) = scripted_policy("150 / (cameras - 1)", 1);
    let found = scratch.run(&format!("tune {model} --try cameras=2,1 --lengths 8 --json")).exits(3).json();
    assert!(found["tried"][1]["error"].as_str().unwrap()[..80].contains("ZeroDivision"), "{found}");
}

#[test]
fn it_stops_at_its_time_limit_and_resumes() {
    let (scratch, model) = scripted_policy(COST_MS, 5);
    scratch.write("policy.py", scratch.read("policy.py") + "\ntime.sleep(0.3)");
    let stopped =
        scratch.run(&format!("tune {model} {GRID} --time-limit 1s --out tuning --json")).exits(3).json();
    assert!(stopped["stopped_early"] == true && stopped["best"].is_null());
    let first_trial = scratch.read("tuning/trial-1-1/samples.csv");
    scratch.run("tune --resume --out tuning --target-hz 5").refuses(&["changed settings"]);
    assert_eq!(scratch.run("tune --resume --out tuning --json").exits(0).json()["best"]["cameras"], 1);
    assert!(scratch.read("tuning/trial-1-1/samples.csv").starts_with(&first_trial));
}

#[test]
fn a_mistake_is_found_before_anything_runs() {
    let scratch = Scratch::new();
    for (flags, words) in [
        ("", "--try"),
        ("--try cameras", "KEY=A,B,C"),
        ("--try camras=1,2", "cameras"),
        ("--try precision=f32,f8", "f8"),
        ("--try threads=2,0", "--threads"),
        ("--try out=a,b", "not a setting"),
        ("--try threads=2 --try threads=1", "twice"),
    ] {
        scratch.run(&format!("tune {flags} --out tuning")).refuses(&[words]);
        assert!(!scratch.path("tuning").exists());
    }
}
