"""The accelerators that the program's own libraries have used."""

from __future__ import annotations

import sys


def cuda_devices() -> list[int]:
    """The CUDA devices that torch has used. Asking about any other would start a context on it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not getattr(cuda, "is_initialized", cuda.is_available)():
        return []
    count = cuda.device_count() if hasattr(cuda, "device_count") else 1
    return [index for index in range(count) if cuda.memory_reserved(index)] if count > 1 else [0]


def has_jax_started() -> bool:
    """Many programs import JAX and never use it. Asking it for its arrays would start it, and take the GPU's memory."""
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def first_cuda_device() -> int | None:
    if has_jax_started() and sys.modules["jax"].default_backend() == "gpu":
        return 0
    return next(iter(cuda_devices()), None)


def wait_for_devices(cards: list[int]) -> None:
    """Returns once every device has finished. `cards` comes from `cuda_devices`, which is too slow to ask here."""
    torch = sys.modules.get("torch")
    # CUDA forbids waiting while a graph is captured.
    if torch is not None and cards and not torch.cuda.is_current_stream_capturing():
        for card in cards:
            torch.cuda.synchronize(card)
    if sys.platform == "darwin" and torch is not None and torch.backends.mps.is_available():
        torch.mps.synchronize()
    if hasattr(torch, "xpu") and torch is not None and torch.xpu.is_initialized():
        torch.xpu.synchronize()
    if has_jax_started():
        # JAX has no barrier for pure computations, so each result is waited for.
        for array in sys.modules["jax"].live_arrays():
            array.block_until_ready()
