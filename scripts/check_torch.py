"""Checks what needs PyTorch and JAX, which the test suite does without: `python scripts/check_torch.py VLAPROF`.

It needs torch, transformers, lerobot and jax in this interpreter, and downloads SmolVLM-256M. check_lerobot.py has the
rest of what concerns LeRobot.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
STAGES = ["tokenize", "image_preprocess", "host_to_device", "prefill", "vision", "decode", "postprocess"]
# JAX returns at once and computes in the background, also on a CPU.
JAX_POLICY = """
import jax, jax.numpy as jnp, vlaprof
work, matrix = jax.jit(lambda x: (x @ x @ x @ x)[0, :7]), jnp.ones((1500, 1500)) / 1500
def load():
    work(matrix).block_until_ready()
def infer(observation):
    with vlaprof.stage("prefill"):
        actions = work(matrix)
    with vlaprof.stage("postprocess"):
        return actions.tolist()
"""
COMPILED_POLICY = """
import torch, vlaprof
graphs = []
def backend(graph, _):
    graphs.append(graph)
    return graph.forward
@torch.compile(backend=backend)
def network(state):
    with vlaprof.stage("prefill"):
        hidden = state.sin()
    with vlaprof.stage("decode"):
        return hidden.tanh()
def infer(observation):
    network(torch.from_numpy(observation["state"]))
    return [len(graphs)]
"""


def act(model: str, *flags: str) -> Any:
    command = [sys.argv[1], "act", "--json", "--python", sys.executable, "--model", model, *flags]
    return json.loads(subprocess.check_output(command))


def assert_every_stage_is_marked(step: Any) -> None:
    assert all(step[f"{stage}_ms"] > 0 for stage in STAGES), step
    assert 0 <= step["unaccounted_ms"] < 0.1 * step["e2e_ms"], step


def assert_layers_add_up(model: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = ["--lengths", "16", "--samples", "5", "--repeats", "1", "--warmup", "1", "--out", folder, *flags]
        command = [sys.argv[1], "run", "--json", "--layers", "--python", sys.executable, "--model", model, *small]
        summary = json.loads(subprocess.check_output(command))
    rows = [row for row in summary["layers"]["rows"] if row["stage"] == "prefill"]
    share = sum(row["ms"] for row in rows) / summary["summary"][0]["prefill_ms_median"]
    products = [row for row in rows if row["operation"] == "aten::linear" and "layers.*" in row["module"]]
    assert abs(share - 1) < 0.1 and sum(row["share"] for row in products) > 0.3, (share, rows)


def main() -> None:
    for frame, instruction in [("frame0.png", "What is on the table?"), ("frame1.png", "Pick up the red block.")]:
        flags = ["--image", str(FIXTURES / "openvla" / frame), "--instruction", instruction]
        ours, theirs = act(SMOLVLM, *flags), act(f"transformers:{SMOLVLM}", *flags)
        assert (ours["input_ids"], ours["tokens"]) == (theirs["input_ids"], theirs["tokens"]), (ours, theirs)
        assert_every_stage_is_marked(theirs)
    print("transformers gives the engine's ids and tokens")

    assert_layers_add_up(f"transformers:{SMOLVLM}")
    print("its layers add up to its prefill")

    case = json.loads((FIXTURES / "smolvla/expected.json").read_text())["cases"][0]
    step = act(f"lerobot:{FIXTURES / 'smolvla'}", "--instruction", case["instruction"])
    assert step["input_ids"] == case["input_ids"] and len(step["actions"]) == 50, step
    assert_every_stage_is_marked(step)
    print("lerobot predicts a whole chunk")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.py").write_text(JAX_POLICY)
        step = act(f"python:{folder}/policy.py")
    assert step["prefill_ms"] > 0.8 * step["e2e_ms"], step
    print("a JAX stage ends when its work does")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.py").write_text(COMPILED_POLICY)
        step = act(f"python:{folder}/policy.py")
    assert step["actions"] == [[1]], step
    print("a function with stages is compiled into one graph")


if __name__ == "__main__":
    main()
