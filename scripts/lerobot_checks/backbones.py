"""Tiny, random stand-ins for what a policy would fetch from the hub. A folder with a hub id's name takes its place."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from .robot import FIXTURES
from .shrink import VOCABULARY

PALIGEMMA = "google/paligemma-3b-pt-224"
COSMOS = "nvidia/Cosmos-Reason2-2B"
LAYERS: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
# The FAST tokenizer is code on the hub. This one reads each token as one coefficient.
FAST_CODE = """
import shutil

class Tokens:
    def decode(self, tokens):
        return "".join(chr(int(token) % 64) for token in tokens)

class Fast:
    bpe_tokenizer, min_token, scale = Tokens(), -32, 10

    @classmethod
    def register_for_auto_class(cls):
        pass

    @classmethod
    def from_pretrained(cls, folder, **_):
        processor = cls()
        processor.folder = folder
        return processor

    def save_pretrained(self, folder):
        shutil.copytree(self.folder, folder)
"""
QWEN_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
QWEN_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>{% endfor %}"
)


def smolvlm() -> None:
    shutil.copytree(FIXTURES / "smolvla/vlm", "vlm")


def tokenizer(name: str = "tokenizer") -> None:
    shutil.copytree(FIXTURES / "pi05/tokenizer", name)


def paligemma() -> None:
    tokenizer(PALIGEMMA)


def fast() -> None:
    paligemma()
    Path("fast").mkdir()
    Path("fast/fast.py").write_text(FAST_CODE)
    Path("fast/processor_config.json").write_text(json.dumps({"auto_map": {"AutoProcessor": "fast.Fast"}}))


def clip() -> None:
    from transformers import CLIPConfig, CLIPModel

    text, vision = {**LAYERS, "vocab_size": VOCABULARY}, {**LAYERS, "image_size": 32, "patch_size": 16}
    tokenizer("clip")
    CLIPModel(CLIPConfig(text_config=text, vision_config=vision)).save_pretrained("clip")


def qwen_tokenizer() -> tuple[Any, dict[str, int]]:
    """With the ids that a Qwen config names."""
    from transformers import AutoTokenizer

    words = AutoTokenizer.from_pretrained(FIXTURES / "pi05/tokenizer")
    words.add_tokens(QWEN_TOKENS, special_tokens=True)
    words.chat_template = QWEN_TEMPLATE
    names = ["vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id"]
    return words, dict(zip(names, words.convert_tokens_to_ids(QWEN_TOKENS[2:])))


def qwen_text() -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    ids = {"vocab_size": 512, "bos_token_id": 2, "eos_token_id": 1}
    return {**LAYERS, **ids, "num_key_value_heads": 1, "head_dim": 16, "rope_parameters": rope}


def qwen3(name: str = "qwen") -> None:
    import transformers

    words, ids = qwen_tokenizer()
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config=qwen_text(), vision_config={**vision, "deepstack_visual_indexes": [0]}, **ids
    )
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(name)
    images, videos = transformers.Qwen2VLImageProcessor(patch_size=16), transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(images, words, videos, chat_template=QWEN_TEMPLATE).save_pretrained(name)


def qwen25() -> None:
    import transformers

    words, ids = qwen_tokenizer()
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen2_5_VLConfig(
        text_config=qwen_text(), vision_config={**vision, "fullatt_block_indexes": [1]}, **ids
    )
    transformers.Qwen2_5_VLForConditionalGeneration(config).save_pretrained("qwen")
    images, videos = transformers.Qwen2VLImageProcessor(), transformers.Qwen2VLVideoProcessor()
    transformers.Qwen2_5_VLProcessor(images, words, videos, chat_template=QWEN_TEMPLATE).save_pretrained("qwen")


def wall_x() -> None:
    import transformers
    from lerobot.policies.wall_x import modeling_wall_x as modeling

    qwen25()
    processor = transformers.AutoProcessor.from_pretrained("qwen")
    processor.tokenizer.add_tokens(["<|action|>", "<|propri|>", "<|action_fast|>"], special_tokens=True)
    expert, joints = {"hidden_size": 32, "intermediate_size": 64, "hidden_act": "silu"}, {"arm": 20}
    mixture = {"num_experts": 2, "experts": [expert] * 2, "dim_inputs": [32, 32], "mlp_moe": True, "dof_config": joints}
    base = json.loads(Path("qwen/config.json").read_text())
    base["text_config"].update(mixture, vocab_size=len(processor.tokenizer))
    config = modeling.Qwen2_5_VLConfig(**base, agent_pos_config=joints, attn_implementation="eager")
    modeling.Qwen2_5_VLMoEForAction(config, processor=processor).save_pretrained("wall", save_original_format=False)
    processor.save_pretrained("wall")


def molmo() -> None:
    from lerobot.policies.molmoact2.molmoact2_hf_model import configuration_molmoact2, modeling_molmoact2
    from transformers import Qwen2Tokenizer

    marks = {
        "image_start_token_id": "<im_start>",
        "image_end_token_id": "<im_end>",
        "image_patch_id": "<im_patch>",
        "image_col_id": "<im_col>",
        "image_low_res_id": "<im_low>",
        "low_res_image_start_token_id": "<low_res_im_start>",
        "frame_start_token_id": "<frame_start>",
        "frame_end_token_id": "<frame_end>",
        "action_output_token_id": "<action_output>",
        "action_start_token_id": "<action_start>",
        "action_end_token_id": "<action_end>",
    }
    words = Qwen2Tokenizer.from_pretrained(FIXTURES / "smolvla/vlm")
    words.add_tokens([*marks.values(), "<|image|>", "<|video|>"], special_tokens=True)
    layers = {**LAYERS, "num_key_value_heads": 2, "head_dim": 16}
    config = configuration_molmoact2.MolmoAct2Config(
        vit_config={**layers, "image_num_pos": 729},
        adapter_config={**layers, "vit_layers": [-1], "text_hidden_size": 32},
        text_config={**layers, "vocab_size": len(words)},
        action_expert_config={"hidden_size": 32, "num_layers": 2, "num_heads": 2},
        **{name: words.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    modeling_molmoact2.MolmoAct2ForConditionalGeneration(config).save_pretrained("molmo")
    words.save_pretrained("molmo")
    Path("molmo/processor_config.json").write_text(json.dumps({"image_processor": {"crop_mode": "resize"}}))


def internvl() -> None:
    import transformers

    words, _ = qwen_tokenizer()
    words.add_tokens(["<img>", "</img>", "<IMG_CONTEXT>"], special_tokens=True)
    config = transformers.InternVLConfig(
        text_config={**LAYERS, "model_type": "qwen2", "vocab_size": 512, "num_key_value_heads": 1},
        vision_config={**LAYERS, "image_size": [56, 56]},
        image_token_id=words.convert_tokens_to_ids("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    transformers.InternVLForConditionalGeneration(config).save_pretrained("internvl")
    words.save_pretrained("internvl")


def groot() -> None:
    from lerobot.policies.groot.groot_n1_7 import GR00TN17, GR00TN17Config

    # The processor is always Cosmos's. A backbone of that name would be built at its true size.
    qwen3(COSMOS)
    qwen3()
    attention = {"positional_embeddings": None, "num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16}
    config = GR00TN17Config(
        model_name="qwen",
        backbone_embedding_dim=32,
        hidden_size=32,
        input_embedding_dim=32,
        diffusion_model_cfg={**attention, "norm_type": "ada_norm", "output_dim": 32, "interleave_self_attention": True},
        vl_self_attention_cfg=attention,
    )
    GR00TN17(config).save_pretrained("groot")
