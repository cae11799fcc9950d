"""The causes that show in a profile of a policy's Python code and of its torch operations."""

from __future__ import annotations

import collections
import time
from types import CodeType
from typing import Any, Iterator, Mapping, NamedTuple

from ._cause import Cause, matters, median, ms
from ._frames import Place, package_of
from ._operations import Operations, Product
from ._sampler import Sampler, has_a_product

# A healthy small model also spends some of its time between its operations.
LEAST_FUNCTION_SHARE = 0.15
LEAST_FUNCTION_MS = 1.0
# For an installed model, and for a function with NumPy's products, whose short operations look like Python code.
LEAST_SHARE_IN_A_MODEL = 0.4
# With fewer in a call, tiny operations are a model's own, and not a loop over elements.
LEAST_TINY_OPERATIONS = 400
LEAST_HOST_READS = 8
LEAST_GROWING_PASSES = 3


class Profile(NamedTuple):
    """Of one call. It has no operations without torch, or when torch.compile hides them."""

    sampler: Sampler
    operations: Operations | None


def by_function(values: Mapping[Place, float]) -> dict[CodeType, float]:
    totals: dict[CodeType, float] = collections.defaultdict(float)
    for place, value in values.items():
        totals[place.function] += value
    return totals


def python_ms(profile: Profile, usual_ms: float) -> dict[Place, float]:
    sampler, operations = profile
    times_ms = collections.defaultdict(float, sampler.interpreted_ms)
    for place, waiting_ms in sampler.waiting_ms.items():
        times_ms[place] += waiting_ms
    if operations is not None and operations.products:
        for place, native_ms in sampler.native_ms.items():
            times_ms[place] += native_ms
        counts = by_function(operations.tiny_counts)
        for place, tiny_ms in operations.tiny_ms.items():
            # Each layer of a model runs its `forward` once, so one function may have many operations and no loop.
            if counts[place.function] >= LEAST_TINY_OPERATIONS and place.function.co_name != "forward":
                times_ms[place] += tiny_ms
    # Watching slows Python down, so the parts are scaled until they fit into a measured call.
    watched_ms = sum(sum(own.values()) for own in (sampler.interpreted_ms, sampler.native_ms, sampler.waiting_ms))
    scale = usual_ms / max(usual_ms, watched_ms + (operations.total_ms if operations else 0))
    return {place: scale * own_ms for place, own_ms in times_ms.items()}


def python_code(profiles: list[Profile], usual_ms: float) -> Iterator[Cause]:
    calls = [python_ms(profile, usual_ms) for profile in profiles]
    totals = [by_function(call) for call in calls]
    operations = profiles[0].operations
    has_torch_products = operations is not None and bool(operations.products)
    for function in {function for total in totals for function in total}:
        cost_ms = median(total.get(function, 0) for total in totals)
        places = {place for call in calls for place in call if place.function is function}
        may_be_the_model = not has_torch_products and any(map(has_a_product, places))
        is_installed = package_of(function.co_filename) is not None
        least_share = LEAST_SHARE_IN_A_MODEL if may_be_the_model or is_installed else LEAST_FUNCTION_SHARE
        if cost_ms < max(LEAST_FUNCTION_MS, least_share * usual_ms):
            continue
        busiest = max(places, key=lambda place: sum(call.get(place, 0) for call in calls))
        reads = by_function(operations.host_reads).get(function, 0) if operations else 0
        code, activity, advice = describe_activity(profiles, busiest, round(reads))
        message = f"{function.co_name}() spends about {ms(cost_ms)} of each call {activity}."
        yield Cause(code, cost_ms, str(busiest), message, advice)


