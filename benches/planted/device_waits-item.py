"""Clips its actions one number at a time."""

from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    actions = model(pixels_of(observation)).repeat(20, 1)
    return [[max(-1.0, min(1.0, value.item())) for value in row] for row in actions][:50]
