"""A robot whose clock only its loop moves, so that times are exact on any machine."""

import gc
import time

import vlaprof

PERIOD_NS = 20_000_000


class Robot:
    def __init__(self, replace=setattr):
        """Takes over the clock and the count of waits for a core. A test gives `monkeypatch.setattr`."""
        self.now_ns = self.woke_ns = self.waited_ns = 0
        replace(time, "perf_counter_ns", lambda: self.now_ns)
        replace(vlaprof._cpu_wait, "of_this_thread", lambda: self)
        # Only the collections that a test asks for may show in a recording.
        gc.disable()

    def take_ns(self):
        """The recorder calls this for the time that the loop has waited for a core."""
        taken_ns, self.waited_ns = self.waited_ns, 0
        return taken_ns

    def spend(self, ms):
        self.now_ns += round(ms * 1e6)

    def spend_in(self, stage, ms):
        with vlaprof.stage(stage):
            self.spend(ms)

    def wait_for_a_core(self, ms):
        self.spend(ms)
        self.waited_ns += round(ms * 1e6)

    def restart_period(self):
        self.woke_ns = self.now_ns

    def pace(self):
        """Sleeps out the rest of a period of 20 ms."""
        self.now_ns = max(self.now_ns, self.woke_ns + PERIOD_NS)
        self.restart_period()

    def ticks(self, loop, count, body=None):
        """Runs paced ticks. Each calls `body` with its number, or else takes a little over 5 ms."""
        for tick in range(count):
            with loop.tick():
                if body:
                    body(tick)
                else:
                    self.spend(5 + tick % 7 / 10)
            self.pace()

    def slow_tick(self, loop, ms):
        self.ticks(loop, 1, lambda tick: self.spend(ms))


def record(**options):
    """Records at the robot's rate into the folder `loop`."""
    return vlaprof.record("loop", target_hz=50, **options)
