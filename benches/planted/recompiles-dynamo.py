"""Compiles a function that depends on a counter."""

from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()
calls = 0


@torch.compile(backend="eager")
def label(actions: torch.Tensor, name: str) -> torch.Tensor:
    return actions + len(name)


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    global calls
    calls += 1
    return label(model(pixels_of(observation)), f"call {calls // 4}")
