"""Denoises a chunk of actions."""

from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
