"""A policy that puts keys in a stage's name, in what it prints and in an error, and then dies once."""

import itertools
import os
from pathlib import Path

import vlaprof
from leaks import LEAKY_TEXT

os.environ["LATE_TOKEN"] = "plantedK"
calls = itertools.count(1)


def infer(observation):
    call = next(calls)
    with vlaprof.stage("https://me:plantedF@host"):
        print(LEAKY_TEXT)
    if call == 4:
        raise ValueError(f"{LEAKY_TEXT} plantedK")
    if call == 6 and not Path("died").exists():
        Path("died").touch()
        os._exit(1)
    return [0]
