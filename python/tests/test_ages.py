"""`loop.frame` and `observed_s`: how old what the robot saw was."""

import json
import math
from pathlib import Path

import pytest
from robot import record
from support import FAIL, INCONCLUSIVE, PASS, counts, read, report, run, run_json, table, warnings


def look(robot, rates_hz, every=1):
    """1,000 ticks at 50 Hz. Each camera's latest frame is used 5 ms into the tick."""
    robot.spend(1000)
    robot.restart_period()
    with record() as loop:

        def body(tick):
            robot.spend(5)
            for name, hz in rates_hz.items():
                if tick % every == 0:
                    loop.frame(name, math.floor(robot.now_ns / 1e9 * hz) / hz)

        robot.ticks(loop, 1000, body)


def test_a_starved_camera_fails_and_is_named(robot):
    look(robot, {"front": 60, "wrist": 5})

    found = report()
    front, wrist = sorted(found["cameras"], key=lambda camera: camera["name"])
    # Its frames are 5, 25, ... 185 ms old.
    assert (wrist["stale_ticks"], wrist["frame_age_ms_max"], front["stale_ticks"]) == (500, 185, 0)
    assert [wrist["frames_per_sec"], front["frames_per_sec"]] == pytest.approx([5, 50], rel=0.02)
    assert (found["verdict"], counts(found)) == ("fail", (1000, 0, 500))
    assert "camera wrist" in warnings(found)["stale_frames"]
    assert [cause["code"] for cause in found["causes"]] == ["stale_frames"]
    assert float(table("loop/samples.csv")[9]["frame_age_ms"]) == 185
    run("check loop --max-frame-age-ms 186", PASS)


def test_old_frames_come_before_a_stall_that_causes_fewer_misses(robot):
    robot.spend(1000)
    robot.restart_period()
    with record() as loop:

        def body(tick):
            loop.frame("wrist", robot.now_ns / 1e9 - (0.2 if tick % 10 == 0 else 0.01))
            robot.spend(60 if tick % 100 == 45 else 5)

        robot.ticks(loop, 1000, body)
    assert [cause["code"] for cause in report()["causes"]] == ["stale_frames", "regular_stall"]


def test_a_camera_at_the_loops_rate_may_repeat_a_frame(robot):
    look(robot, {"front": 49})

    found = run_json("check loop", PASS)
    assert found["cameras"][0]["frames_per_sec"] == pytest.approx(49, rel=0.005)
    assert not found["warnings"]


def test_a_loop_that_looks_once_a_chunk_does_not_pass_on_old_frames(robot):
    look(robot, {"front": 0.1}, every=100)

    assert "camera front" in run_json("check loop", INCONCLUSIVE)["headline"]


@pytest.mark.parametrize("captured_s", [1.8e9, None, math.nan])
def test_a_time_from_another_clock_withholds_a_pass(robot, captured_s):
    with record() as loop:
        robot.ticks(loop, 200, lambda tick: (robot.spend(5), loop.frame("front", captured_s)))

    assert "captured_s" in run_json("check loop", INCONCLUSIVE)["headline"]


def test_the_age_of_a_chunks_observation_holds_for_all_its_commands(robot):
    robot.spend(1000)
    robot.restart_period()
    with record() as loop:

        def body(tick):
            observed_s = robot.now_ns / 1e9 - 0.03 if tick % 10 == 0 else None
            robot.spend(5)
            loop.action([tick], new_chunk=tick % 10 == 0, observed_s=observed_s)

        robot.ticks(loop, 400, body)

    found = run_json("check loop --max-action-age-ms 216", PASS)
    assert [found["action_age_ms_mean"], found["action_age_ms_max"]] == pytest.approx([125, 215], abs=0.01)
    assert "215.0 ms old" in run("check loop --max-action-age-ms 214", FAIL).stdout


def test_a_limit_on_an_age_that_was_not_recorded_is_no_pass(robot):
    with record() as loop:
        robot.ticks(loop, 200)

    run("check loop", PASS)
    run("check loop --max-action-age-ms 500", INCONCLUSIVE)
    run("check loop --max-frame-age-ms 500", INCONCLUSIVE)


def test_a_stage_with_the_name_of_an_age_stays_a_stage(robot):
    with record() as loop:
        robot.ticks(loop, 200, lambda tick: robot.spend_in("frame_age", 5))
    assert report()["summary"][0]["frame_age stage_ms_median"] == 5

    # This is how the last release stored it.
    manifest = json.loads(read("loop/run.json"))
    del manifest["recording"]["has_ages"]
    Path("loop/run.json").write_text(json.dumps(manifest))
    Path("loop/samples.csv").write_text(read("loop/samples.csv").replace("frame_age stage", "frame_age"))
    found = report()
    assert "cameras" not in found
    assert {column["name"]: column["role"] for column in found["columns"]}["frame_age_ms"] == "stage"


def test_a_fresh_frame_does_not_hide_an_old_one_of_the_same_tick(robot):
    robot.spend(1000)
    robot.restart_period()
    with record() as loop:

        def body(tick):
            robot.spend(5)
            loop.frame("wrist", robot.now_ns / 1e9 - 0.3)
            loop.frame("wrist", robot.now_ns / 1e9)

        robot.ticks(loop, 200, body)

    assert (report()["verdict"], report()["cameras"][0]["stale_ticks"]) == ("fail", 200)


def test_a_camera_that_falls_silent_does_not_pass(robot):
    robot.spend(1000)
    robot.restart_period()
    with record() as loop:
        robot.ticks(loop, 1000, lambda tick: tick < 700 and loop.frame("wrist", robot.now_ns / 1e9))

    found = report()
    assert (found["verdict"], found["cameras"][0]["silent_ticks"]) == ("inconclusive", 300)
