"""Two episodes. Each has no action for its first 5 ticks, 100 to 103 are starved, and every 25th camera stalls.

A third never gets an action, and only its first second is warm-up.
"""

import sys
from pathlib import Path

from clock import spend
from lerobot.rollout.strategies import core
from lerobot.utils.cycle_timer import CycleTimer

Path("ran").write_text(" ".join(sys.argv[1:]))
timer = CycleTimer(25, 2)
for _ in range(2):
    for tick in range(206):
        timer.tick()
        with timer.section("observe"):
            spend(22 if tick % 25 == 20 else 2)
        core.next_interpolated_action(None if tick < 5 or 100 <= tick < 104 else 0)
        timer.wait()
        spend(0 if tick % 25 == 20 else 18)
    timer.tick()
    reset = CycleTimer(25, 2)
    for _ in range(450):
        reset.tick()
        reset.wait()
        spend(20)
    timer.restart()
for _ in range(60):
    timer.tick()
    core.next_interpolated_action(None)
    timer.wait()
    spend(20)
sys.exit(7)
