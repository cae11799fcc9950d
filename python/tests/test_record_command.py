"""`vlaprof record`, on a stand-in with the names of LeRobot's loop. scripts/check_lerobot_loop.py runs the real one."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import PYTHON, TESTS, read, refusal, run

STARTS = {"command": "./lerobot-rollout", "file": f"{PYTHON} site/rollout.py", "module": f"{PYTHON} -m rollout"}


@pytest.fixture(autouse=True)
def lerobot(monkeypatch):
    shutil.copytree(TESTS / "lerobot_stand_in", "site")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["site", str(TESTS)]))
    python, command = Path(sys.executable), Path("lerobot-rollout")
    monkeypatch.setenv("PATH", str(python.parent), prepend=os.pathsep)
    command.write_text(f"#!/usr/bin/env {python.name}\n{read('site/rollout.py')}")
    command.chmod(0o755)


def summary():
    return json.loads(read("loop/reports/summary.json"))


@pytest.mark.parametrize("start", STARTS)
def test_its_sections_and_starved_ticks_are_recorded_however_it_is_started(start):
    # The modules that send commands are optional, and this loop sends none.
    for name in ["inference/sync.py", "inference/execution.py", "rollout/robot_wrapper.py"]:
        Path("site/lerobot", name).unlink()

    line = f"record --out loop -- {STARTS[start]} --fps=25 --out x"
    assert "FAIL" in run(line, exits=7).stdout
    assert read("ran") == "--fps=25 --out x"
    found = summary()
    row = found["summary"][0]
    assert (found["target_control_hz"], row["n_steps"], row["failed_steps"]) == (50, 410, 18)
    # Eight stalls of a tenth of a period each add up to a tick.
    assert (row["deadline_misses"], row["calls_never_started"]) == (36, 2)
    assert "new_episode" not in json.dumps(found["warnings"])
    assert "already contains" in refusal(line)


def test_a_folder_that_holds_a_run_is_refused_without_a_word_of_resuming():
    Path("taken").mkdir()
    Path("taken/limit-settings.json").write_text("{}")

    message = refusal("record --out taken -- ./lerobot-rollout")
    assert "choose another --out" in message
    assert "--resume" not in message


def test_a_version_without_the_hooks_or_another_program_runs_nothing(monkeypatch):
    monkeypatch.setenv("STAND_IN_VERSION", "0.6.1")
    Path("site/lerobot/utils/cycle_timer.py").unlink()

    message = refusal("record --out loop -- ./lerobot-rollout")
    assert "LeRobot 0.6.1" in message
    assert "nothing was run" in message
    assert "not a Python program" in refusal("record --out loop -- touch ran")
    assert "no command" in refusal("record --out loop -- lerobot-absent")
    assert not Path("ran").exists()
    assert not Path("loop").exists()


@pytest.mark.parametrize("kind", ["sync", "queued"])
def test_the_policys_commands_and_the_boundaries_of_its_chunks_are_recorded(kind):
    run(f"record --out loop -- {PYTHON} site/chunks.py {kind}")

    jumps = summary()["action_jumps"]
    assert (jumps["name"], jumps["ratio"], jumps["boundaries"]) == ("elbow.pos", 6, 19)
    # In sync, a chunk's last command comes 19 ticks of 20 ms after its observation. A queued one states its own.
    assert summary()["action_age_ms_max"] == pytest.approx(
        380 if kind == "sync" else 5020, abs=0.1 + 50 * (kind != "sync")
    )


def test_a_slow_camera_is_named_in_any_version_that_has_the_hooks(monkeypatch):
    monkeypatch.setenv("STAND_IN_VERSION", "0.7.2")
    run(f"record --out loop -- {PYTHON} site/cameras.py")

    # Its frames are 2, 22, ... 302 ms old, and 11 of each 16 are over 100 ms.
    assert {camera["name"]: camera["stale_ticks"] for camera in summary()["cameras"]} == {"wrist": 0, "wrist 1": 220}
    assert summary()["verdict"] == "fail"
