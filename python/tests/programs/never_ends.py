"""Records 300 ticks, and waits to be killed."""

import time

from robot import Robot, record

robot = Robot()
with record() as loop:
    robot.ticks(loop, 300)
    time.sleep(600)