def describe_activity(profiles: list[Profile], place: Place, reads: int) -> tuple[str, str, str]:
    """The cause's code, what the line mostly does, and the advice."""
    interpreted_ms = sum(profile.sampler.interpreted_ms.get(place, 0) for profile in profiles)
    if reads >= LEAST_HOST_READS:
        activity = f"in Python code that reads tensors {reads} times. On a GPU, each read also waits"
        return "device_waits", activity, "Keep the values in a tensor, and read them once after the loop."
    if sum(profile.sampler.waiting_ms.get(place, 0) for profile in profiles) > interpreted_ms:
        return "python_code", "asleep or waiting", "Remove that wait, or start what it waits for before the call."
    if sum(profile.sampler.native_ms.get(place, 0) for profile in profiles) > interpreted_ms:
        advice = "Unless that is a part of the model, give it less data, or move it out of the call."
        return "python_code", "in native code that is no torch operation", advice
    advice = "Replace loops with operations on whole arrays, and move what never changes out of the call."
    return "python_code", "in Python code, outside any large tensor operation", advice


def no_kv_cache(operations: Operations, usual_ms: float) -> Iterator[Cause]:
    passes = max(operations.passes.values(), key=lambda own: own.grown, default=None)
    if passes is None or passes.grown < LEAST_GROWING_PASSES:
        return
    # The last pass has only begun at the last growth.
    repeated_ms = (passes.last_growth_ms - passes.first_growth_ms) * passes.grown / (passes.grown - 1)
    cost_ms = usual_ms * min(1, repeated_ms / operations.total_ms)
    if matters(cost_ms, usual_ms):
        yield Cause(
            "no_kv_cache",
            cost_ms,
            passes.loop and str(passes.loop),
            f"The model reads its whole input again for each new token. These {passes.grown} passes take about "
            f"{ms(cost_ms)} of each call.",
            "Keep the keys and values, and pass only the newest token. In transformers, give use_cache=True.",
        )


def shortest_time_ms(product: Product, dtype: Any, torch: Any) -> float:
    """Repeats a product alone, in another data type."""

    def converted(value: Any) -> Any:
        return value.to(dtype) if isinstance(value, torch.Tensor) and value.is_floating_point() else value

    times_ms = []
    with torch.no_grad():
        arguments = [converted(value) for value in product.arguments]
        keywords = {name: converted(value) for name, value in product.keywords.items()}
        for _ in range(3):
            began_ns = time.perf_counter_ns()
            product.function(*arguments, **keywords)
            times_ms.append((time.perf_counter_ns() - began_ns) / 1e6)
    return min(times_ms)


def precision(operations: Operations, usual_ms: float) -> Iterator[Cause]:
    torch = operations.torch
    uses_a_gpu = any(device == "cuda" for device, _ in operations.products)
    for (device, dtype), products in operations.products.items():
        longest, name = products.longest, str(dtype).removeprefix("torch.")
        if longest is None or device != "cpu":
            continue
        location, total_ms = longest.place and str(longest.place), min(products.total_ms, usual_ms)
        if uses_a_gpu and matters(total_ms, usual_ms):
            message = f"A part of the model runs on the CPU, where its products take {ms(total_ms)} of each call."
            yield Cause("precision", total_ms, location, message, 'Move that module to the GPU with .to("cuda").')
        elif dtype != torch.float32 and dtype.is_floating_point and matters(total_ms, usual_ms):
            slowdown = shortest_time_ms(longest, dtype, torch) / shortest_time_ms(longest, torch.float32, torch)
            cost_ms = total_ms * (1 - 1 / slowdown)
            if slowdown > 1.3 and matters(cost_ms, usual_ms):
                message = (
                    f"Products in {name} take {ms(total_ms)} of each call. On this CPU, the longest of them takes "
                    f"{slowdown:.1f} times as long as in float32."
                )
                yield Cause("precision", cost_ms, location, message, "Convert the model and its inputs with .float().")


def numpy_precision(profiles: list[Profile], usual_ms: float) -> Iterator[Cause]:
    total_ms = min(usual_ms, median(sum(profile.sampler.float64_ms.values()) for profile in profiles))
    # A vector register holds half as many numbers in float64.
    if matters(total_ms / 2, usual_ms):
        lines_ms = max((profile.sampler.float64_ms for profile in profiles), key=len)
        message = f"NumPy's products in float64 take {ms(total_ms)} of each call. In float32, they take about half."
        advice = "Convert the weights and the inputs with .astype(numpy.float32). One array in float64 widens the rest."
        yield Cause("precision", total_ms / 2, str(max(lines_ms, key=lines_ms.__getitem__)), message, advice)
