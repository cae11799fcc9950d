import contextlib


class CycleTimer:
    def __init__(self, fps, multiplier=1):
        self.fps, self.multiplier = fps, multiplier

    def section(self, name):
        return contextlib.nullcontext()

    tick = wait = restart = note_starved_tick = log_episode_summary = log_run_summary = lambda self: None
