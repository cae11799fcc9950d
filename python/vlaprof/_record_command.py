"""`vlaprof record -- COMMAND`: runs the command in this process, as Python itself would, with its loop watched."""

from __future__ import annotations

import os
import runpy
import subprocess
import sys
from importlib import metadata
from typing import Any, NoReturn

from ._lerobot_loop import LoopWatcher


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def lerobot_version() -> str:
    try:
        import lerobot
    except ImportError as error:
        refuse(f"{sys.executable} cannot import LeRobot ({error}), so nothing was run; name its Python with --python")
    return getattr(lerobot, "__version__", "of no stated version")


def run_command(kind: str, target: str) -> None:
    if kind == "module":
        sys.path.insert(0, os.getcwd())
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    # The file of an installed command may be a shell's wrapper.
    installed = (point for found in metadata.distributions(name="lerobot") for point in found.entry_points)
    for point in installed:
        if kind == "command" and point.name == os.path.basename(target):
            sys.exit(point.load()())
    runpy.run_path(target, run_name="__main__")


def main(config: dict[str, Any]) -> None:
    kind, target, folder = config["kind"], config["target"], config["folder"]
    sys.argv = [target, *config["arguments"]]
    if kind != "module":
        sys.path[0] = os.path.dirname(os.path.abspath(target))
    watcher = LoopWatcher(folder, os.path.basename(target), lerobot_version())
    try:
        watcher.attach()
    except (ImportError, AttributeError) as error:
        refuse(
            f"the loop of LeRobot {watcher.version} lacks what vlaprof watches ({error}), so nothing was run; "
            "use LeRobot 0.7, or put vlaprof.record in the loop yourself"
        )
    own_pid, failure = os.getpid(), None
    try:
        run_command(kind, target)
    except BaseException as error:
        failure = error
        raise
    finally:
        if os.getpid() == own_pid:
            watcher.close(failure)
            sys.stdout.flush()
            if watcher.recorder is None:
                print("vlaprof warning: the command ran no loop of LeRobot's, so nothing was recorded", file=sys.stderr)
            else:
                subprocess.run([config["vlaprof"], "report", folder])
