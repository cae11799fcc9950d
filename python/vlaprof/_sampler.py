"""A sampling profile of the time that a call spends outside tensor operations."""

from __future__ import annotations

import collections
import contextlib
import linecache
import re
import signal
import sys
import threading
import time
from types import FrameType
from typing import Any, Iterator

from ._frames import Owner, Place, outwards, owner_of, package_of, responsible_place

INTERVAL_S = 0.00025
# Python handles a signal only between two instructions. One that comes this late had to wait for native code.
NATIVE_DELAY_S = 0.0001
PRODUCT = re.compile(r"\S\s*@|\b(dot|matmul|einsum|tensordot)\(")


def can_sample() -> bool:
    """It needs a timer that the program does not use itself."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and hasattr(signal, "setitimer") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL


class Sampler:
    def __init__(self) -> None:
        self.interpreted_ms: dict[Place, float] = collections.defaultdict(float)
        # In native code that a line calls directly, or through NumPy. That may be the model itself.
        self.native_ms: dict[Place, float] = collections.defaultdict(float)
        # Asleep, or blocked in a system call.
        self.waiting_ms: dict[Place, float] = collections.defaultdict(float)
        # On lines with a product of NumPy arrays in float64.
        self.float64_ms: dict[Place, float] = collections.defaultdict(float)
        self.armed_at_s = self.cpu_time_s = 0.0
        self.is_running = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        signal.signal(signal.SIGALRM, self.take_sample)
        # The system calls of native libraries must go on after a signal.
        signal.siginterrupt(signal.SIGALRM, False)
        try:
            self.is_running = True
            self.arm()
            yield
        finally:
            self.is_running = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            # Ignoring the signal discards one that is on its way, which would otherwise end the process.
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def arm(self) -> None:
        self.armed_at_s, self.cpu_time_s = time.perf_counter(), time.thread_time()
        if self.is_running:
            signal.setitimer(signal.ITIMER_REAL, INTERVAL_S)

    def take_sample(self, _: int, frame: FrameType | None) -> None:
        elapsed_s = time.perf_counter() - self.armed_at_s
        was_native = elapsed_s > INTERVAL_S + NATIVE_DELAY_S
        # A signal ends a sleep at once, so that sample comes on time and has used no core.
        was_waiting = not was_native and time.thread_time() - self.cpu_time_s < elapsed_s / 2
        # After an operator, the signal is handled only when the next function begins.
        if was_native and frame is not None and frame.f_lineno == frame.f_code.co_firstlineno:
            frame = frame.f_back
        if frame is not None and owner_of(frame) in (Owner.USER, Owner.OTHER_LIBRARY) and not is_watching(frame):
            self.add(frame, 1000 * elapsed_s, was_native, was_waiting)
        self.arm()

    def add(self, frame: FrameType, elapsed_ms: float, was_native: bool, was_waiting: bool) -> None:
        place, package = responsible_place(frame), package_of(frame.f_code.co_filename)
        if place is None:
            return
        is_native = package == "numpy" or (was_native and package is None)
        if not is_native:
            (self.waiting_ms if was_waiting else self.interpreted_ms)[place] += elapsed_ms
        elif not has_a_product(place) and not any(map(is_a_scripted_function, named_values(frame))):
            self.native_ms[place] += elapsed_ms
        elif any(map(is_a_float64_matrix, named_values(frame))):
            self.float64_ms[place] += elapsed_ms


def is_watching(frame: FrameType) -> bool:
    """Whether the frame works for the watcher of torch's operations, and so not for the policy."""
    return any(own.f_code.co_name == "__torch_function__" and owner_of(own) is Owner.VLAPROF for own in outwards(frame))


def has_a_product(place: Place) -> bool:
    return PRODUCT.search(linecache.getline(place.function.co_filename, place.line)) is not None


def named_values(frame: FrameType) -> list[Any]:
    """Native operations cannot be watched, so the variables on the frame's line have to tell what they work on."""
    names = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0))
    return [frame.f_locals.get(name, frame.f_globals.get(name)) for name in names]


def is_a_scripted_function(value: Any) -> bool:
    return type(value).__name__ == "ScriptFunction"


def is_a_float64_matrix(value: Any) -> bool:
    return isinstance(value, sys.modules["numpy"].ndarray) and value.ndim > 1 and value.dtype == "float64"
