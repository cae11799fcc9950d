"""A checkpoint of SmolVLA's full size with two cameras and random weights, made by LeRobot."""

from pathlib import Path

# The published backbone, SmolVLM2-500M, has SmolVLM-256M's tower and these sizes of text.
TEXT_SIZES = {"hidden_size": 960, "num_attention_heads": 15, "num_key_value_heads": 5, "intermediate_size": 2560}
JOINTS = 6


def write_checkpoint(small_backbone: str, folder: Path) -> Path:
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
    from transformers import AutoConfig, AutoProcessor

    backbone, checkpoint = folder / "backbone", folder / "smolvla"
    sizes = AutoConfig.from_pretrained(small_backbone)
    sizes.text_config.update(TEXT_SIZES)
    sizes.save_pretrained(backbone)
    AutoProcessor.from_pretrained(small_backbone).save_pretrained(backbone)

    config = make_policy_config("smolvla", device="cpu", vlm_model_name=str(backbone), pad_language_to="max_length")
    camera = PolicyFeature(FeatureType.VISUAL, (3, 480, 640))
    config.input_features = {f"observation.images.camera{number}": camera for number in (1, 2)}
    config.input_features["observation.state"] = PolicyFeature(FeatureType.STATE, (JOINTS,))
    config.output_features = {"action": PolicyFeature(FeatureType.ACTION, (JOINTS,))}
    unit = {"mean": torch.zeros(JOINTS), "std": torch.ones(JOINTS)}
    processors = make_pre_post_processors(config, dataset_stats={"observation.state": unit, "action": unit})
    torch.manual_seed(0)
    for part in (get_policy_class("smolvla")(config).float(), *processors):
        part.save_pretrained(checkpoint)
    return checkpoint
