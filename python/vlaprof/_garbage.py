"""Times Python's garbage collections. One in any thread stops them all."""

from __future__ import annotations

import collections
import functools
import gc
import time

# They wait for the next tick, which may never come.
MOST_WAITING = 10_000


def stamping(times_ns: collections.deque[int]) -> property:
    """A property that appends the time whenever it is read, and runs only built-in functions to do so."""
    stamps = map(times_ns.append, iter(time.perf_counter_ns, None))
    return property(functools.partial(next, stamps))


class Collections:
    def __init__(self) -> None:
        self.starts_ns: collections.deque[int] = collections.deque(maxlen=MOST_WAITING)
        self.stops_ns: collections.deque[int] = collections.deque(maxlen=MOST_WAITING)

        class Phases:
            start, stop = stamping(self.starts_ns), stamping(self.stops_ns)

        # A callback written in Python would run the handler of a pending Ctrl-C, and the collector would throw its
        # exception away. This one reads the attribute that the phase names.
        self.callback = functools.partial(getattr, Phases())

    def watch(self) -> None:
        gc.callbacks.append(self.callback)

    def stop_watching(self) -> None:
        if self.callback in gc.callbacks:
            gc.callbacks.remove(self.callback)

    def take_ns(self) -> int:
        """The time of those that have ended since the last call."""
        total_ns = 0
        while self.stops_ns:
            stop_ns = self.stops_ns.popleft()
            if self.starts_ns and self.starts_ns[0] <= stop_ns:
                total_ns += stop_ns - self.starts_ns.popleft()
        return total_ns
