"""Everything that a first run on a GPU has to show: `python scripts/check_card.py VLAPROF OUT`.

It needs a vlaprof built with the GPU's feature, this repository's fixtures, and a Python with torch and NumPy. Each
phase is stopped before eight minutes are over, and writes OUT/phase-N.json as it ends. Phases 3 and 4 go on from
where they stopped if run again. The exit status is 0 only if every phase that was asked for passed.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"
PHASE_S, STOPPING_S = 440, 30
GOLDEN_SETS = ["openvla", "smolvlm", "openvla-oft", "smolvla", "pi0", "pi05"]
# The largest error of an action, as a share of the actions' range.
ACTION_TOLERANCE = {"f32": 0.001, "f16": 0.005, "bf16": 0.04}
# The share of tokens up to the first that differs. The checkpoints are random, so their best logits lie close together.
LEAST_TOKEN_SHARE = {"f32": 1.0, "f16": 0.75, "bf16": 0.5}

Result = dict[str, Any]


class PhaseError(Exception):
    pass


@dataclass
class Phase:
    binary: str
    device: str
    out: Path
    deadline_s: float

    def vlaprof(self, *arguments: object) -> Any:
        """The JSON document of one command. At the deadline it is interrupted, which keeps what it has measured."""
        with subprocess.Popen([self.binary, *map(str, arguments), "--json"], stdout=subprocess.PIPE) as child:
            try:
                output, _ = child.communicate(timeout=max(0.0, self.deadline_s - time.monotonic()))
            except subprocess.TimeoutExpired:
                child.send_signal(signal.SIGINT)
                try:
                    child.communicate(timeout=STOPPING_S)
                except subprocess.TimeoutExpired:
                    child.kill()
                raise PhaseError("its time ran out") from None
        if child.returncode not in (0, 1, 3):
            raise PhaseError(f"`vlaprof {arguments[0]}` ended with status {child.returncode}; its error is above")
        return json.loads(output)

    def describe_device(self) -> Any:
        return self.vlaprof("devices", "--device", self.device)["devices"][0]


def kernels(phase: Phase) -> Result:
    found = phase.vlaprof("devices", "--check", "--device", phase.device)
    return {"passed": found["verdict"] == "pass", **found["devices"][0]}


def act(phase: Phase, model: Path, precision: str, case: dict[str, Any], *more_flags: str) -> Any:
    flags = [*more_flags, *(f"--image={model / image}" for image in case["images"])]
    if "unnorm_key" in case:
        flags.append(f"--unnorm-key={case['unnorm_key']}")
    if "state" in case:
        flags.append("--state=" + ",".join(map(str, case["state"])))
    if "noise" in case:
        (phase.out / "noise.json").write_text(json.dumps(case["noise"]))
        flags.append(f"--noise={phase.out / 'noise.json'}")
    flags += [f"--model={model}", f"--instruction={case['instruction']}"]
    return phase.vlaprof("act", "--device", phase.device, "--precision", precision, *flags)


def token_share(outputs: list[Any], cases: list[Any]) -> float:
    agreeing = 0
    for output, case in zip(outputs, cases):
        is_equal = [found == expected for found, expected in zip(output["tokens"], case["tokens"])]
        agreeing += [*is_equal, False].index(False)
    return agreeing / sum(len(case["tokens"]) for case in cases)


def action_error(output: Any, case: Any) -> float:
    found, expected = ([value for row in side["actions"] for value in row] for side in (output, case))
    if len(found) != len(expected):
        raise PhaseError(f"{len(found)} action values came back, not {len(expected)}")
    return max(abs(one - other) for one, other in zip(found, expected)) / (max(expected) - min(expected))


def golden_set(phase: Phase, model: Path, precision: str, kernel_set: str = "own") -> Result:
    cases = json.loads((model / "expected.json").read_text())["cases"]
    outputs = [act(phase, model, precision, case, f"--kernels={kernel_set}") for case in cases]
    # On CUDA, burn multiplies f32 as TF32, which is as exact as f16.
    if (precision, kernel_set) == ("f32", "burn") and phase.device.startswith("cuda"):
        precision = "f16"
    if "tokens" in cases[0]:
        share = token_share(outputs, cases)
        return {"token_share": share, "passed": share >= LEAST_TOKEN_SHARE[precision]}
    error = max(action_error(output, case) for output, case in zip(outputs, cases))
    return {"action_error": error, "passed": error <= ACTION_TOLERANCE[precision]}


def golden_sets(phase: Phase, kernel_set: str = "own") -> Result:
    # OFT's fixture holds only what it adds to OpenVLA's.
    oft = phase.out / "openvla-oft"
    for name in ["openvla", "openvla-oft"]:
        shutil.copytree(FIXTURES / name, oft, dirs_exist_ok=True)
    device = phase.describe_device()
    if not device["available"]:
        raise PhaseError(device["reason"])
    rows = []
    for precision in [known for known in ACTION_TOLERANCE if known in device["precisions"]]:
        for name in GOLDEN_SETS:
            try:
                result = golden_set(phase, oft if name == oft.name else FIXTURES / name, precision, kernel_set)
            except PhaseError as error:
                result = {"passed": False, "error": str(error)}
            rows.append({"set": name, "precision": precision, **result})
            print(rows[-1], flush=True)
    shutil.rmtree(oft)
    (phase.out / "noise.json").unlink(missing_ok=True)
    return {"passed": all(row["passed"] for row in rows), "gpu": device["name"], "sets": rows}


def golden_sets_on_burns_kernels(phase: Phase) -> Result:
    return golden_sets(phase, "burn")


def summary_of(folder: Path) -> Any:
    """Whatever the verdict, since a card that is too slow is a result. A scenario that cannot run is only skipped."""
    manifest = folder / "run.json"
    if not manifest.exists() or json.loads(manifest.read_text())["status"] != "complete":
        raise PhaseError(f"{folder} is not a complete run")
    summary = json.loads((folder / "reports/summary.json").read_text())
    if any(row["failed_steps"] for row in summary["summary"]):
        raise PhaseError(f"steps failed in {folder}")
    return summary


def models_beside_pytorch(phase: Phase) -> Result:
    peer = {"model": f"python:{ROOT / 'benches/openvla_torch.py'}", "python": sys.executable}
    # One camera and no state, as OpenVLA has, so that the two get the same samples.
    scenarios: dict[str, Result] = {"openvla-7b-pytorch": {**peer, "robot.cameras": ["image"]}}
    for model in ["openvla-7b", "pi05", "smolvla"]:
        scenarios[model] = {"model": model, "weights": "seeded", "device": phase.device}
    scenarios["smolvla-burn"] = {**scenarios["smolvla"], "kernels": "burn", "baseline": "smolvla"}
    for alone in ["pi05", "smolvla"]:
        scenarios[alone]["baseline"] = alone
    lines = ["lengths = 16", "samples = 32", "rounds = 2"]
    for name, settings in scenarios.items():
        lines += ["[[scenario]]", f'name = "{name}"']
        lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    sweep_file, folder = phase.out / "models.toml", phase.out / "models"
    sweep_file.write_text("\n".join(lines) + "\n")
    os.environ["VLAPROF_PEER_DEVICE"] = phase.device if phase.device.startswith("cuda") else "cuda"
    phase.vlaprof("run", sweep_file, "--resume", "--out", folder)
    summaries, errors = {}, []
    for name in scenarios:
        try:
            summaries[name] = summary_of(folder / name)
        except PhaseError as error:
            errors.append(str(error))
    medians_ms = {name: summary["summary"][0]["e2e_ms_median"] for name, summary in summaries.items()}
    warnings = {name: [warning["code"] for warning in found["warnings"]] for name, found in summaries.items()}
    ours = summaries.get("openvla-7b", {}).get("policy", {})
    is_rehearsal = os.environ.get("VLAPROF_PEER_REHEARSAL") == "1" or ours.get("has_wrong_kernels", False)
    is_rehearsal |= ours.get("is_emulated", False)
    # The peer is in bf16 on CUDA.
    is_like_for_like = not is_rehearsal and ours.get("precision") == "bf16" and "openvla-7b-pytorch" in summaries
    speed_up = medians_ms["openvla-7b-pytorch"] / medians_ms["openvla-7b"] if is_like_for_like else None
    return {
        "passed": not errors,
        "error": "; ".join(errors) or None,
        "is_rehearsal": is_rehearsal,
        "gpu": ours.get("gpu"),
        "precision": ours.get("precision"),
        "kernel_choices": {name: found["policy"].get("kernel_choices", []) for name, found in summaries.items()},
        "e2e_ms_median": medians_ms,
        "speed_up_over_pytorch": speed_up,
        "warnings": warnings,
    }


def length_sweep(phase: Phase) -> Result:
    folder = phase.out / "sweep"
    start = ["--model", "openvla-7b", "--weights", "seeded", "--device", phase.device]
    phase.vlaprof("run", *start, "--resume", "--out", folder)
    summary = summary_of(folder)
    return {
        "passed": True,
        "gpu": summary["policy"]["gpu"],
        "verdict": summary["verdict"],
        "e2e_ms_median": {row["variant_id"]: row["e2e_ms_median"] for row in summary["summary"]},
        "warnings": [warning["code"] for warning in summary["warnings"]],
    }


PHASES = {1: kernels, 2: golden_sets, 3: models_beside_pytorch, 4: length_sweep, 5: golden_sets_on_burns_kernels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", metavar="VLAPROF")
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--phases", type=int, nargs="+", choices=PHASES, default=list(PHASES))
    options = parser.parse_args()
    if shutil.which(options.binary) is None:
        parser.error(f"{options.binary} is not a program that can be run; give the path of the vlaprof binary")
    options.out.mkdir(parents=True, exist_ok=True)
    has_all_passed = True
    try:
        device = Phase(options.binary, options.device, options.out, time.monotonic() + PHASE_S).describe_device()
    except PhaseError as error:
        parser.error(str(error))
    place = " on an emulated GPU" if device["is_emulated"] else ""
    for number in options.phases:
        began_s = time.monotonic()
        try:
            result = PHASES[number](Phase(options.binary, options.device, options.out.resolve(), began_s + PHASE_S))
        except PhaseError as error:
            result = {"passed": False, "error": str(error)}
        result = {"phase": PHASES[number].__name__, "elapsed_s": round(time.monotonic() - began_s), **result}
        result["is_emulated"] = device["is_emulated"]
        path = options.out / f"phase-{number}.json"
        path.write_text(json.dumps(result, indent=1) + "\n")
        outcome = "passed" if result["passed"] else f"FAILED ({result.get('error', 'see its results')})"
        print(f"Phase {number}, {result['phase']}, {outcome}{place} in {result['elapsed_s']} s: {path}", flush=True)
        has_all_passed &= result["passed"]
    sys.exit(not has_all_passed)


if __name__ == "__main__":
    main()
