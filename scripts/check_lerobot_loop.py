"""Records the real lerobot-rollout on a robot with no hardware: `python scripts/check_lerobot_loop.py VLAPROF`.

It needs LeRobot 0.7.1 in this interpreter, with its dataset and smolvla extras, and no network.
"""

from __future__ import annotations

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent
SMOLVLA = SCRIPTS.parent / "tests/fixtures/smolvla"
PLUGIN = "lerobot_robot_stalling"


def install_robot(folder: Path) -> None:
    """LeRobot finds its plugins by the names of their distributions."""
    shutil.copy(SCRIPTS / "lerobot_checks/stalling_robot.py", folder / f"{PLUGIN}.py")
    (folder / f"{PLUGIN}-0.dist-info").mkdir()
    (folder / f"{PLUGIN}-0.dist-info/METADATA").write_text(f"Name: {PLUGIN}\nVersion: 0\n")


def make_act(folder: Path, chunk: int = 7, frame_side: int = 64) -> None:
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    frame = PolicyFeature(FeatureType.VISUAL, (3, frame_side, frame_side))
    inputs = {f"observation.images.camera{index}": frame for index in (1, 2)}
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (6,))
    sizes = {
        "dim_model": 32,
        "dim_feedforward": 32,
        "n_encoder_layers": 1,
        "chunk_size": chunk,
        "n_action_steps": chunk,
    }
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (6,))}
    config = ACTConfig(
        input_features=inputs, output_features=outputs, pretrained_backbone_weights=None, device="cpu", **sizes
    )
    for part in [ACTPolicy(config), *make_pre_post_processors(config)]:
        part.save_pretrained(folder)


def variables(folder: Path) -> dict[str, str]:
    own = {"PYTHONPATH": str(folder), "HF_HOME": str(folder), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    return os.environ | own


def binary() -> str:
    return os.path.abspath(shutil.which(sys.argv[1]) or sys.argv[1])


def record(folder: Path, name: str, *flags: str) -> Any:
    rollout = [str(Path(sys.executable).with_name("lerobot-rollout")), "--robot.type=stalling", "--task=wave", *flags]
    # The SmolVLA fixture names its backbone by a relative path.
    subprocess.run([binary(), "record", "--out", folder / name, "--", *rollout], cwd=SMOLVLA, env=variables(folder))
    return json.loads((folder / name / "reports/summary.json").read_text())


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install_robot(folder)
        make_act(folder / "act")
        act = [f"--policy.path={folder / 'act'}", "--fps=10", "--duration=20"]

        steady = record(folder, "steady", *act, "--duration=60")
        assert steady["verdict"] == "pass", steady["summary"][0]["verdict_reason"]
        ticks, jumps = steady["summary"][0]["n_steps"], steady["action_jumps"]
        assert jumps["boundaries"] == ticks // 7 and jumps["name"].endswith(".pos"), (ticks, jumps)
        stalling = record(folder, "stalling", *act, "--robot.stall_s=0.25")
        assert (stalling["verdict"], stalling["remedy"]["stage_behind_misses"]) == ("fail", "observe"), stalling
        stale = record(folder, "stale", *act, "--robot.second_camera_fps=3")
        stale_ticks = {camera["name"]: camera["stale_ticks"] > 0 for camera in stale["cameras"]}
        assert (stale["verdict"], stale_ticks) == ("fail", {"camera1": False, "camera2": True}), stale["cameras"]
        # The last of a chunk's 7 actions is sent 6 ticks after its observation.
        assert 600 < steady["action_age_ms_max"] < 700, steady["action_age_ms_max"]

        # At this rate a chunk is over before the next has come.
        rtc = ["--inference.type=rtc", "--fps=250", "--duration=10"]
        starving = record(folder, "starving", f"--policy.path={SMOLVLA}", *rtc)
        row = starving["summary"][0]
        assert starving["verdict"] == "fail" and row["failed_steps"] > 0 and row["infer_background_ms_median"], row
        with open(folder / "starving/commands.csv") as commands:
            assert {command["new_chunk"] for command in csv.DictReader(commands)} == {"0", "1"}
    print("A steady loop passes, a stalling or slow camera is named, and starved ticks are misses.")


if __name__ == "__main__":
    main()
