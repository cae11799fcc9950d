"""Goes on ticking after its recording has outgrown a limit on the size of files."""

import resource
import signal
import time

from robot import Robot, record

robot = Robot()
with record() as loop:
    robot.ticks(loop, 200)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    for _ in range(3):
        robot.ticks(loop, 500)
        time.sleep(0.2)
