"""Took its data type from a NumPy array."""

from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().double().eval()


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation).double())
