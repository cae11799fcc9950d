"""Leaves autograd on, and detaches the result."""

from typing import Any

from models import FlowVla, pixels_of

model = FlowVla().eval()


def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation)).detach()
