"""A policy whose parameters set its time and its actions. Each call adds a line to calls.log."""

import itertools
import os

from clock import spend

settings = {"ms": 20, "swing": 0, "scale": 1, "only_alone": False}
signs = itertools.cycle([1, 1, -1, -1])


def load(**given):
    settings.update(given)
    if settings["only_alone"]:
        # This stands in for a GPU with room for one model.
        import fcntl

        fcntl.flock(os.open("gpu", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)


def infer(observation):
    frames, state = observation["images"], observation["state"]
    with open("calls.log", "a") as log:
        print(settings["ms"], state[0], frames[0].shape[1], os.environ.get("OMP_NUM_THREADS"), file=log)
    work_ms = (
        settings["ms"] * len(frames) * float(os.environ.get("SLOWNESS", 1)) + len(observation["instruction"]) / 100
    )
    spend(work_ms * (1 + settings["swing"] * next(signs)))
    return [[settings["scale"] * float(state[0])]]
