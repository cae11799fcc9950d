"""`loop.action`, and jumps where one chunk is joined to the next."""

import math
import random
from pathlib import Path
from typing import NamedTuple

import pytest
from robot import record
from support import read, report, run_json, warnings


class Arm(NamedTuple):
    tick: int
    wrist: float
    elbow: float
    gripper: int


def move(robot, loop, command, jump=lambda call_ms, rng: 0, stage="policy"):
    """Sends `command(arm)` in chunks of 10. The elbow moves by 0.01 a tick, and by `jump` more at a boundary."""
    rng, elbow = random.Random(1), 0

    def body(tick):
        nonlocal elbow
        elbow += 0.01
        if tick % 10 == 0:
            call_ms = rng.uniform(5, 15)
            if stage:
                robot.spend_in(stage, call_ms)
            else:
                robot.spend(call_ms)
            elbow += jump(call_ms, rng)
        robot.spend(1)
        loop.action(command(Arm(tick, math.sin(tick / 30), elbow, tick // 10 % 2)), new_chunk=tick % 10 == 0)

    robot.ticks(loop, 400, body)


def report_of_moves(robot, command, **options):
    with record() as loop:
        move(robot, loop, command, **options)
    return report()


def fixed_jump(call_ms, rng):
    """With it, the elbow moves 8 times as far at a boundary as elsewhere."""
    return 0.07


def growing_jump(call_ms, rng):
    return call_ms / 100


def random_jump(call_ms, rng):
    return rng.uniform(0.05, 0.15)


def test_a_jump_is_measured_and_plotted_and_leaves_the_verdict_alone(robot, capsys):
    found = report_of_moves(robot, lambda arm: [arm.wrist, arm.elbow, arm.gripper], jump=fixed_jump)
    jumps = found["action_jumps"]
    assert (jumps["dimension"], jumps["boundaries"]) == (1, 39)
    assert [jumps["ratio"], jumps["ci95_low"], jumps["ci95_high"]] == pytest.approx([8, 8, 8], abs=1e-4)
    assert (found["verdict"], capsys.readouterr().err) == ("pass", "")
    assert "action_jumps" in warnings(found)
    assert "dimension 1" in read("loop/plots/action_jumps.svg")


def test_smooth_motion_and_a_gripper_raise_no_warning(robot):
    found = report_of_moves(robot, lambda arm: (arm.wrist, arm.elbow, arm.gripper))
    assert found["action_jumps"]["ratio"] == pytest.approx(1, abs=0.1)
    assert "action_jumps" not in warnings(found)


def with_an_idle_joint_and_two_grippers(arm):
    chunk = arm.tick // 10
    noise = chunk * 7 % 11 * 1e-5
    return [arm.wrist, noise, (100, 45, 100, 0)[chunk % 4], arm.gripper + noise * 100]


def with_a_named_gripper(arm):
    return {"wrist": arm.wrist, "gripper": arm.tick // 10 * 7 % 11}


@pytest.mark.parametrize("command", [with_an_idle_joint_and_two_grippers, with_a_named_gripper])
def test_grippers_and_joints_that_stand_still_are_left_out(robot, command):
    jumps = report_of_moves(robot, command)["action_jumps"]
    assert (jumps["dimension"], jumps["is_jump"]) == (0, False)


def test_a_named_joint_with_two_poses_is_no_gripper(robot):
    jumps = report_of_moves(robot, lambda arm: {"pan": 30 * arm.gripper, "gripper": arm.gripper})["action_jumps"]
    assert (jumps["name"], jumps["grippers"]) == ("pan", [1])


@pytest.mark.parametrize(("jump", "grows"), [(growing_jump, True), (random_jump, False)])
def test_the_report_says_whether_the_jump_grows_with_the_latency(robot, jump, grows):
    def command(arm):
        return None if arm.tick == 5 else {"left": {"arm": [arm.wrist, arm.elbow]}, "=<b>": arm.gripper}

    jumps = report_of_moves(robot, command, jump=jump)["action_jumps"]
    assert (jumps["name"], jumps["with_latency"]["column"]) == ("left.arm[1]", "policy_ms")
    assert jumps["with_latency"]["grows"] is grows


def test_without_a_stage_the_jump_is_compared_with_the_whole_tick(robot):
    found = report_of_moves(robot, lambda arm: [[arm.elbow]], jump=growing_jump, stage=None)
    with_latency = found["action_jumps"]["with_latency"]
    assert (with_latency["column"], with_latency["correlation"]) == ("e2e_ms", 1)


def test_the_move_to_a_new_episodes_start_is_no_boundary(robot):
    def body(tick):
        robot.spend(5)
        loop.action([tick], new_chunk=tick % 10 == 0)

    with record() as loop:
        for _ in range(20):
            robot.ticks(loop, 20, body)
            loop.new_episode()

    jumps = report()["action_jumps"]
    assert (jumps["boundaries"], jumps["ratio"]) == (20, 1)


BAD_COMMANDS = {
    "text": lambda arm: "12",
    "a whole chunk": lambda arm: [[1, 2], [3, 4]],
    "a changing size": lambda arm: [0] * (2 + arm.tick),
    "changing names": lambda arm: {arm.tick: 1},
    "empty": lambda arm: [],
    "too large": lambda arm: [0] * 300,
}


@pytest.mark.parametrize("kind", BAD_COMMANDS)
def test_a_bad_command_is_told_of_and_stops_neither_the_loop_nor_its_recording(robot, capsys, kind):
    found = report_of_moves(robot, BAD_COMMANDS[kind])
    [warning] = capsys.readouterr().err.splitlines()
    assert "no more commands" in warning
    assert found["verdict"] == "pass"
    assert "Not every command" in " ".join(found["notes"])


def test_values_that_are_not_finite_hide_no_jump(robot):
    found = report_of_moves(robot, lambda arm: [math.nan, math.inf if arm.tick == 33 else arm.elbow], jump=fixed_jump)
    assert found["action_jumps"]["ratio"] == pytest.approx(8, abs=1e-4)


def test_a_file_of_the_users_is_kept(robot):
    with record() as loop:
        Path("loop/commands.csv").write_text("mine")
        move(robot, loop, lambda arm: arm.elbow, fixed_jump)

    assert "never overwritten" in " ".join(report()["notes"])
    assert read("loop/commands.csv") == "mine"


def test_a_damaged_file_is_told_of(robot):
    with record() as loop:
        move(robot, loop, lambda arm: arm.elbow, fixed_jump)
    with open("loop/commands.csv", "a") as file:
        file.write("399,0,9000,0,x\n")

    found = run_json("check loop")
    assert found.get("action_jumps") is None
    assert "line 402" in " ".join(found["notes"])
