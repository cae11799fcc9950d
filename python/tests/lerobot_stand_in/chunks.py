"""Chunks of ten actions, with an interpolated command before each. The elbow moves by 1, and by 6 at a boundary."""

import functools
import sys
import types

from clock import spend
from lerobot.inference import execution, sync
from lerobot.rollout import robot_wrapper
from lerobot.rollout.strategies import core
from lerobot.utils.cycle_timer import CycleTimer

timer, robot = CycleTimer(25, 2), robot_wrapper.ThreadSafeRobot()
engine, runtime = sync.SyncInferenceEngine(), execution.ChunkRuntime()
elbow = 0
for tick in range(400):
    timer.tick()
    with timer.section("observe"):
        pass
    if tick % 2 == 0:
        if sys.argv[1] == "sync":
            engine.get_action(None)
        else:
            runtime.pop()
    elbow += 3 if tick % 20 < 2 else 0.5
    core.next_interpolated_action(0)
    interpolator = types.SimpleNamespace(emitted_policy_action=tick % 2)
    core.commit_action(engine, interpolator, functools.partial(robot.send_action, {"elbow.pos": elbow}))
    spend(2)
    timer.wait()
    spend(18)
