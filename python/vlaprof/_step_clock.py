"""Times one step of a policy in the worker, and waits for its devices at every boundary."""

from __future__ import annotations

import sys
import time

from ._devices import cuda_devices, wait_for_devices

MIB = 1 << 20


class StepClock:
    """One step's times. A stage inside another is taken out of it, so that nothing counts twice."""

    def __init__(self) -> None:
        self.cards = cuda_devices()
        wait_for_devices(self.cards)
        for card in self.cards:
            sys.modules["torch"].cuda.reset_peak_memory_stats(card)
        self.open_stages: list[str] = []
        self.laps_ns: dict[str, int] = {}
        self.first_token_ns: int | None = None
        self.start_ns = self.lap_start_ns = time.perf_counter_ns()

    def lap(self) -> None:
        # A policy may start CUDA in its first call.
        self.cards = self.cards or cuda_devices()
        wait_for_devices(self.cards)
        now_ns = time.perf_counter_ns()
        innermost = self.open_stages[-1:]
        for name in innermost:
            self.laps_ns[name] = self.laps_ns.get(name, 0) + now_ns - self.lap_start_ns
        if innermost == ["prefill"] and "decode" not in self.laps_ns:
            self.first_token_ns = now_ns - self.start_ns
        self.lap_start_ns = now_ns

    def stop(self) -> dict[str, float]:
        self.lap()
        readings = {"e2e_ms": (self.lap_start_ns - self.start_ns) / 1e6}
        if self.first_token_ns is not None:
            readings["first_token_ms"] = self.first_token_ns / 1e6
        if self.cards:
            cuda = sys.modules["torch"].cuda
            readings["peak_gpu_memory_mb"] = sum(map(cuda.max_memory_allocated, self.cards)) / MIB
            readings["cuda_memory_reserved_mb"] = sum(map(cuda.memory_reserved, self.cards)) / MIB
        return readings

    def stages_ms(self) -> list[tuple[str, float]]:
        return [(name, elapsed_ns / 1e6) for name, elapsed_ns in self.laps_ns.items()]

    def _begin_stage(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a stage's name must be text, not {name!r}")
        self.lap()
        self.open_stages.append(name)

    def _end_stage(self, name: str, beginning: None) -> None:
        self.lap()
        self.open_stages.pop()
