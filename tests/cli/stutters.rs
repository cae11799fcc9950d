//! What the report says of a loop that stutters.

use serde_json::Value;

use crate::recorder::{python, recorded};
use crate::support::*;

fn warning(report: &Value, code: &str) -> String {
    let found = items(&report["warnings"]).iter().find(|warning| warning["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {}", report["warnings"])).to_string()
}

#[test]
fn a_stage_is_compared_with_the_ticks_that_it_ran_in() {
    let Some((_, _, report)) = recorded(
        "
def body(tick):
    with vlaprof.stage('camera'):
        spend(2)
    if tick % 10 == 0:
        with vlaprof.stage('policy'):
            spend(12)
ticks(loop, 300, body)",
    ) else {
        return;
    };
    assert_eq!(report["verdict"], "pass");

    let row = |step: u32| if step % 10 == 3 { "5,40".to_owned() } else { "5,".to_owned() };
    let impossible = Scratch::new().check("e2e_ms,decode_ms", (0..300).map(row), "");
    assert_eq!(impossible["verdict"], "inconclusive");
    assert!(impossible["headline"].to_string().contains("decode takes longer"));
    assert!(warning_codes(&impossible).contains(&"unaccounted_time"));
}

#[test]
fn a_loop_that_hangs_or_dies_after_an_episode_does_not_pass() {
    let source = |last_act: &str, ending: &str| {
        format!(
            "
import asyncio
from concurrent.futures import ThreadPoolExecutor
is_done = threading.Event()
def hang(tick):
    is_done.set(); time.sleep(600)
def interrupted(tick):
    spend(1500); raise KeyboardInterrupt
def run():
    ticks(loop, 3000); loop.new_episode()
    {last_act}
async def run_as_task():
    run()
async def swallow():
    await asyncio.gather(run_as_task(), return_exceptions=True)
pool = ThreadPoolExecutor()
thread = threading.Thread(target=run, daemon=True)
with vlaprof.record('loop', target_hz=50) as loop:
    {ending}"
        )
    };
    for (last_act, ending, exit) in [
        ("ticks(loop, 1, hang)", "thread.start(); is_done.wait(); spend(5000)", 3),
        ("ticks(loop, 1, interrupted)", "run()", 3),
        ("1 / 0", "thread.start(); thread.join()", 3),
        ("pass", "thread.start(); thread.join(); spend(5000)", 3),
        ("pass", "asyncio.run(run_as_task()); spend(5000)", 3),
        ("1 / 0", "asyncio.run(swallow())", 3),
        ("1 / 0", "pool.submit(run).exception(); spend(5000)", 3),
        ("pass", "thread.start(); thread.join(); loop.new_episode(); spend(5000)", 0),
        ("pass", "thread.start(); thread.join()", 0),
        ("pass", "run(); spend(5000)", 0),
        ("pass", "run(); other = threading.Thread(target=int, args='x'); other.start(); other.join()", 0),
    ] {
        let scratch = Scratch::new();
        let Some(mut command) = python(&scratch, &source(last_act, ending)) else { return };
        finish(&mut command);
        assert_eq!(scratch.run("check loop").code, exit, "{last_act}; {ending}");
    }
}

#[test]
fn the_loops_rate_is_its_ticks_over_all_of_its_time() {
    // 300 ticks take 6 s, and so does the last one.
    let slow_last = "\nticks(loop, 300)\nticks(loop, 1, lambda tick: spend(6000))";
    let Some((_, _, report)) = recorded(slow_last) else { return };
    assert_near(&report["loop_hz"], 301.0 / 12.0, 1e-6);
    let two_episodes = format!("{slow_last}\nloop.new_episode(); spend(9000); pace()\nticks(loop, 300)");
    assert_near(&recorded(&two_episodes).unwrap().2["loop_hz"], 601.0 / 18.0, 1e-6);
    let hung = "\nticks(loop, 300)\nloop.tick().__enter__(); spend(6000)";
    assert_near(&recorded(hung).unwrap().2["loop_hz"], 25.0, 0.1);
    assert_near(&recorded("\nticks(loop, 300)\nspend(6000)").unwrap().2["loop_hz"], 50.0, 1e-6);
}

#[test]
fn gaps_are_put_down_to_where_the_time_was_lost() {
    // A slow tick loses 0.45 periods, and a small oversleep makes a gap of that later.
    let inside = "
for _ in range(40):
    ticks(loop, 1, lambda tick: spend(29)); ticks(loop, 3)
    spend(1.2); due_ns = now_ns; ticks(loop, 5)";
    let Some((_, _, report)) = recorded(inside) else { return };
    assert!(warning(&report, "gaps").contains("inside slow ticks"));
    let between = "\nfor _ in range(9):\n    ticks(loop, 1, lambda tick: spend(21)); spend(200); pace(); ticks(loop, 30)";
    assert!(warning(&recorded(between).unwrap().2, "gaps").contains("between ticks"));
}

