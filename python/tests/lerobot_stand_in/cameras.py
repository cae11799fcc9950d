"""Two arms, whose cameras have one name. The second camera takes a frame only on every 16th tick."""

import time
import types

from clock import spend
from lerobot.robots.robot import Robot
from lerobot.utils.cycle_timer import CycleTimer

fast, slow = types.SimpleNamespace(latest_timestamp=None), types.SimpleNamespace(latest_timestamp=None)
arms = [Robot({"wrist": fast}), Robot({"wrist": slow})]
timer = CycleTimer(50)
for tick in range(320):
    timer.tick()
    for camera in [fast, slow] if tick % 16 == 0 else [fast]:
        camera.latest_timestamp = time.perf_counter_ns() / 1e9
    with timer.section("observe"):
        spend(2)
    timer.wait()
    spend(18)
