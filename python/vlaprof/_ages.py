"""How old the frames are that a recorded tick uses, and the observation behind its command."""

from __future__ import annotations

from typing import Hashable

from ._columns import ACTION_AGE, FRAME_AGE, Apart

# A time that lies further ahead or back than these comes from another clock.
MOST_NS_AHEAD = 1_000_000
MOST_AGE_NS = 10**17


class Camera:
    __slots__ = ("age_key", "interval_key", "last_captured_ns")

    def __init__(self, name: Hashable) -> None:
        self.age_key, self.interval_key = Apart(name, "_frame_age"), Apart(name, "_frame_interval")
        self.last_captured_ns: int | None = None


def moment_ns(seconds: float, now_ns: int) -> int:
    then_ns = int(float(seconds) * 1e9)
    if not -MOST_NS_AHEAD <= now_ns - then_ns <= MOST_AGE_NS:
        raise ValueError(f"it is {seconds}, and time.perf_counter() is {now_ns / 1e9:.3f}")
    return then_ns


class Ages:
    def __init__(self) -> None:
        self.cameras: dict[Hashable, Camera] = {}
        # For the next tick to end: when each camera's frame was captured, and when it was used.
        self.frames: dict[Hashable, tuple[int, int]] = {}
        self.observed_ns: int | None = None
        self.action_age_ns: int | None = None

    def note_command(self, observed_s: float | None, is_new_chunk: bool, now_ns: int) -> None:
        """A chunk's later commands come from the same observation as its first."""
        if observed_s is not None:
            self.observed_ns = moment_ns(observed_s, now_ns)
        elif is_new_chunk and self.observed_ns is not None:
            raise ValueError("it is missing for a new chunk")
        if self.observed_ns is not None:
            self.action_age_ns = max(now_ns - self.observed_ns, self.action_age_ns or 0)

    def move_into(self, times_ns: dict[Hashable, int], tick_start_ns: int) -> None:
        """A frame that was named before its tick has aged until then."""
        if self.action_age_ns is not None:
            times_ns[ACTION_AGE], self.action_age_ns = self.action_age_ns, None
        while self.frames:
            name, (captured_ns, used_ns) = self.frames.popitem()
            camera = self.cameras.get(name) or self.cameras.setdefault(name, Camera(name))
            age_ns = times_ns[camera.age_key] = max(used_ns, tick_start_ns, captured_ns) - captured_ns
            times_ns[FRAME_AGE] = max(age_ns, times_ns.get(FRAME_AGE, 0))
            if camera.last_captured_ns is not None and captured_ns > camera.last_captured_ns:
                times_ns[camera.interval_key] = captured_ns - camera.last_captured_ns
            camera.last_captured_ns = captured_ns
