"""Records stages and commands, loads the recording, and prints its verdict."""

import vlaprof
from robot import Robot, record

robot = Robot()


def body(tick):
    robot.spend_in("policy", 5)
    loop.action({"elbow": tick / 100}, new_chunk=tick % 10 == 0)


with record() as loop:
    robot.ticks(loop, 300, body)
print(vlaprof.load("loop").verdict)
