"""Holds the rows rtc and rtc-unguided against the real lerobot-rollout: `python scripts/check_lerobot_rtc.py VLAPROF`.

It needs what check_lerobot_loop.py needs, and an idle machine. `--write-fixture` traces LeRobot's queue instead,
for the test that holds vlaprof's replay against it tick by tick.
"""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from check_lerobot_loop import SCRIPTS, SMOLVLA, binary, install_robot, make_act, record, variables

FIXTURE = SCRIPTS.parent / "tests/fixtures/statistics/lerobot-rollout.json"
TRACE_HZ = 10
ACT_CHUNK, ACT_FRAME_SIDE = 12, 320
# In ticks. Their fractions keep each reply well away from a tick's start, so that no thread's timing decides.
TRACED_LATENCIES = {
    "rtc": [[4.3, 4.2, 6.2, 5.2, 4.2, 4.2], [4.3, 4.2, 33.3, 5.3, 22.3, 24.2]],
    "rtc-unguided": [[3.3, 3.3, 6.3, 9.3, 10.3, 3.3, 3.3], [3.3, 3.3, 12.3, 3.3, 3.3, 14.3, 5.3, 3.3]],
}


def frame_side_flag(policy: Path) -> str:
    return f"--robot.frame_side={64 if policy == SMOLVLA else ACT_FRAME_SIDE}"


def trace(folder: Path, inference_type: str, policy: Path, latencies_ticks: list[float]) -> dict[str, Any]:
    latencies_ms = [1000 * ticks / TRACE_HZ for ticks in latencies_ticks]
    flags = [f"--policy.path={policy}", f"--fps={TRACE_HZ}", "--robot.type=stalling", "--task=wave"]
    flags += [
        frame_side_flag(policy),
        "--inference.type=rtc",
        f"--inference.rtc.enabled={str(inference_type == 'rtc').lower()}",
    ]
    flags += ["--inference.action_starvation_grace_s=20", "--inference.max_observation_age_s=20"]
    command = [sys.executable, "-P", str(SCRIPTS / "lerobot_checks/traced_rollout.py"), str(folder / "trace.json")]
    subprocess.run([*command, json.dumps(latencies_ms), *flags], cwd=SMOLVLA, env=variables(folder), check=True)
    chunk = json.loads((policy / "config.json").read_text())["chunk_size"]
    episode = {"inference_type": inference_type, "target_hz": TRACE_HZ, "chunk": chunk}
    return episode | json.loads((folder / "trace.json").read_text())


def check(folder: Path, inference_type: str, policy: Path) -> None:
    """At a rate that leaves the calls much room, and at one that they cannot meet."""
    run = folder / f"run-{inference_type}"
    flags = ["--model", f"lerobot:{policy}", "--python", sys.executable, "--inference-type", inference_type]
    flags += ["--lengths", "8", "--samples", "128", "--repeats", "1", "--target-hz", "30", "--out", str(run)]
    subprocess.run([binary(), "run", *flags], cwd=SMOLVLA, env=variables(folder), check=True)
    summary = json.loads((run / "reports/summary.json").read_text())
    limit_hz = 30 * summary["budget_ms"] / summary["summary"][0]["e2e_ms_median"]
    for share, expected in [(0.5, "pass"), (1.3, "fail")]:
        hz = round(share * limit_hz)
        checked = subprocess.run([binary(), "check", run, "--target-hz", str(hz), "--json"], capture_output=True)
        row = next(
            row for row in json.loads(checked.stdout)["under_lerobot"] if row["inference_type"] == inference_type
        )
        assert row["verdict"] == expected, row
        rollout = [f"--policy.path={policy}", "--duration=15", frame_side_flag(policy), *shlex.split(row["flags"])]
        ticks = record(folder, f"{inference_type}-{expected}", *rollout)["summary"][0]
        print(
            f"{inference_type} at {hz} Hz: {expected}; LeRobot starved on {ticks['failed_steps']} of {ticks['n_steps']}"
        )
        assert (ticks["failed_steps"] > 0) == (expected == "fail"), row


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install_robot(folder)
        make_act(folder / "act", chunk=ACT_CHUNK, frame_side=ACT_FRAME_SIDE)
        policies = {"rtc": SMOLVLA, "rtc-unguided": folder / "act"}
        if "--write-fixture" not in sys.argv:
            for inference_type, policy in policies.items():
                check(folder, inference_type, policy)
            return
        episodes = [trace(folder, kind, policies[kind], own) for kind in policies for own in TRACED_LATENCIES[kind]]
        FIXTURE.write_text("[\n" + ",\n".join(map(json.dumps, episodes)) + "\n]\n")


if __name__ == "__main__":
    main()
