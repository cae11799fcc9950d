//! What the report says of a log that stutters. python/tests/test_stutters.py has the recorded loops.

use crate::support::{Scratch, assert_near, warning_codes};

#[test]
fn a_stage_that_outlasts_its_ticks_gives_no_pass() {
    let row = |step: u32| if step % 10 == 3 { "5,40".to_owned() } else { "5,".to_owned() };
    let impossible = Scratch::new().check("e2e_ms,decode_ms", (0..300).map(row), "");
    assert_eq!(impossible["verdict"], "inconclusive");
    assert!(impossible["headline"].to_string().contains("decode takes longer"));
    assert!(warning_codes(&impossible).contains(&"unaccounted_time"));
}

#[test]
fn a_log_shows_its_regular_stall_with_a_clock_or_without() {
    let policy_ms = |step: u32| if step % 100 == 7 { 192 } else { 20 + step % 3 };
    let start_ms = |step: u32| 100 * step + 100 * ((step + 92) / 100);
    let row = |step: u32| format!("{},{},8", policy_ms(step) + 8, policy_ms(step));
    let timed_row = |step: u32| format!("{},{}", start_ms(step), row(step));
    let timed = Scratch::new().check("start_ms,e2e_ms,policy_ms,camera_ms", (0..2000).map(timed_row), "");
    assert_near(&timed["remedy"]["stall_period_s"], 10.1, 1e-6);
    let untimed = Scratch::new().check("e2e_ms,policy_ms,camera_ms", (0..2000).map(row), "");
    assert!(untimed["remedy"]["stall_period_s"].is_null());
    for report in [timed, untimed] {
        assert_eq!([&report["verdict"], &report["remedy"]["stall_stage"]], ["pass", "policy"]);
        assert_eq!(report["remedy"]["stall_period_steps"], 100);
    }
}
