"""Decodes action tokens with a cache."""

from typing import Any

import torch
from models import TokenVla, pixels_of

model = TokenVla().eval()


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
