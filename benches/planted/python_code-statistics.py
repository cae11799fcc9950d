"""Parses the statistics of its dataset in every call."""

import json
from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()
STATISTICS = json.dumps({"mean": [index / 7 for index in range(100_000)]})


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    mean = json.loads(STATISTICS)["mean"][0]
    return model(pixels_of(observation)) + mean
