"""The causes that show in a trace of torch's profiler. All but `record_trace` are pure functions of its events."""

from __future__ import annotations

import bisect
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from ._cause import Cause, matters, ms

DEVICE_WORK = {"kernel", "gpu_memcpy", "gpu_memset"}
HOST_CALLS = {"cuda_runtime", "cuda_driver"}
# A card that is fed well still idles for a little between its kernels.
LEAST_IDLE_SHARE = 0.3
LEAST_WAITS = 8
# The kernels of cuBLAS and cuDNN that multiply on the ordinary cores, by their names.
SLOW_PRODUCTS = {"float64": re.compile(r"dgemm|gemm_f64"), "float32": re.compile(r"sgemm|scudnn|gemm_f32f32_f32f32")}
UNTESTED = "This analysis is untested on a real card."


class CardTime(NamedTuple):
    busy_ms: float
    # Between the first and the last kernel or copy.
    idle_ms: float
    # The part of it in which the host came back from waiting for the card.
    idle_after_waits_ms: float
    launches: int
    waits: int
    # By data type.
    slow_products_ms: dict[str, float]


def record_trace(torch: Any, call: Callable[[], object]) -> list[dict[str, Any]]:
    # The profiler would log every start and stop.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    activity = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[activity.CPU, activity.CUDA]) as profile:
        call()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(str(Path(folder, "trace.json")))
        return json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]


def card_time(events: list[dict[str, Any]]) -> CardTime | None:
    work = sorted((event for event in events if event.get("cat") in DEVICE_WORK), key=lambda event: event["ts"])
    if not work:
        return None
    calls = [event for event in events if event.get("cat") in HOST_CALLS]
    wait_ends_us = sorted(call["ts"] + call["dur"] for call in calls if call["name"].endswith("Synchronize"))
    idle_us = after_waits_us = 0.0
    free_at_us = work[0]["ts"]
    # Kernels of several streams may overlap.
    for event in work:
        if event["ts"] > free_at_us:
            idle_us += event["ts"] - free_at_us
            if bisect.bisect_left(wait_ends_us, free_at_us) < bisect.bisect_right(wait_ends_us, event["ts"]):
                after_waits_us += event["ts"] - free_at_us
        free_at_us = max(free_at_us, event["ts"] + event["dur"])
    return CardTime(
        busy_ms=(free_at_us - work[0]["ts"] - idle_us) / 1000,
        idle_ms=idle_us / 1000,
        idle_after_waits_ms=after_waits_us / 1000,
        launches=sum("Launch" in call["name"] for call in calls),
        waits=len(wait_ends_us),
        slow_products_ms={
            name: sum(event["dur"] for event in work if pattern.search(event["name"])) / 1000
            for name, pattern in SLOW_PRODUCTS.items()
        },
    )


def gpu_causes(card: CardTime, usual_ms: float, has_tf32: bool, place_of_reads: str | None) -> Iterator[Cause]:
    # The profiler slows the host down, so the gaps shrink to what a measured call has room for.
    idle_ms = min(card.idle_ms, max(0, usual_ms - card.busy_ms))
    waits_ms = idle_ms * card.idle_after_waits_ms / card.idle_ms if card.idle_ms and card.waits >= LEAST_WAITS else 0
    if matters(waits_ms, usual_ms):
        yield Cause(
            "device_waits",
            waits_ms,
            place_of_reads,
            f"The host waits for the GPU {card.waits} times in a call, and the GPU then idles for {ms(waits_ms)} in "
            f"all. {UNTESTED}",
            "Move .item(), .cpu() and tests of a tensor's value out of the loop.",
        )
    if idle_ms - waits_ms >= LEAST_IDLE_SHARE * usual_ms:
        yield Cause(
            "host_bound",
            idle_ms - waits_ms,
            None,
            f"The GPU works for only {ms(card.busy_ms)} of a call of {ms(usual_ms)}, while the host makes "
            f"{card.launches} launches. A CUDA graph could save up to {ms(idle_ms - waits_ms)}. {UNTESTED}",
            'Compile the model with torch.compile(model, mode="reduce-overhead"), which uses CUDA graphs.',
        )
    for name, products_ms in card.slow_products_ms.items():
        if matters(products_ms, usual_ms) and (has_tf32 or name == "float64"):
            yield Cause(
                "precision",
                products_ms,
                None,
                f"Products in {name} take {ms(products_ms)} of each call, and do not use the tensor cores. {UNTESTED}",
                "Convert the model with .to(torch.bfloat16), and check its actions. For float32, "
                'torch.set_float32_matmul_precision("high") changes them less.',
            )
