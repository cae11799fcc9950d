"""What the recorder costs a loop: `PYTHONPATH=python python benches/recorder.py`. It exits with 1 if a goal is missed.

The loops do nothing else, and the writer's thread shares their interpreter, so its work is counted too. The peer is the
usual way to time by hand: a generator that appends to a list.
"""

from __future__ import annotations

import contextlib
import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator

import vlaprof

MOST_STAGE_US, MOST_TICK_US, MOST_TICK_WITH_CAMERAS_US, MOST_GROWTH_MIB = 5, 10, 15, 5
TICKS, ROUNDS = 50_000, 5
STAGES = ["camera", "preprocess", "policy", "send"]


def us_per_tick(tick: Callable[[], Any], stage: Callable[[str], Any], names: list[str], ticks: int = TICKS) -> float:
    began_s = time.perf_counter()
    for _ in range(ticks):
        with tick():
            for name in names:
                with stage(name):
                    pass
    return (time.perf_counter() - began_s) / ticks * 1e6


@contextlib.contextmanager
def whole_recording() -> Iterator[Any]:
    """A recorder that gives up only warns, and would then meet every goal."""
    with tempfile.TemporaryDirectory() as folder:
        with vlaprof.record(folder, target_hz=30) as loop:
            yield loop
        if json.loads(Path(folder, "run.json").read_text())["status"] != "complete":
            sys.exit("the recording ended early")


def recorded_us(names: list[str]) -> float:
    with whole_recording() as loop:
        return us_per_tick(loop.tick, vlaprof.stage, names)


def with_two_cameras_us() -> float:
    """Every frame is new, which costs the most."""
    with whole_recording() as loop:
        began_s = time.perf_counter()
        for _ in range(TICKS):
            with loop.tick():
                captured_s = time.perf_counter()
                loop.frame("front", captured_s)
                loop.frame("wrist", captured_s)
        return (time.perf_counter() - began_s) / TICKS * 1e6


def by_hand_us(names: list[str]) -> float:
    times = []

    @contextlib.contextmanager
    def timed(name: str = "tick") -> Iterator[None]:
        began_s = time.perf_counter()
        yield
        times.append((name, time.perf_counter() - began_s))

    return us_per_tick(timed, timed, names)


def growth_mib() -> float:
    """Of the peak, from the first tenth of a million ticks to their end."""
    peaks_mib = []
    with whole_recording() as loop:
        for ticks in [100_000, 900_000]:
            us_per_tick(loop.tick, vlaprof.stage, STAGES, ticks)
            peaks_mib.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return peaks_mib[1] - peaks_mib[0]


def main() -> None:
    grown_mib = growth_mib()
    rounds = [[cost(names) for cost in (recorded_us, by_hand_us) for names in ([], STAGES)] for _ in range(ROUNDS)]
    tick_us, whole_us, peer_tick_us, peer_whole_us = map(statistics.median, zip(*rounds))
    stage_us, peer_stage_us = (whole_us - tick_us) / len(STAGES), (peer_whole_us - peer_tick_us) / len(STAGES)
    print(f"a tick: {tick_us:.2f} us (goal {MOST_TICK_US}), {tick_us / peer_tick_us:.1f} times the peer")
    print(f"a stage: {stage_us:.2f} us (goal {MOST_STAGE_US}), {stage_us / peer_stage_us:.1f} times the peer")
    cameras_us = statistics.median(with_two_cameras_us() for _ in range(ROUNDS))
    goal = f"goal {MOST_TICK_WITH_CAMERAS_US}"
    print(f"a tick with two cameras: {cameras_us:.2f} us ({goal}), {cameras_us / peer_tick_us:.1f} times the peer")
    print(f"memory over a million ticks: {grown_mib:+.1f} MiB (goal {MOST_GROWTH_MIB})")
    is_slow = tick_us > MOST_TICK_US or stage_us > MOST_STAGE_US or cameras_us > MOST_TICK_WITH_CAMERAS_US
    sys.exit(is_slow or grown_mib > MOST_GROWTH_MIB)


if __name__ == "__main__":
    main()
