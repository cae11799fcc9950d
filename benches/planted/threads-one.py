"""Uses one thread, as a data loader's worker would."""

from typing import Any

import torch
from models import FlowVla, pixels_of

model = FlowVla().eval()
torch.set_num_threads(1)


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Any:
    return model(pixels_of(observation))
