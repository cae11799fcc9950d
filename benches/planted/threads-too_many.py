"""Has far more threads than cores."""

import os
from typing import Any

import torch
from models import TokenVla, pixels_of

model = TokenVla().eval()
torch.set_num_threads(8 * (os.cpu_count() or 1))


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
