"""Finds a Python thread that keeps the interpreter's lock from the others. Linux only."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import time
from typing import Callable

from . import _cpu_wait
from ._cause import Cause, ms
from ._frames import responsible_place
from ._loop_thread import LoopThread
from ._secrets import scrub

NAP_S = 0.001
LOOK_INTERVAL_S = 0.1
LEAST_LOOKS_WITH_A_WAIT = 3
LEAST_SHARE_OF_LOOKS = 0.2
ADVICE = "Move that work to another process, or let it sleep. sys.setswitchinterval(0.0002) shortens the waits."


def cpu_times_s() -> dict[threading.Thread, float]:
    """Of the program's other threads. This reads no file, since that would give the lock away."""
    times_s = {}
    for thread in threading.enumerate() if sys.platform == "linux" else []:
        if thread.native_id and thread is not threading.current_thread() and not thread.name.startswith("vlaprof"):
            # Linux derives the clock's id from the thread's, and refuses it once the thread has ended.
            with contextlib.suppress(OSError):
                times_s[thread] = time.clock_gettime(~thread.native_id << 3 | 6)
    return times_s


class LockWatch:
    """For the thread that makes it."""

    def __init__(self) -> None:
        self.cpu_wait = _cpu_wait.of_this_thread()
        self.looks = 0
        self.waits: collections.Counter[threading.Thread] = collections.Counter()
        self.waited_ms: dict[threading.Thread, float] = collections.defaultdict(float)
        self.places: dict[threading.Thread, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def take_cpu_wait_s(self) -> float:
        return self.cpu_wait.take_ns() / 1e9 if self.cpu_wait else 0

    def look(self, loop_thread_id: int | None = None) -> None:
        """Takes a nap. If it ends late, the thread that ran meanwhile had the lock. The loop itself may have it."""
        self.looks += 1
        before_s = cpu_times_s()
        if all(thread.native_id == loop_thread_id for thread in before_s):
            return
        self.take_cpu_wait_s()
        began_s = time.monotonic()
        threading.Event().wait(NAP_S)
        wait_s = time.monotonic() - began_s - NAP_S - self.take_cpu_wait_s()
        used_s = {thread: now_s - before_s.get(thread, now_s) for thread, now_s in cpu_times_s().items()}
        suspects = [thread for thread in used_s if used_s[thread] > wait_s / 2]
        if wait_s < NAP_S or any(thread.native_id == loop_thread_id for thread in suspects):
            return
        for thread in suspects:
            self.waits[thread] += 1
            self.waited_ms[thread] += 1000 * wait_s
            if place := responsible_place(sys._current_frames().get(thread.ident or 0)):
                self.places[thread][str(place)] += 1

    def cause(self) -> Cause | None:
        """Its cost is one wait."""
        thread = max(self.waits, key=self.waits.__getitem__, default=None)
        if thread is None or self.waits[thread] < max(LEAST_LOOKS_WITH_A_WAIT, LEAST_SHARE_OF_LOOKS * self.looks):
            return None
        wait_ms, share = self.waited_ms[thread] / self.waits[thread], self.waits[thread] / self.looks
        location = next((place for place, _ in self.places[thread].most_common(1)), None)
        message = (
            f"The thread {thread.name} holds Python's lock {share:.0%} of the time. Other threads then wait "
            f"{ms(wait_ms)} for it after each sleep, read or tensor operation."
        )
        return Cause("gil", wait_ms, location and scrub(location), scrub(message), ADVICE)


def watch_a_loop(loop: LoopThread, is_stopping: threading.Event, publish: Callable[[object], None]) -> None:
    """Runs in a thread of its own."""
    with contextlib.suppress(Exception):
        watch = LockWatch()
        while not is_stopping.wait(LOOK_INTERVAL_S):
            watch.look(loop.native_id)
            if watch.waits:
                cause = watch.cause()
                publish([cause._asdict()] if cause else [])
