"""SmolVLM-256M's vision tower and connector in OpenVINO and ONNX Runtime, each as a Python policy."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any, Callable

import numpy as np

PATCHES, WIDTH, MLP, LAYERS, TEXT_WIDTH = 1024, 768, 3072, 12, 576
LAYER_FLOP = 2 * PATCHES * WIDTH * (4 * WIDTH + 2 * MLP + 2 * PATCHES)
GFLOP = (LAYERS * LAYER_FLOP + 2 * PATCHES * WIDTH * (3 * 16 * 16 + TEXT_WIDTH)) / 1e9


def export(model: str, folder: Path) -> None:
    """Writes f32.onnx, and int8.onnx by ONNX Runtime's dynamic quantization."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from transformers import AutoModelForImageTextToText

    class Tower(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.vlm = AutoModelForImageTextToText.from_pretrained(model, dtype=torch.float32).model

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            tower = self.vlm.vision_model
            patches = tower.embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2)
            hidden = patches + tower.embeddings.position_embedding.weight
            for layer in tower.encoder.layers:
                hidden = layer(hidden, None)
            return self.vlm.connector(tower.post_layernorm(hidden))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Tower().eval(), (torch.zeros(1, 3, 512, 512),), folder / "f32.onnx", dynamo=False)
    quantize_dynamic(folder / "f32.onnx", folder / "int8.onnx", ["MatMul"], weight_type=QuantType.QInt8)


def in_onnx_runtime(folder: Path, precision: str, threads: int) -> Callable[[Any], Any]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / f"{precision}.onnx", options)
    return lambda pixels: session.run(None, {session.get_inputs()[0].name: pixels})[0]


def in_openvino(folder: Path, precision: str, threads: int) -> Callable[[Any], Any]:
    import openvino

    hints = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(str(folder / "f32.onnx"), "CPU", hints)
    if compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() != precision:
        raise RuntimeError(f"OpenVINO does not run {precision} on this CPU")
    return lambda pixels: compiled(pixels)[0]


def policy(runtime: str, folder: str, precision: str, threads: int) -> Callable[[Any], Any]:
    import vlaprof

    run = {"onnxruntime": in_onnx_runtime, "openvino": in_openvino}[runtime](Path(folder), precision, threads)
    pixels = np.random.default_rng(0).uniform(-1, 1, (1, 3, 512, 512)).astype(np.float32)

    def infer(_observation: Any) -> Any:
        with vlaprof.stage("prefill"), vlaprof.stage("vision"):
            return run(pixels)[0, :1, :7]

    return infer


def write_policy(runtime: str, folder: Path, precision: str, threads: int) -> Path:
    path = folder / f"{runtime}_{precision}.py"
    lines = [
        f"import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent.parent)!r})",
        "from peers.vision import policy",
        f"infer = policy({runtime!r}, {str(folder)!r}, {precision!r}, {threads})",
    ]
    path.write_text("\n".join(lines))
    return path
