"""One reason why a policy is slow."""

from __future__ import annotations

from typing import Iterable, NamedTuple

# Anything smaller is not worth a user's time.
LEAST_SHARE = 0.1
LEAST_MS = 0.5


class Cause(NamedTuple):
    """The keys of an entry of `causes` in summary.json."""

    code: str
    cost_ms: float | None
    location: str | None
    message: str
    advice: str
    is_tried: bool = False


def matters(cost_ms: float, usual_ms: float) -> bool:
    return cost_ms >= max(LEAST_MS, LEAST_SHARE * usual_ms)


def ms(value: float) -> str:
    return f"{value:.1f} ms" if value >= 10 else f"{value:.2f} ms"


def median(values: Iterable[float]) -> float:
    import numpy

    return float(numpy.median(list(values)))