#[test]
fn misses_are_put_down_to_waits_for_a_core_only_where_those_explain_them() {
    let source = |stall: &str| {
        format!(
            "
def body(tick):
    with vlaprof.stage('cpu_wait'):
        spend(5)
        if tick % 10 == 3:
            {stall}
ticks(loop, 300, body)"
        )
    };
    let Some((_, _, report)) = recorded(&source("wait(35)")) else { return };
    let found = &report["cpu_wait"];
    assert_eq!([&found["misses"], &found["misses_caused"], &found["mean_ms_in_misses"]], [60, 60, 35]);
    assert_eq!(report["remedy"]["stage_behind_misses"], "cpu_wait");
    assert_eq!(report["summary"][0]["cpu_wait stage_ms_median"], 5);
    assert!(warning(&report, "busy_machine").contains("60 would have been on time"));
    assert!(!warning_codes(&recorded(&source("wait(2); spend(33)")).unwrap().2).contains(&"busy_machine"));

    let woken_late = "\nfor _ in range(30):\n    ticks(loop, 9); wait(40); due_ns = now_ns\nticks(loop, 1)";
    assert_eq!(recorded(woken_late).unwrap().2["cpu_wait"]["misses_caused"], 60);
}

#[test]
fn a_process_that_shares_the_loops_core_is_named() {
    if !std::path::Path::new("/proc/thread-self/schedstat").exists() {
        return;
    }
    let source = "
import json, subprocess
time.perf_counter_ns, vlaprof._cpu_wait.of_this_thread = time.monotonic_ns, real_wait
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
hog = subprocess.Popen([sys.executable, '-S', 'hog.py', '--token=secret'])
try:
    with vlaprof.record('loop', target_hz=25) as loop:
        for _ in range(30):
            with loop.tick():
                began_s = time.thread_time()
                while time.thread_time() < began_s + 0.03:
                    pass
finally:
    hog.kill(); hog.wait()";
    let scratch = Scratch::new();
    scratch.write("hog.py", "while True: pass");
    let Some(mut command) = python(&scratch, source) else { return };
    finish(&mut command).exits(0);
    let report = scratch.run("check loop --json").exits(1).json();
    assert!(warning(&report, "busy_machine").contains("The busiest"));
    let processes = report["busy_processes"].to_string();
    assert!(processes.contains(" hog.py") && !processes.contains("secret"), "{processes}");
}

#[test]
fn a_stage_named_cpu_wait_in_an_earlier_recording_stays_a_stage() {
    let Some((scratch, ..)) = recorded("\nticks(loop, 200, lambda tick: wait(5))") else { return };
    scratch.write("loop/run.json", scratch.read("loop/run.json").replace("has_cpu_wait", "other"));
    let report = scratch.run("report loop --json").exits(0).json();
    let column = items(&report["columns"]).iter().find(|column| column["name"] == "cpu_wait_ms").unwrap();
    assert_eq!((&column["role"], &report["cpu_wait"]), (&"stage".into(), &Value::Null));
}

#[test]
fn a_regular_stall_is_described_though_the_loop_passes() {
    let source = |count: u32, is_slow: &str| {
        format!(
            "
import random
rng = random.Random(1)
def body(tick):
    with vlaprof.stage('camera'):
        spend(21 if {count} > 300 and rng.random() < 0.004 else 8)
    with vlaprof.stage('policy'):
        spend(52 if {is_slow} else 1)
ticks(loop, {count}, body)"
        )
    };
    // Of 300 ticks only three stall, and in the longer run the camera misses now and then too.
    for count in [300, 3000] {
        let Some((scratch, _, report)) = recorded(&source(count, "tick % 100 == 40")) else { return };
        let remedy = &report["remedy"];
        assert_near(&remedy["stall_period_s"], 0.06 + 99.0 * 0.02, 1e-3);
        assert_eq!([&remedy["stall_period_steps"], &remedy["stall_ms"]], [100, 60]);
        assert_eq!(remedy["stall_stage"], "policy");
        assert!(!warning(&report, "outliers").contains("paging"));
        assert!(
            scratch.run("check loop --max-miss-rate 0.2").exits(0).stdout.contains("--max-latency-ms 20")
        );
        scratch.run("check loop --max-miss-rate 0.2 --max-latency-ms 20").exits(1);
    }
    let with_strays = recorded(&source(1000, "tick % 100 == 40 or tick in (437, 771)")).unwrap().2;
    assert_eq!(with_strays["remedy"]["stall_period_steps"], 100);
    let at_random = recorded(&source(3000, "rng.random() < 0.01")).unwrap().2;
    assert!(at_random["remedy"]["stall_period_s"].is_null());
}

#[test]
fn a_regular_stall_between_ticks_has_its_stage_and_fails_by_the_same_flag() {
    let saving = "
for _ in range(8):
    ticks(loop, 200)
    with vlaprof.stage('save'):
        spend(80)
    due_ns = now_ns
ticks(loop, 9)";
    let Some((scratch, _, report)) = recorded(saving) else { return };
    assert_eq!([&report["verdict"], &report["remedy"]["stall_stage"]], ["pass", "save_between_ticks"]);
    scratch.run("check loop --max-latency-ms 20").exits(1);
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
