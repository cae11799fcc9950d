"""The accelerators that the program's own libraries have used."""

from __future__ import annotations

import sys
from typing import Any


def cuda_devices() -> list[int | None]:
    """The CUDA devices that torch has used. Asking about any other would start a context on it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not getattr(cuda, "is_initialized", cuda.is_available)():
        return []
    count = cuda.device_count() if hasattr(cuda, "device_count") else 1
    return [index for index in range(count) if cuda.memory_reserved(index)] if count > 1 else [None]


def on_each_cuda_device(function_name: str) -> list[Any]:
    def call(device: int | None) -> Any:
        function = getattr(sys.modules["torch"].cuda, function_name)
        return function() if device is None else function(device)

    return [call(device) for device in cuda_devices()]


def wait_for_devices() -> None:
    """Returns once every device has finished. It imports nothing that the policy has not."""
    on_each_cuda_device("synchronize")
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if sys.platform == "darwin" and torch is not None and torch.backends.mps.is_available():
        torch.mps.synchronize()
    if hasattr(torch, "xpu") and torch is not None and torch.xpu.is_initialized():
        torch.xpu.synchronize()
    if jax is not None and hasattr(jax, "live_arrays"):
        # JAX has no barrier for pure computations, so each result is waited for.
        for array in jax.live_arrays():
            array.block_until_ready()
