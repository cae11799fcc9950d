"""Has a logging thread that never sleeps."""

import threading
from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()


def log_forever() -> None:
    while True:
        repr(list(range(100)))


threading.Thread(target=log_forever, name="logger", daemon=True).start()


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
