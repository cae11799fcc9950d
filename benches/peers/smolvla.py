"""A checkpoint of SmolVLA's full size with two cameras and random weights, made by LeRobot."""

from pathlib import Path

JOINTS = 6


def write_checkpoint(folder: Path) -> Path:
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

    checkpoint = folder / "smolvla"
    config = make_policy_config("smolvla", device="cpu", load_vlm_weights=False, pad_language_to="max_length")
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
