"""What torch.compile and JAX have compiled in this process."""

from __future__ import annotations

import sys

jax_durations_s: list[float] | None = None


def has_torch_compiled() -> bool:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return dynamo is not None and dynamo.counters["stats"]["unique_graphs"] > 0


def note_jax_event(name: str, duration_s: float, **_: object) -> None:
    if jax_durations_s is not None and name.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
        jax_durations_s.append(duration_s)


def compile_time_ms() -> float:
    """The total so far. JAX's share is counted from the first call of this function."""
    global jax_durations_s
    monitoring = sys.modules.get("jax.monitoring")
    if monitoring is not None and jax_durations_s is None:
        jax_durations_s = []
        monitoring.register_event_duration_secs_listener(note_jax_event)
    phases_s = getattr(sys.modules.get("torch._dynamo.utils"), "compilation_time_metrics", {})
    # The name of Dynamo's outermost phase has changed between releases.
    whole = [name for name in phases_s if name.startswith("_compile") and name.endswith("compile_inner")]
    return 1000 * (sum(jax_durations_s or []) + sum(sum(phases_s[name]) for name in whole))
