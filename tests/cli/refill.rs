//! `--mode lerobot`, whose client can starve on a call that is within the budget.

use serde_json::Value;

use crate::support::Scratch;

const LOOP: &str = "--target-hz 30 --mode lerobot --chunk 50";

fn check(latency_ms: usize, flags: &str) -> Value {
    let rows = (0..600).map(|call| (latency_ms + call * 37 % 11).to_string());
    Scratch::new().check("e2e_ms", rows, flags)
}

#[test]
fn it_learns_a_steady_latency_that_a_fixed_threshold_fails() {
    assert_eq!(check(700, "--target-hz 30 --mode async --chunk 50 --threshold 0.3")["verdict"], "fail");
    let found = check(700, LOOP);
    assert_eq!((&found["verdict"], &found["budget_ms"]), (&"pass".into(), &800.into()));
    assert_eq!(found["variants"][0]["queue"]["idle_ticks"], 0);
    assert_eq!(check(900, LOOP)["verdict"], "fail");
}

#[test]
fn spikes_within_the_budget_that_empty_the_queue_are_misses() {
    // Never two in a row, since the call after a starved one would be learnt from.
    let rows = || {
        (0..600).map(|call| {
            if call % 7 == 3 + call / 7 % 3 { 650 + call % 5 } else { 300 + call % 9 }.to_string()
        })
    };
    let check = |flags: &str| Scratch::new().check("e2e_ms", rows(), flags);
    assert_eq!(check("--target-hz 30 --mode async --chunk 50")["verdict"], "pass");
    let found = check(LOOP);
    let row = &found["variants"][0];
    assert_eq!(found["verdict"], "fail");
    assert_eq!((&row["deadline_misses"], &row["queue"]["starved_calls"]), (&86.into(), &86.into()));
    // They are misses, and still took only 654 ms.
    assert_eq!(check(&format!("{LOOP} --max-latency-ms 700 --max-miss-rate 30%"))["verdict"], "pass");

    let (refill_s, max_hz) = (&found["remedy"]["smallest_chunk_refill_s"], &found["max_hz"]);
    assert_eq!(check(&format!("{LOOP} --refill-s {refill_s}"))["verdict"], "pass");
    assert_eq!(check(&format!("--mode lerobot --chunk 50 --target-hz {max_hz}"))["verdict"], "pass");
}
