//! What holds for any steps, on seeded random ones.

use rand::Rng;
use rand_distr::StandardNormal;
use serde_json::json;
use vlaprof::Verdict;
use vlaprof::internals::{
    Cadence, Depth, Field, Layered, Row, Status, StepsBuilder, Timings, VerdictSettings, analyse, stream,
};

use crate::judge::OWN_HEADER;
use crate::support::{Scratch, items};

#[derive(Clone, Copy)]
struct Step {
    sample: usize,
    length: usize,
    /// `None` if it failed.
    ms: Option<f64>,
}

/// Around a budget of 100 ms, so that all three verdicts come up; steady or wandering, with or without failures.
fn random_steps(rng: &mut impl Rng) -> Vec<Step> {
    let (samples, lengths, repeats) =
        (rng.random_range(50..200), rng.random_range(1..3), rng.random_range(1..4));
    let (level_ms, keep): (f64, f64) =
        (rng.random_range(60.0..95.0), [0.0, 0.0, 0.9][rng.random_range(0..3)]);
    let failure_rate = [0.0, 0.0, 0.01][rng.random_range(0..3)];
    let mut score = 0.0;
    let mut step = |place: usize| {
        score = keep * score + (1.0 - keep * keep).sqrt() * rng.sample::<f64, _>(StandardNormal);
        let ms = (!rng.random_bool(failure_rate)).then_some(level_ms + 7.0 * score);
        Step { sample: place / (lengths * repeats), length: 16 << (place % lengths), ms }
    };
    (0..samples * lengths * repeats).map(&mut step).collect()
}

/// Makes one step, a few or a stretch slower or failed.
fn worsen(steps: &[Step], rng: &mut impl Rng) -> Vec<Step> {
    let mut worse = steps.to_vec();
    let (start, stride) = (rng.random_range(0..steps.len()), [1, 37][rng.random_range(0..2)]);
    let (count, factor) =
        ([1, 1, 3, 20][rng.random_range(0..4)], [1.05, 1.5, 20.0, f64::INFINITY][rng.random_range(0..4)]);
    for offset in 0..count {
        let step = &mut worse[(start + stride * offset) % steps.len()];
        step.ms = step.ms.map(|ms| ms * factor).filter(|ms| ms.is_finite());
    }
    worse
}

fn verdict(steps: &[Step], settings: &VerdictSettings) -> Verdict {
    let mut table = StepsBuilder::default();
    for step in steps {
        let mut row = Row {
            sample_id: step.sample.to_string(),
            variant_id: format!("L{}", step.length),
            ..Row::default()
        };
        row.status = if step.ms.is_some() { Status::Ok } else { Status::Error };
        row.readings[Field::E2eMs] = step.ms;
        table.push(&row);
    }
    analyse(&Timings::new(table.finish().unwrap(), Cadence::OWN_CALLS), settings, Depth::Full)
        .unwrap()
        .summary
        .verdict
}

/// With a schedule, each call is due 400 ms after the last, and so none waits.
fn csv_rows(steps: &[Step], is_scheduled: bool) -> Vec<String> {
    let row = |(place, step): (usize, &Step)| {
        let due_ms = if is_scheduled { (400 * place).to_string() } else { String::new() };
        let (status, ms) = step.ms.map_or(("error", String::new()), |ms| ("ok", ms.to_string()));
        format!("measure,{status},{},L{:03},{due_ms},{due_ms},{ms}", step.sample, step.length)
    };
    steps.iter().enumerate().map(row).collect()
}

#[test]
fn a_slower_or_failed_step_never_improves_a_verdict() {
    let mut seen = Vec::new();
    for seed in 0..400 {
        let mut rng = stream(seed, &["slower"]);
        let keys = json!({
            "bootstrap": 1,
            "max_latency_ms": rng.random_bool(0.2).then_some(120),
            "max_consecutive_misses": rng.random_bool(0.2).then_some(2),
        });
        let settings = VerdictSettings::defaults().with(keys.as_object().unwrap()).unwrap();
        let steps = random_steps(&mut rng);
        let before = verdict(&steps, &settings);
        assert!(verdict(&worsen(&steps, &mut rng), &settings) >= before, "seed {seed}");
        seen.push(before);
    }
    assert!(
        [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail].iter().all(|verdict| seen.contains(verdict))
    );
}

#[test]
fn a_slower_or_failed_step_never_improves_the_gate() {
    let (scratch, mut seen) = (Scratch::new(), Vec::new());
    let gate = |steps: &[Step]| {
        scratch.write("after", format!("{OWN_HEADER}\n{}", csv_rows(steps, false).join("\n")));
        let code = scratch.run("compare before after --fail-if-slower 5% --out out").code;
        [0, 3, 1].iter().position(|&known| known == code).unwrap()
    };
    for seed in 0..20 {
        let mut rng = stream(seed, &["gate"]);
        let (mut steps, factor) = (random_steps(&mut rng), rng.random_range(0.95..1.2));
        scratch.write("before", format!("{OWN_HEADER}\n{}", csv_rows(&steps, false).join("\n")));
        steps
            .iter_mut()
            .for_each(|step| step.ms = step.ms.map(|ms| ms * factor * rng.random_range(0.98..1.02)));
        let before = gate(&steps);
        assert!(gate(&worsen(&steps, &mut rng)) >= before, "seed {seed}");
        seen.push(before);
    }
    assert!((0..3).all(|verdict| seen.contains(&verdict)));
}

#[test]
fn the_same_steps_get_the_same_verdict_as_a_sweep_a_soak_and_a_table() {
    // A budget of 100 ms, with calls 400 ms apart.
    const LOOP: &str = "--mode async --chunk 5 --threshold 0.2";
    let (scratch, mut seen) = (Scratch::new(), Vec::new());
    for seed in 0..30 {
        let steps = random_steps(&mut stream(seed, &["same"]));
        let lengths: Vec<usize> =
            [16, 32].into_iter().filter(|&length| steps.iter().any(|step| step.length == length)).collect();
        let settings = json!({"lengths": lengths, "samples": 1, "repeats": 1, "mode": "async", "chunk": 5, "threshold": 0.2});
        scratch.forge_run("sweep", "sweep", settings.clone(), OWN_HEADER, &csv_rows(&steps, false));
        scratch.forge_run("soak", "soak", settings, OWN_HEADER, &csv_rows(&steps, true));
        scratch.write("table.csv", scratch.read("sweep/samples.csv"));
        let found = ["sweep", "soak", "table.csv"].map(|path| {
            let ran = scratch.run(&format!("check {path} {LOOP} --json"));
            (
                ran.code,
                items(&ran.json()["variants"])
                    .iter()
                    .map(|row| row["verdict_reason"].clone())
                    .collect::<Vec<_>>(),
            )
        });
        assert!(found[0] == found[1] && found[0] == found[2], "seed {seed}: {found:?}");
        seen.push(found[0].0);
    }
    assert!([0, 1, 3].iter().all(|code| seen.contains(code)));
}
