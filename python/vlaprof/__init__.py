"""Times a policy or a robot's control loop, and reads the results. Only `measure` needs NumPy.

print(vlaprof.measure(infer, target_hz=30))

with vlaprof.record("runs/loop", target_hz=30) as loop:
    while running:
        with loop.tick():
            with vlaprof.stage("camera"):
                ...
        sleep_until_the_next_tick()

print(vlaprof.load("runs/loop").verdict)
"""

from ._measure import measure
from ._recorder import Recorder, record
from ._reply import Reply
from ._run import Run, load
from ._stage import stage

__all__ = ["Recorder", "Reply", "Run", "load", "measure", "record", "stage"]
