"""Makes the SmolVLM and OpenVLA-OFT fixtures, with the outputs that transformers and timm give for them.

pip install torch timm transformers pillow && python scripts/make_model_fixtures.py
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
BASE = FIXTURES / "openvla"
CHUNK, ACTION_SIZE, STATE_SIZE = 8, 7, 8


def randomise(module: torch.nn.Module) -> None:
    """Default values hide mistakes: biases are 0, and norms are neutral."""
    for name, parameter in module.named_parameters():
        is_factor = parameter.ndim == 1 and name.endswith("weight")
        spread = 0.2 if parameter.ndim == 1 else parameter[0].numel() ** -0.5
        parameter.copy_((torch.randn_like(parameter) * spread + is_factor).bfloat16())


def write_cases(folder: Path, cases: list[dict[str, Any]]) -> None:
    (folder / "expected.json").write_text(json.dumps({"cases": cases}) + "\n")


def pixels(path: Path, side: int, resample: Image.Resampling) -> Any:
    return torch.tensor(np.array(Image.open(path).convert("RGB").resize((side, side), resample))).permute(2, 0, 1) / 255


def make_smolvlm(folder: Path) -> None:
    backbone = FIXTURES / "smolvla/vlm"
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(backbone / name, folder / name)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.pad_token_id = 2
    model = transformers.AutoModelForImageTextToText.from_config(config).float().eval()
    randomise(model)
    save_file({name: value.bfloat16() for name, value in model.state_dict().items()}, folder / "model.safetensors")
    tokenizer, cases = Tokenizer.from_file(str(folder / "tokenizer.json")), []
    for image, instruction in [("frame0.png", "Pick up the red block."), ("frame1.png", "Put 12 crêpes on the plate")]:
        edge = "<fake_token_around_image>"
        prompt = f"<|im_start|>User:{edge}<global-img>{'<image>' * 64}{edge}{instruction}<end_of_utterance>\nAssistant:"
        ids, tokens = tokenizer.encode(prompt).ids, []
        frame = pixels(BASE / image, 512, Image.Resampling.LANCZOS)[None, None] * 2 - 1
        output = model(input_ids=torch.tensor([ids]), pixel_values=frame, use_cache=True)
        for _ in range(7):
            tokens.append(int(output.logits[0, -1].argmax()))
            output = model(
                input_ids=torch.tensor([tokens[-1:]]), past_key_values=output.past_key_values, use_cache=True
            )
        cases.append(
            {"images": [f"../openvla/{image}"], "instruction": instruction, "input_ids": ids, "tokens": tokens}
        )
    write_cases(folder, cases)


def under(weights: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): value.float() for name, value in weights.items() if name.startswith(prefix)}


def tower(timm_name: str, weights: dict[str, Any]) -> Any:
    width, depth = weights["pos_embed"].shape[2], len([name for name in weights if name.endswith("norm1.bias")])
    ratio = (weights["blocks.0.mlp.fc1.bias"].numel() + 0.5) / width
    model = timm.create_model(timm_name, img_size=224, num_classes=0, embed_dim=width, depth=depth, mlp_ratio=ratio)
    model.load_state_dict({name.replace("scale_factor", "gamma"): value for name, value in weights.items()})
    return model.eval()


def make_oft(folder: Path) -> None:
    """The heads and the statistics only; the test lays them over the OpenVLA fixture."""
    nn, functional = torch.nn, torch.nn.functional
    weights = {name: value for shard in BASE.glob("*.safetensors") for name, value in load_file(shard).items()}
    config = json.loads((BASE / "config.json").read_text())
    normalisations = json.loads((BASE / "preprocessor_config.json").read_text())["tvf_normalize_params"]
    prefixes = ["vision_backbone.featurizer.", "vision_backbone.fused_featurizer."]
    towers = [tower(name, under(weights, prefix)) for name, prefix in zip(config["timm_model_ids"], prefixes)]
    llama = transformers.LlamaModel(transformers.LlamaConfig(**config["text_config"])).float().eval()
    llama.load_state_dict(under(weights, "language_model.model."))
    width, projector = llama.config.hidden_size, under(weights, "projector.")

    blocks = [nn.ModuleDict({"ffn": nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))}) for _ in range(2)]
    head: Any = nn.ModuleDict(
        {
            "layer_norm1": nn.LayerNorm(ACTION_SIZE * width),
            "fc1": nn.Linear(ACTION_SIZE * width, width),
            "mlp_resnet_blocks": nn.ModuleList(blocks),
            "layer_norm2": nn.LayerNorm(width),
            "fc2": nn.Linear(width, ACTION_SIZE),
        }
    )
    proprio = nn.ModuleDict({"fc1": nn.Linear(STATE_SIZE, width), "fc2": nn.Linear(width, width)})
    for module, part, prefix in [(head, "action_head", "module.model."), (proprio, "proprio_projector", "module.")]:
        randomise(module)
        stored = {prefix + name: value.bfloat16() for name, value in module.state_dict().items()}
        torch.save(stored, folder / f"{part}--1000_checkpoint.pt")
    action = config["norm_stats"]["fractal20220817_data"]["action"]
    bounds = {"q01": [-0.5] * STATE_SIZE, "q99": [0.25 * (index + 1) for index in range(STATE_SIZE)]}
    (folder / "dataset_statistics.json").write_text(json.dumps({"bench": {"action": action, "proprio": bounds}}) + "\n")

    def see(image: str) -> Any:
        frame, features = pixels(BASE / image, 224, Image.Resampling.BICUBIC), []
        for model, terms in zip(towers, normalisations):
            mean, deviation = (torch.tensor(terms[key])[:, None, None] for key in ("mean", "std"))
            features += model.get_intermediate_layers(((frame - mean) / deviation)[None], [len(model.blocks) - 2])
        tokens = torch.cat(features, 2)[0]
        for layer in ("fc1", "fc2", "fc3"):
            tokens = functional.linear(tokens, projector[f"{layer}.weight"], projector[f"{layer}.bias"])
            tokens = tokens if layer == "fc3" else functional.gelu(tokens)
        return tokens

    cases = []
    for index, case in enumerate(json.loads((BASE / "expected.json").read_text())["cases"]):
        # The towers built here must be upstream's, whose projected patches the OpenVLA fixture holds.
        np.testing.assert_allclose(see(case["images"][0])[0, :16], case["debug"]["projected_patches"], atol=1e-3)
        images, state = [f"frame{index}.png", f"frame{(index + 1) % 3}.png"], torch.randn(STATE_SIZE)
        low, high = (torch.tensor(bounds[key]) for key in ("q01", "q99"))
        normalised = (2 * (state - low) / (high - low + 1e-8) - 1).clamp(-1, 1)
        text = llama.embed_tokens(torch.tensor([*case["input_ids"], 2]))
        state_token = proprio["fc2"](functional.gelu(proprio["fc1"](normalised)))[None]
        placeholders = torch.zeros(CHUNK * ACTION_SIZE, width)
        sequence = torch.cat([text[:1], *map(see, images), state_token, text[1:-1], placeholders, text[-1:]])[None]
        # Without a 4-D mask, transformers would silently attend causally.
        unmasked = torch.zeros(1, 1, sequence.shape[1], sequence.shape[1])
        hidden = llama(inputs_embeds=sequence, attention_mask=unmasked).last_hidden_state[0]
        causal = llama(inputs_embeds=sequence).last_hidden_state[0]
        assert not torch.allclose(hidden[0], causal[0], atol=1e-3)
        rows = head["fc1"](head["layer_norm1"](hidden[-len(placeholders) - 2 : -2].reshape(CHUNK, -1))).relu()
        for block in blocks:
            rows = rows + block["ffn"](rows).relu()
        rows = head["fc2"](head["layer_norm2"](rows)).double().numpy()
        first, last = np.array(action["q01"]), np.array(action["q99"])
        actions = np.where(action["mask"], (rows + 1) / 2 * (last - first + 1e-8) + first, rows)
        inputs = {"images": images, "instruction": case["instruction"], "state": state.tolist()}
        cases.append({**inputs, "input_ids": case["input_ids"], "actions": actions.tolist()})
    write_cases(folder, cases)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name, make in [("smolvlm", make_smolvlm), ("openvla-oft", make_oft)]:
        torch.manual_seed(7)
        (FIXTURES / name).mkdir(exist_ok=True)
        make(FIXTURES / name)
