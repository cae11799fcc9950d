"""Prints the files that the loop's thread opened or renamed while its stages kept changing."""

import sys
import threading
import time

import vlaprof
from robot import Robot, record

robot, touched, loops_thread = Robot(), [], threading.get_ident()


def audit(event, arguments):
    if event in ("open", "os.rename") and threading.get_ident() == loops_thread:
        touched.append(arguments[0])


def body(tick):
    with vlaprof.stage(f"stage {tick // 50}"):
        time.sleep(0.001)


with record() as loop:
    sys.addaudithook(audit)
    robot.ticks(loop, 300, body)
    print(touched)
