"""What a policy can import as `vlaprof` while the profiler runs it: `with vlaprof.stage("camera_read"): ...`."""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import dataclass, field
from typing import Any, Iterator

MIB = 1 << 20


@dataclass
class Reply:
    """What the built-in adapters return in place of bare actions."""

    actions: Any = None
    tokens: list[int] = field(default_factory=list)
    input_ids: list[int] = field(default_factory=list)
    text: str | None = None
    readings: dict[str, float] = field(default_factory=dict)


def _cuda_devices() -> list[int | None]:
    """The CUDA devices that torch has used. Asking about any other would start a context on it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not getattr(cuda, "is_initialized", cuda.is_available)():
        return []
    count = cuda.device_count() if hasattr(cuda, "device_count") else 1
    return [index for index in range(count) if cuda.memory_reserved(index)] if count > 1 else [None]


def _on_each_cuda_device(function_name: str) -> list[Any]:
    def call(device: int | None) -> Any:
        function = getattr(sys.modules["torch"].cuda, function_name)
        return function() if device is None else function(device)

    return [call(device) for device in _cuda_devices()]


def _wait_for_devices() -> None:
    """Returns once every device has finished. It imports nothing that the policy has not."""
    _on_each_cuda_device("synchronize")
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if sys.platform == "darwin" and torch is not None and torch.backends.mps.is_available():
        torch.mps.synchronize()
    if hasattr(torch, "xpu") and torch is not None and torch.xpu.is_initialized():
        torch.xpu.synchronize()
    if jax is not None and hasattr(jax, "live_arrays"):
        # JAX has no barrier for pure computations, so each result is waited for.
        for array in jax.live_arrays():
            array.block_until_ready()


class _Clock:
    """One step's times. A stage inside another is taken out of it, so that nothing counts twice."""

    def __init__(self) -> None:
        _wait_for_devices()
        _on_each_cuda_device("reset_peak_memory_stats")
        self.open_stages: list[str] = []
        self.laps_ns: dict[str, int] = {}
        self.first_token_ns: int | None = None
        self.start_ns = self.lap_start_ns = time.perf_counter_ns()

    def lap(self) -> None:
        _wait_for_devices()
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
        if _cuda_devices():
            readings["peak_gpu_memory_mb"] = sum(_on_each_cuda_device("max_memory_allocated")) / MIB
            readings["cuda_memory_reserved_mb"] = sum(_on_each_cuda_device("memory_reserved")) / MIB
        return readings

    def stages_ms(self) -> list[tuple[str, float]]:
        return [(name, elapsed_ns / 1e6) for name, elapsed_ns in self.laps_ns.items()]


_clock: _Clock | None = None


@contextlib.contextmanager
def stage(name: str) -> Iterator[None]:
    """Marks a stage of the step, by any name. Outside a timed step, as in `load()`, it does nothing."""
    if not isinstance(name, str):
        raise TypeError(f"a stage's name is text, not {name!r}")
    clock = _clock
    if clock is None:
        yield
        return
    clock.lap()
    clock.open_stages.append(name)
    try:
        yield
    finally:
        clock.lap()
        clock.open_stages.pop()
