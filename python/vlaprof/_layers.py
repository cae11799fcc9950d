"""One step by stage, module and operation, from torch's profiler."""

from __future__ import annotations

import bisect
import collections
import contextlib
import gc
import os
import re
import sys
import threading
from typing import Any, Callable, Iterator

from ._compilers import has_torch_compiled
from ._step_clock import StepClock

STAGE, MODULE = "vlaprof stage ", "vlaprof module "
UNSTAGED = "unaccounted"
# The engine's word for time in no operation.
OTHER = "other"


def stage_of(open_stages: list[str]) -> str:
    """Vision is a part of prefill, as in the measured steps."""
    name = open_stages[-1] if open_stages else UNSTAGED
    return "prefill" if name == "vision" else name


class MarkingClock(StepClock):
    """Leaves a mark wherever the stage changes. A range would have to nest with the modules', and need not."""

    def __init__(self) -> None:
        super().__init__()
        self.mark()

    def mark(self) -> None:
        with sys.modules["torch"].profiler.record_function(STAGE + stage_of(self.open_stages)):
            pass

    def _begin_stage(self, name: str) -> None:
        super()._begin_stage(name)
        self.mark()

    def _end_stage(self, name: str, beginning: None) -> None:
        super()._end_stage(name, beginning)
        self.mark()


def module_names(torch: Any) -> dict[int, str]:
    """By id, each under its outermost model. A policy may call a model's layers without ever calling the model."""
    modules = [found for found in gc.get_objects() if issubclass(type(found), torch.nn.Module)]
    inner_ids = {id(child) for module in modules for child in module.children()}
    names: dict[int, str] = {}
    for root in [module for module in modules if id(module) not in inner_ids]:
        for name, module in root.named_modules(prefix=type(root).__name__):
            names.setdefault(id(module), re.sub(r"(?<=layers\.)\d+|(?<=blocks\.)\d+", "*", name))
    return names


@contextlib.contextmanager
def modules_as_ranges(torch: Any) -> Iterator[None]:
    names = module_names(torch)
    open_ranges: list[Any] = []
    own_thread = threading.get_ident()

    def begin(module: Any, _: object) -> None:
        if threading.get_ident() == own_thread:
            name = names.get(id(module), type(module).__name__)
            open_ranges.append(torch.profiler.record_function(MODULE + name).__enter__())

    def end(*_: object) -> None:
        if threading.get_ident() == own_thread:
            open_ranges.pop().__exit__(None, None, None)

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(begin), hooks.register_module_forward_hook(end):
        yield


def outermost_operations(events: Any) -> Iterator[tuple[str, Any]]:
    """Each with its innermost module. What an operation calls in turn is in its own time."""
    for event in events:
        if event.name.startswith((STAGE, MODULE)) or event.device_type.name != "CPU":
            continue
        if event.cpu_parent is None:
            yield "", event
        elif event.cpu_parent.name.startswith(MODULE):
            yield event.cpu_parent.name[len(MODULE) :], event


def device_time_us(event: Any) -> float:
    """torch renamed it in 2.4."""
    return event.device_time_total if hasattr(event, "device_time_total") else event.cuda_time_total


def operation_times(torch: Any, step: Callable[[], Any]) -> list[dict[str, Any]]:
    # The profiler would log every start and stop.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    activity, is_on_cuda = torch.profiler.ProfilerActivity, torch.cuda.is_initialized()
    activities = [activity.CPU, activity.CUDA] if is_on_cuda else [activity.CPU]
    # Hooks would make a compiled model compile again, as another model.
    hooks = contextlib.nullcontext() if has_torch_compiled() else modules_as_ranges(torch)
    with hooks, torch.profiler.profile(activities=activities) as profile:
        step()
    events = profile.events()
    marks = sorted(
        (event.time_range.start, event.name[len(STAGE) :]) for event in events if event.name.startswith(STAGE)
    )
    mark_times_us = [time_us for time_us, _ in marks]
    rows: dict[tuple[str, str, str], list[float]] = collections.defaultdict(list)
    for module, event in outermost_operations(events):
        # What came before the first mark prepared the step.
        if place := bisect.bisect(mark_times_us, event.time_range.start):
            elapsed_us = device_time_us(event) if is_on_cuda else event.cpu_time_total
            rows[marks[place - 1][1], module, event.name].append(elapsed_us / 1000)
    keys = ("stage", "module", "operation")
    return [{**dict(zip(keys, key)), "calls": len(times), "ms": sum(times)} for key, times in rows.items()]


def profile_layers(step: Callable[[Callable[[], StepClock]], Any]) -> list[dict[str, Any]]:
    """`step` takes the clock to start. Without torch, each stage is one row."""
    torch = sys.modules.get("torch")
    # The profiler's own cost falls between the operations, so that time comes from a step without it.
    reply = step(StepClock)
    rows = operation_times(torch, lambda: step(MarkingClock)) if torch else []
    rest_ms = {UNSTAGED: reply["readings"]["e2e_ms"]}
    for name, ms in reply["stages_ms"]:
        rest_ms[stage_of([name])] = rest_ms.get(stage_of([name]), 0) + ms
        rest_ms[UNSTAGED] -= ms
    for row in rows:
        rest_ms[row["stage"]] = rest_ms.get(row["stage"], 0) - row["ms"]
    return rows + [{"stage": stage, "operation": OTHER, "calls": 1, "ms": max(0, ms)} for stage, ms in rest_ms.items()]
