"""Shrinks the networks whose sizes LeRobot fixes in its code, where no config can reach them."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any, Callable

# The sizes of tests/fixtures/pi0 and pi05.
VOCABULARY = 448
GEMMAS = {
    "gemma_2b": SimpleNamespace(width=64, depth=3, mlp_dim=160, num_heads=8, num_kv_heads=1, head_dim=16),
    "gemma_300m": SimpleNamespace(width=32, depth=3, mlp_dim=72, num_heads=8, num_kv_heads=1, head_dim=16),
}


def edit_config_of(network: Any, edit: Callable[[Any], None]) -> None:
    original = network.__init__

    def build(self: Any, config: Any, **keywords: Any) -> None:
        edit(config)
        original(self, config, **keywords)

    network.__init__ = build


def shrink_paligemma(config: Any) -> None:
    config.text_config.vocab_size = config.image_token_index = VOCABULARY
    tower = config.vision_config
    tower.hidden_size, tower.intermediate_size, tower.num_hidden_layers = 48, 104, 2
    tower.projection_dim = config.text_config.hidden_size


def shrink(policy_type: str) -> None:
    policy_type = "pi05" if policy_type == "fineart_vla" else policy_type
    if policy_type not in ("pi0", "pi05", "pi0_fast"):
        return
    from lerobot.policies import pi_gemma

    modeling: Any = importlib.import_module(f"lerobot.policies.{policy_type}.modeling_{policy_type}")
    modeling.get_gemma_config = GEMMAS.__getitem__
    edit_config_of(pi_gemma.PaliGemmaForConditionalGenerationWithPiGemma, shrink_paligemma)
    edit_config_of(pi_gemma.PiGemmaForCausalLM, lambda config: setattr(config, "vocab_size", VOCABULARY))
