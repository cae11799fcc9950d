"""Gets Ctrl-C during a garbage collection, and a watchdog's alarm in the recorder's own code."""

import _thread
import gc
import signal
import time

from robot import Robot, record


class Garbage:
    __del__ = _thread.interrupt_main


def bark(*_):
    raise TimeoutError


robot = Robot()
# A clock written in Python would run the signal's handler inside the recorder's watch on collections.
time.perf_counter_ns = time.monotonic_ns
# A shell's background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, bark)

with record() as loop:
    try:
        cycle = Garbage()
        cycle.own = cycle
        del cycle
        gc.collect()
        robot.ticks(loop, 9)
    except KeyboardInterrupt:
        print("stopped")

    loop._columns.stage_cells = lambda _: signal.raise_signal(signal.SIGALRM)
    try:
        robot.ticks(loop, 9)
    except TimeoutError:
        print("barked")
