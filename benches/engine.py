"""The CPU engine beside other runtimes: `python benches/engine.py VLAPROF [vision] [avx2] [decode] [smolvla] [burn]`.

It needs lerobot[smolvla], onnx, onnxruntime, openvino and gguf in this interpreter, and llama-bench on the PATH.
`pip install --no-deps openvino` leaves out its telemetry. It fails if any peer beats the floor that vlaprof prints.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from common import vlaprof
from peers import llama, smolvla, vision
from turns import Measured, take_turns

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
THREADS, DECODED_TOKENS = os.cpu_count() or 1, 16
TURNS = {"lengths": 16, "samples": 12, "repeats": 1, "warmup": 1, "rounds": 4, "threads": THREADS}
ARITHMETICS = vlaprof("devices")["devices"][0]["arithmetics"]
# Each peer's name, its time, and the floor for that work.
floors: list[tuple[str, float, float]] = []


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *rows]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def in_python(model: str) -> dict[str, Any]:
    return {"model": model, "python": sys.executable}


def each_arithmetic(model: str, **keys: Any) -> dict[str, dict[str, Any]]:
    return {name: {"model": model, "arithmetic": name, **keys} for name in ARITHMETICS}


def share_of_ceiling(run: Measured, stage: str) -> str:
    return f"{run.roofline(stage)['share_of_limit']:.0%}"


def time_vision(scratch: Path) -> None:
    vision.export(MODEL, scratch)
    wanted = [("openvino", "f32"), ("onnxruntime", "f32"), ("openvino", "bf16"), ("onnxruntime", "int8")]
    peers = {f"{runtime}-{name}": (runtime, name) for runtime, name in wanted if name in ARITHMETICS}
    scenarios = each_arithmetic(MODEL, action_tokens=2)
    for peer, (runtime, name) in peers.items():
        scenarios[peer] = in_python(f"python:{vision.write_policy(runtime, scratch, name, THREADS)}")
    runs = take_turns(scratch, TURNS, scenarios)
    rows = []
    for peer, (_, name) in peers.items():
        ours, theirs, prefill = runs[name], runs[peer], runs[name].roofline("prefill")
        floors.append((peer, theirs.median_ms("vision"), prefill["least_ms"] * vision.GFLOP / prefill["gflop"]))
        times = [f"{run.median_ms('vision'):.0f} ms" for run in (theirs, ours)]
        rows.append([peer, *times, ours.speed_over(theirs, "vision")])
    print_table(["vision tower", "the peer", "vlaprof", "speed"], rows)
    print_prefill({name: runs[name] for name in ARITHMETICS})


def print_prefill(runs: dict[str, Measured]) -> None:
    def row(name: str, run: Measured) -> list[str]:
        unit, ceiling = run.summary["policy"]["cpu_instructions"], run.summary["device_limits"]["gemm_gflop_per_sec"]
        speed, share = run.speed_over(runs["f32"], "prefill"), share_of_ceiling(run, "prefill")
        return [f"{name}, {unit}", f"{run.median_ms('prefill'):.0f} ms", speed, f"{share} of {ceiling:.0f} GFLOP/s"]

    print_table(["arithmetic", "prefill", "speed", "ceiling"], [row(name, run) for name, run in runs.items()])


def time_avx2(scratch: Path) -> None:
    scenarios = {name: {"model": MODEL, "arithmetic": name, "action_tokens": 2} for name in ("f32", "int8")}
    with mock.patch.dict(os.environ, VLAPROF_CPU_VECTORS="avx2"):
        print_prefill(take_turns(scratch, TURNS, scenarios))


def time_decode(scratch: Path) -> None:
    scenarios = {"pytorch": in_python(f"transformers:{MODEL}")}
    scenarios |= {f"{name}-weights": {"model": MODEL, "precision": name} for name in ("f16", "bf16", "int8")}
    runs = take_turns(scratch, {**TURNS, "action_tokens": DECODED_TOKENS + 1}, scenarios | each_arithmetic(MODEL))
    llama_ms = {name: llama.token_ms(scratch, name, DECODED_TOKENS, THREADS) for name in llama.GGUF_TYPES}
    pytorch, rows = runs["pytorch"], []
    for name, run in runs.items():
        row = [name]
        for stage, count in [("image_preprocess", 1), ("prefill", 1), ("decode", DECODED_TOKENS)]:
            row.append(f"{run.median_ms(stage) / count:.1f} ms, {run.speed_over(pytorch, stage)}")
        row.append(f"{run.summary['resident_memory']['after_load_mb']:.0f} MiB")
        if run is pytorch:
            rows.append([*row, "", ""])
            continue
        decode, token_ms = run.roofline("decode"), llama_ms[run.summary["policy"]["precision"]]
        rate, bandwidth = (
            1000 * decode["gb"] / run.median_ms("decode"),
            run.summary["device_limits"]["memory_gb_per_sec"],
        )
        rows.append([*row, f"{rate / bandwidth:.0%} of {bandwidth:.1f} GB/s", f"{token_ms:.1f} ms"])
        floors.append((f"llama.cpp beside {name}", token_ms, decode["least_ms"] / DECODED_TOKENS))
    for stage in ("prefill", "decode"):
        floors.append((f"pytorch's {stage}", pytorch.median_ms(stage), runs["f32"].roofline(stage)["least_ms"]))
    print_table(["", "preprocessing", "prefill", "decode, a token", "resident", "bandwidth", "llama.cpp"], rows)


def time_smolvla(scratch: Path) -> None:
    checkpoint = smolvla.write_checkpoint(scratch)
    # Left alone, LeRobot runs the language layers in bf16, which is far slower on a CPU without it.
    peer = {**in_python(f"lerobot:{checkpoint}"), "precision": "f32"}
    # It takes over a minute to load, in every round.
    turns = {**TURNS, "samples": 8, "rounds": 2}
    runs = take_turns(scratch, turns, {"lerobot": peer} | each_arithmetic(str(checkpoint)))
    lerobot, rows = runs["lerobot"], []
    for name, run in runs.items():
        times = [f"{run.median_ms(stage):.0f} ms" for stage in ("e2e", "prefill", "decode")]
        share = "" if run is lerobot else share_of_ceiling(run, "decode")
        rows.append([name, *times, share, run.speed_over(lerobot, "e2e")])
    for stage in ("prefill", "decode"):
        floors.append((f"lerobot's {stage}", lerobot.median_ms(stage), runs["f32"].roofline(stage)["least_ms"]))
    print_table(["SmolVLA", "step", "prefill", "denoising", "its share of the ceiling", "speed"], rows)


def time_burn(scratch: Path) -> None:
    scenarios = {name: {"model": MODEL, "kernels": name} for name in ("own", "burn")}
    runs = take_turns(scratch, {**TURNS, "action_tokens": DECODED_TOKENS + 1}, scenarios)
    own, burn, rows = runs["own"], runs["burn"], []
    for stage in ("prefill", "decode", "e2e"):
        rows.append([stage, *(f"{run.median_ms(stage):.0f} ms" for run in (burn, own)), own.speed_over(burn, stage)])
    print_table(["", "burn's kernels", "own kernels", "speed"], rows)


def main() -> None:
    parts = {
        "vision": time_vision,
        "avx2": time_avx2,
        "decode": time_decode,
        "smolvla": time_smolvla,
        "burn": time_burn,
    }
    if not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
    print_table(["peer", "ms", "the floor"], [[peer, f"{ms:.1f}", f"{floor:.1f}"] for peer, ms, floor in floors])
    beaten = [peer for peer, ms, floor_ms in floors if ms < floor_ms]
    if beaten:
        sys.exit(f"the floor is no floor: it was beaten by {', '.join(beaten)}")


if __name__ == "__main__":
    main()
