"""llama.cpp decoding a language model of SmolVLM-256M's shapes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np

WIDTH, LAYERS, HEADS, KV_HEADS, MLP, VOCABULARY = 576, 30, 9, 3, 1536, 49_280
PROMPT_TOKENS = 91
GGUF_TYPES = {"f32": "F32", "f16": "F16", "bf16": "BF16", "int8": "Q8_0"}


def write_gguf(path: Path, kind: Any) -> None:
    """The language model's shapes, with random weights."""
    writer, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(7)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(MLP)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    key_shape = (WIDTH // HEADS * KV_HEADS, WIDTH)
    layer = {"attn_q": (WIDTH, WIDTH), "attn_k": key_shape, "attn_v": key_shape, "attn_output": (WIDTH, WIDTH)}
    layer |= {"ffn_gate": (MLP, WIDTH), "ffn_up": (MLP, WIDTH), "ffn_down": (WIDTH, MLP)}
    shapes = {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    for name, shape in {**shapes, "token_embd": (VOCABULARY, WIDTH), "output": (VOCABULARY, WIDTH)}.items():
        weights = 0.02 * rng.standard_normal(shape, np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    for name in ["output_norm", *(f"blk.{index}.{norm}_norm" for index in range(LAYERS) for norm in ("attn", "ffn"))]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def token_ms(folder: Path, precision: str, tokens: int, threads: int) -> float:
    path = folder / "model.gguf"
    write_gguf(path, gguf.GGMLQuantizationType[GGUF_TYPES[precision]])
    # Or the file would be written out while it is timed.
    os.sync()
    flags = f"-p 0 -n {tokens} -d {PROMPT_TOKENS} -t {threads} -r 5 -o json".split()
    output = subprocess.check_output(["llama-bench", "-m", str(path), *flags], stderr=subprocess.DEVNULL)
    return float(np.median(json.loads(output)[0]["samples_ns"])) / 1e6 / tokens
