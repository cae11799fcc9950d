"""OpenVLA-7B's shapes in timm and transformers, with random bf16 weights: the PyTorch peer of benches/cuda.toml.

Upstream's own wrapper needs older versions of both than LeRobot allows.
"""

from typing import Any

import timm
import torch
import transformers
import vlaprof
from PIL import Image
from torchvision.transforms.functional import to_tensor

DEVICE = "cuda"
TOWERS = ["vit_large_patch14_reg4_dinov2", "vit_so400m_patch14_siglip_224"]
TEMPLATE_TOKENS = 15
parts: dict[str, Any] = {}


def load() -> None:
    nn = torch.nn
    torch.set_default_dtype(torch.bfloat16)
    with torch.device(DEVICE):
        parts["towers"] = [timm.create_model(name, img_size=224, num_classes=0).eval() for name in TOWERS]
        layers = [nn.Linear(2176, 8704), nn.GELU(), nn.Linear(8704, 4096), nn.GELU(), nn.Linear(4096, 4096)]
        parts["projector"] = nn.Sequential(*layers)
        parts["llama"] = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32_064)).eval()


def infer(observation: dict[str, Any]) -> Any:
    llama = parts["llama"]
    with vlaprof.stage("tokenize"):
        words = observation["instruction"].replace(",", " ,").split()
        ids = torch.tensor([[len(word) for word in words] + [1] * TEMPLATE_TOKENS])
    with vlaprof.stage("image_preprocess"):
        pixels = to_tensor(Image.fromarray(observation["images"][0]).resize((224, 224)))[None] * 2 - 1
    with torch.inference_mode():
        with vlaprof.stage("host_to_device"):
            ids, pixels = ids.to(DEVICE), pixels.to(DEVICE, torch.bfloat16)
        with vlaprof.stage("prefill"):
            with vlaprof.stage("vision"):
                towers = parts["towers"]
                features = [tower.get_intermediate_layers(pixels, [len(tower.blocks) - 2])[0] for tower in towers]
                patches = parts["projector"](torch.cat(features, 2))
            sequence = torch.cat([patches, llama.get_input_embeddings()(ids)], 1)
            output = llama(inputs_embeds=sequence, use_cache=True, logits_to_keep=1)
            tokens = [output.logits[:, -1:].argmax(-1)]
        with vlaprof.stage("decode"):
            for _ in range(6):
                output = llama(input_ids=tokens[-1], past_key_values=output.past_key_values, use_cache=True)
                tokens.append(output.logits[:, -1:].argmax(-1))
    with vlaprof.stage("postprocess"):
        return torch.cat(tokens, 1).cpu()
