"""Checks vlaprof against the real lerobot-policy-server: `python scripts/check_lerobot_server.py VLAPROF [PART...]`.

It needs LeRobot 0.7.1 in this interpreter, with its dataset and remote extras, and a quiet machine. The server
listens on loopback only.
"""

from __future__ import annotations

import contextlib
import json
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from check_lerobot_loop import binary, install_robot, make_act, record, variables
from lerobot_checks.relay import Relay

# Frames of this size make a call of ACT far longer than a tick at 30 Hz.
FRAME_SIDE = 224
SHORT_RUN = ["--lengths=16", "--samples=64", "--repeats=1", "--target-hz=30", f"--python={sys.executable}"]


@contextlib.contextmanager
def serving(folder: Path, played_actions: int = 50) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    joints = {
        "shape": [6],
        "dtype": "float32",
        "names": [f"joint{index}.pos" for index in range(6)],
        "semantics": "arm",
    }
    frame = {"shape": [FRAME_SIDE, FRAME_SIDE, 3], "dtype": "uint8", "kind": "rgb", "semantics": "arm"}
    cameras = [{"name": f"observation.images.camera{index}", **frame} for index in (1, 2)]
    config = {
        "deployment": "act",
        "semantics": "arm",
        "model": {"repo_or_path": str(folder / "act"), "device": "cpu"},
        "execution": {"n_action_steps": played_actions, "idle_timeout_s": 2},
        "zenoh": {"listen_endpoints": [f"tcp/127.0.0.1:{port}"]},
        "features": [{"name": "observation.state", **joints}, *cameras],
        "action_feature": {"name": "action", **joints},
    }
    (folder / "server.json").write_text(json.dumps(config))
    command = [str(Path(sys.executable).with_name("lerobot-policy-server")), f"--config_path={folder / 'server.json'}"]
    server = subprocess.Popen(command, env=variables(folder))
    try:
        while not is_listening(port):
            assert server.poll() is None, "the server did not start"
            time.sleep(0.5)
        yield server, port
    finally:
        server.kill()
        server.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def server_flags(port: int) -> list[str]:
    return [f"--model=lerobot-server:tcp/127.0.0.1:{port}", "--deployment=act"]


def vlaprof(folder: Path, *arguments: str) -> Any:
    command = [binary(), *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, env=variables(folder), stdout=subprocess.PIPE).stdout)


def expect_refusal(folder: Path, port: int, words: str) -> None:
    command = [binary(), "act", *server_flags(port), f"--python={sys.executable}"]
    ran = subprocess.run(command, env=variables(folder), capture_output=True, text=True)
    assert ran.returncode == 2 and words in ran.stderr, ran.stderr


def follow(folder: Path, row: dict[str, Any], verdict: str, duration_s: int, *more_flags: str) -> Any:
    """Pastes a row's flags, and expects the real loop to keep its rate only after a pass."""
    assert row["verdict"] == verdict, row
    flags = [*shlex.split(row["flags"]), *more_flags, f"--robot.frame_side={FRAME_SIDE}", f"--duration={duration_s}"]
    loop = record(folder, f"{row['inference_type']}-{verdict}", *flags)
    ticks = loop["summary"][0]
    print(f"RESULT {row['inference_type']} {verdict}: {ticks['deadline_misses']} of {ticks['n_steps']} ticks missed")
    if verdict == "pass":
        assert loop["verdict"] == "pass", ticks["verdict_reason"]
    else:
        assert loop["verdict"] == "fail" or loop["loop_hz"] < 0.98 * loop["target_control_hz"], ticks["verdict_reason"]
    return ticks


def local_advice(folder: Path) -> None:
    policy = ["--samples=64", "--repeats=1", "--target-hz=30", "--threads=1", f"--python={sys.executable}"]
    summary = vlaprof(folder, "run", "--model=lerobot:act", *policy, "--out=local")
    assert len(summary["summary"]) == 1 and not summary["slopes"], "ACT reads no text"
    sync, remote = summary["under_lerobot"]
    follow(folder, sync, "fail", 10, f"--policy.path={folder / 'act'}")
    slow_sync = vlaprof(folder, "check", "local", "--target-hz=3")["under_lerobot"][0]
    follow(folder, slow_sync, "pass", 25, f"--policy.path={folder / 'act'}")
    with serving(folder) as (_, port):
        names = [f"endpoint=tcp/127.0.0.1:{port}", "deployment=act", "semantics=arm"]
        ticks = follow(folder, remote, "pass", 15, *(f"--inference.{name}" for name in names))
        assert ticks["round_trip_background_ms_median"] > summary["summary"][0]["e2e_ms_median"] / 2, ticks


def too_few_actions(folder: Path) -> None:
    with serving(folder, played_actions=3) as (_, port):
        summary = vlaprof(folder, "run", *server_flags(port), *SHORT_RUN, "--samples=16", "--out=short")
        follow(folder, summary["under_lerobot"][0], "fail", 10)


def link(folder: Path) -> None:
    with serving(folder) as (_, port):
        direct = vlaprof(folder, "run", *server_flags(port), *SHORT_RUN, "--out=direct")
        assert direct["under_lerobot"][0]["verdict"] == "pass", direct["under_lerobot"]
        assert 0 < direct["policy"]["sent_bytes_per_call"] - 2 * 3 * FRAME_SIDE**2 < 2000, direct["policy"]
        parts = [direct["summary"][0][f"{part}_ms_median"] for part in ("encode", "server", "transport")]
        print("RESULT encoding {:.1f} ms, server {:.1f} ms, network {:.1f} ms".format(*parts))
        for rtt_ms, mbit in [(10, 50), (60, 10)]:
            through = server_flags(Relay(port, rtt_ms, mbit).port)
            real = vlaprof(folder, "run", *through, *SHORT_RUN, "--samples=32", f"--out=relay-{mbit}")["summary"][0]
            model = vlaprof(folder, "check", "direct", f"--link-rtt-ms={rtt_ms}", f"--link-mbit={mbit}")["variants"][0]
            real_ms, model_ms = real["e2e_ms_median"], model["e2e_ms_median"]
            print(f"RESULT {rtt_ms} ms and {mbit} Mbit/s: measured {real_ms:.0f} ms, modelled {model_ms:.0f} ms")
            assert abs(model_ms / real_ms - 1) < 0.1


def faults(folder: Path) -> None:
    with serving(folder) as (server, port):
        command = [binary(), "run", *server_flags(port), *SHORT_RUN, "--samples=5000", "--out=dying"]
        first = subprocess.Popen(command, cwd=folder, env=variables(folder), stderr=subprocess.PIPE, text=True)
        samples = folder / "dying/samples.csv"
        while not (samples.exists() and ",measure," in samples.read_text()):
            assert first.poll() is None, first.communicate()
            time.sleep(0.5)
        expect_refusal(folder, port, "one client at a time")
        server.kill()
        error = first.communicate()[1]
        assert first.returncode == 2 and "start lerobot-policy-server" in error, error
        assert "the connection to the server was lost" in samples.read_text()
    expect_refusal(folder, port, "start lerobot-policy-server")
    print("RESULT a busy, a dying and an absent server are each named")


def main() -> None:
    parts = {part.__name__: part for part in [local_advice, too_few_actions, link, faults]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install_robot(folder)
        make_act(folder / "act", chunk=50, frame_side=FRAME_SIDE)
        for part in sys.argv[2:] or parts:
            parts[part](folder)


if __name__ == "__main__":
    main()
