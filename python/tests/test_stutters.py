"""What the report says of a recorded loop that stutters."""

import json
import random
from pathlib import Path

import pytest
import vlaprof
from robot import record
from support import FAIL, read, report, run, run_json, run_program, warnings


def test_a_stage_is_compared_with_the_ticks_that_it_ran_in(robot):
    def body(tick):
        robot.spend_in("camera", 2)
        if tick % 10 == 0:
            robot.spend_in("policy", 12)

    with record() as loop:
        robot.ticks(loop, 300, body)

    assert report()["verdict"] == "pass"


def test_the_loops_rate_is_its_ticks_over_all_of_its_time(robot):
    # 300 ticks take 6 s, and so does the last one.
    with record() as loop:
        robot.ticks(loop, 300)
        robot.slow_tick(loop, 6000)

    assert report()["loop_hz"] == pytest.approx(301 / 12, abs=1e-6)


def test_the_loops_rate_leaves_out_the_pause_between_episodes(robot):
    with record() as loop:
        robot.ticks(loop, 300)
        robot.slow_tick(loop, 6000)
        loop.new_episode()
        robot.spend(9000)
        robot.pace()
        robot.ticks(loop, 300)

    assert report()["loop_hz"] == pytest.approx(601 / 18, abs=1e-6)


def test_the_loops_rate_includes_a_tick_that_never_ended(robot):
    with record() as loop:
        robot.ticks(loop, 300)
        loop.tick().__enter__()
        robot.spend(6000)

    assert report()["loop_hz"] == pytest.approx(25, abs=0.1)


def test_the_loops_rate_leaves_out_a_silence_at_the_end(robot):
    with record() as loop:
        robot.ticks(loop, 300)
        robot.spend(6000)

    assert report()["loop_hz"] == pytest.approx(50, abs=1e-6)


def test_gaps_are_put_down_to_slow_ticks_though_they_show_later(robot):
    # A slow tick loses 0.45 periods, and a small oversleep makes a gap of that later.
    with record() as loop:
        for _ in range(40):
            robot.slow_tick(loop, 29)
            robot.ticks(loop, 3)
            robot.spend(1.2)
            robot.restart_period()
            robot.ticks(loop, 5)

    assert "inside slow ticks" in warnings(report())["gaps"]


def test_gaps_are_put_down_to_the_time_between_ticks_though_a_slow_tick_comes_first(robot):
    with record() as loop:
        for _ in range(9):
            robot.slow_tick(loop, 21)
            robot.spend(200)
            robot.pace()
            robot.ticks(loop, 30)

    assert "between ticks" in warnings(report())["gaps"]


def report_with_waits(robot, wait_ms, stall_ms):
    """Every tenth tick waits for a core and then stalls, in a stage that is named like the wait's own column."""

    def body(tick):
        with vlaprof.stage("cpu_wait"):
            robot.spend(5)
            if tick % 10 == 3:
                robot.wait_for_a_core(wait_ms)
                robot.spend(stall_ms)

    with record() as loop:
        robot.ticks(loop, 300, body)
    return report()


def test_misses_are_put_down_to_waits_for_a_core(robot):
    found = report_with_waits(robot, wait_ms=35, stall_ms=0)
    waits = found["cpu_wait"]
    assert (waits["misses"], waits["misses_caused"], waits["mean_ms_in_misses"]) == (60, 60, 35)
    assert found["remedy"]["stage_behind_misses"] == "cpu_wait"
    assert found["summary"][0]["cpu_wait stage_ms_median"] == 5
    assert "60 would have been on time" in warnings(found)["busy_machine"]


def test_a_short_wait_for_a_core_is_not_blamed_for_a_stall(robot):
    assert "busy_machine" not in warnings(report_with_waits(robot, wait_ms=2, stall_ms=33))


def test_a_loop_that_is_woken_late_misses_for_want_of_a_core(robot):
    with record() as loop:
        for _ in range(30):
            robot.ticks(loop, 9)
            robot.wait_for_a_core(40)
            robot.restart_period()
        robot.ticks(loop, 1)

    assert report()["cpu_wait"]["misses_caused"] == 60


@pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="it needs Linux's schedstat")
def test_a_process_that_shares_the_loops_core_is_named():
    run_program("shares_its_core.py")

    found = run_json("check loop", FAIL)
    assert "The busiest" in warnings(found)["busy_machine"]
    processes = json.dumps(found["busy_processes"])
    assert " hog.py" in processes
    assert "secret" not in processes


def test_a_stage_named_cpu_wait_in_an_earlier_recording_stays_a_stage(robot):
    with record() as loop:
        robot.ticks(loop, 200, lambda tick: robot.wait_for_a_core(5))
    Path("loop/run.json").write_text(read("loop/run.json").replace("has_cpu_wait", "other"))

    found = report()
    roles = {column["name"]: column["role"] for column in found["columns"]}
    assert (roles["cpu_wait_ms"], found.get("cpu_wait")) == ("stage", None)


def report_with_stalls(robot, count, is_stalled):
    """In a run of more than 300 ticks, the camera misses now and then too."""
    rng = random.Random(1)

    def body(tick):
        robot.spend_in("camera", 21 if count > 300 and rng.random() < 0.004 else 8)
        robot.spend_in("policy", 52 if is_stalled(tick, rng) else 1)

    with record() as loop:
        robot.ticks(loop, count, body)
    return report()


@pytest.mark.parametrize("count", [300, 3000])
def test_a_regular_stall_is_described_though_the_loop_passes(robot, count):
    found = report_with_stalls(robot, count, lambda tick, rng: tick % 100 == 40)
    remedy = found["remedy"]
    assert remedy["stall_period_s"] == pytest.approx(0.06 + 99 * 0.02, abs=1e-3)
    assert (remedy["stall_period_steps"], remedy["stall_ms"], remedy["stall_stage"]) == (100, 60, "policy")
    assert "paging" not in warnings(found)["outliers"]
    assert "--max-latency-ms 20" in run("check loop --max-miss-rate 0.2").stdout
    run("check loop --max-miss-rate 0.2 --max-latency-ms 20", FAIL)


def test_a_regular_stall_is_found_among_stray_ones(robot):
    found = report_with_stalls(robot, 1000, lambda tick, rng: tick % 100 == 40 or tick in (437, 771))
    assert found["remedy"]["stall_period_steps"] == 100


def test_stalls_at_random_have_no_period(robot):
    found = report_with_stalls(robot, 3000, lambda tick, rng: rng.random() < 0.01)
    assert found["remedy"]["stall_period_s"] is None


def test_a_regular_stall_between_ticks_has_its_stage_and_fails_by_the_same_flag(robot):
    with record() as loop:
        for _ in range(8):
            robot.ticks(loop, 200)
            robot.spend_in("save", 80)
            robot.restart_period()
        robot.ticks(loop, 9)

    found = report()
    assert (found["verdict"], found["remedy"]["stall_stage"]) == ("pass", "save_between_ticks")
    run("check loop --max-latency-ms 20", FAIL)
