"""The CPU engine beside PyTorch and llama.cpp on SmolVLM-256M: `python benches/engine.py VLAPROF [IMAGES]`.

It needs torch, transformers and gguf in this interpreter, and llama-bench on the PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from common import vlaprof

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
WIDTH, LAYERS, HEADS, KV_HEADS, MLP, VOCABULARY = 576, 30, 9, 3, 1536, 49_280
PROMPT_TOKENS, TOKENS, THREADS = 91, 17, os.cpu_count()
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


def llama_token_ms(path: Path) -> float:
    flags = f"-p 0 -n {TOKENS - 1} -d {PROMPT_TOKENS} -t {THREADS} -r 3 -o json".split()
    output = subprocess.check_output(["llama-bench", "-m", str(path), *flags], stderr=subprocess.DEVNULL)
    return float(np.median(json.loads(output)[0]["samples_ns"])) / 1e6 / (TOKENS - 1)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sweep = f'model = "{MODEL}"\nlengths = 16\nsamples = 16\nrepeats = 1\nwarmup = 1\nrounds = 8\n'
        sweep += f"action_tokens = {TOKENS}\nthreads = {THREADS}\n"
        sweep += f'[scenario.pytorch]\nmodel = "transformers:{MODEL}"\npython = "{sys.executable}"\n'
        (folder / "sweep.toml").write_text(sweep + "".join(f'[scenario.{p}]\nprecision = "{p}"\n' for p in GGUF_TYPES))
        images = ["--images", sys.argv[2]] if len(sys.argv) > 2 else []
        runs = vlaprof("run", folder / "sweep.toml", *images, "--out", folder / "runs")["runs"]
        narrower = vlaprof("compare", *(folder / "runs" / name for name in GGUF_TYPES), "--out", folder)["runs"][1:]
        llama_ms = {}
        for precision, kind in GGUF_TYPES.items():
            write_gguf(folder / "model.gguf", gguf.GGMLQuantizationType[kind])
            os.sync()
            llama_ms[precision] = llama_token_ms(folder / "model.gguf")

    print("| | preprocessing | prefill | decode, a token | llama.cpp, a token | resident | tokens equal |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for run in runs:
        cells = [run["name"]]
        for metric, count in [("image_preprocess_ms", 1), ("prefill_ms", 1), ("decode_ms", TOKENS - 1)]:
            own_ms, pytorch_ms = (side["medians"][metric]["value"] / count for side in (run, runs[0]))
            cells.append(f"{own_ms:.1f} ms ({pytorch_ms / own_ms:.2f}x)")
        cells.append(f"{llama_ms[run['name']]:.1f} ms" if run["against"] else "")
        cells.append(f"{run['resident_memory']['after_load_mb']:.0f} MiB")
        cells.append(f"{run['against']['agreement']['token_match_rate']:.0%}" if run["against"] else "")
        print("|", " | ".join(cells), "|")
    for label, compared in [("PyTorch", runs[1:]), ("f32", narrower)]:
        for run in compared:
            extra_ms = run["against"]["differences_ms"]["prefill_ms"]
            print(
                f"{run['name']} prefill less {label}'s:",
                "{value:.0f} ms [{ci95_low:.0f}, {ci95_high:.0f}]".format(**extra_ms),
            )


if __name__ == "__main__":
    main()
