"""Nearly all of a call is one loop in Python. It counts its calls in a file, and breaks after BREAK_AFTER of them."""

import os
from pathlib import Path

calls = 0


def checksum(frame):
    return sum(int(value) for value in frame.ravel()[:200_000].tolist())


def infer(observation):
    global calls
    calls += 1
    Path("calls.txt").write_text(str(calls))
    if calls > int(os.environ.get("BREAK_AFTER", 10**9)):
        exec(os.environ["BREAK_WITH"])
    return [[checksum(observation["images"][0])]]
