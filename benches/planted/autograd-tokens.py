"""Leaves autograd on."""

from typing import Any

from models import TokenVla, pixels_of

model = TokenVla().eval()


def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
