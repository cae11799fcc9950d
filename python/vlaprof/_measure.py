"""`vlaprof.measure`: this process is the worker, and `vlaprof run` sends it the calls."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import types
from pathlib import Path
from typing import IO, Any, Callable

from . import _stage
from ._program import as_arguments, find_command
from ._reply import Reply
from ._run import Run, read_run
from ._worker import GREETING, send_line, serve, to_host, to_rows

# The names of the two pipes, for the command.
PIPES_VARIABLE = "VLAPROF_FUNCTION_PIPES"
STOPPING_PATIENCE_S = 10
# The command must have seen the signal before its pipes close, or it would count a failed call.
SIGNAL_DELAY_S = 0.3
# A larger result is no chunk of actions.
MOST_ACTION_VALUES = 10_000
REFUSED_FLAGS = {
    "model": "the function is the model",
    "resume": "a function may have changed since the stored calls",
    "dry_run": "it gives no results",
}


class Function:
    """A function in the shape of a policy's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.reply = Reply()
        try:
            inspect.signature(getattr(function, "forward", function)).bind()
            self.takes_an_observation = False
        except TypeError:
            self.takes_an_observation = True

    def infer(self, observation: dict[str, Any]) -> Any:
        result = self.function(observation) if self.takes_an_observation else self.function()
        if isinstance(result, (types.CoroutineType, types.GeneratorType)):
            result.close()
            raise TypeError("the function returned before it had done its work; give one that waits for the result")
        if self.takes_an_observation:
            return result
        self.reply = Reply(result)
        return self.reply

    def _vlaprof_confirm(self) -> None:
        """Runs after the clock. A function with no argument may be any piece of work, and need not return actions."""
        result, self.reply.actions = self.reply.actions, None
        with contextlib.suppress(ValueError, RuntimeError):
            if (actions := to_host(result)).size <= MOST_ACTION_VALUES:
                self.reply.actions = to_rows(actions)


def unused_folder(wanted: object) -> Path:
    """The same cell can be run again, and the earlier run is kept."""
    folders = (Path(f"{wanted}" if copy == 1 else f"{Path(str(wanted))}-{copy}") for copy in itertools.count(1))
    return next(folder for folder in folders if not (folder / "run.json").exists())


def pass_on(messages: IO[str], kept: list[str]) -> None:
    for line in messages:
        kept.append(line)
        print(line, end="", file=sys.stderr)


def stop(program: subprocess.Popen[str]) -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        program.wait(STOPPING_PATIENCE_S)
    program.kill()
    program.wait()


def run_command(command: list[str], policy: Function) -> str:
    """Answers the command's calls, and returns what it prints as its result."""
    (own_requests, their_requests), (their_replies, own_replies) = os.pipe(), os.pipe()
    requests, replies = open(own_requests, "rb"), open(own_replies, "wb")
    with open(their_requests, "wb"), open(their_replies, "rb"):
        program = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env={**os.environ, PIPES_VARIABLE: f"/dev/fd/{their_requests},/dev/fd/{their_replies}"},
            pass_fds=(their_requests, their_replies),
            # Ctrl-C reaches only this process, which then stops the command.
            start_new_session=True,
        )
    messages: list[str] = []
    result: list[str] = []
    readers = [
        threading.Thread(target=pass_on, args=(program.stderr, messages), name="vlaprof", daemon=True),
        threading.Thread(target=result.extend, args=(program.stdout,), name="vlaprof", daemon=True),
    ]
    # The command ends early if it refuses a flag, and its message then says why.
    with program, contextlib.suppress(BrokenPipeError):
        try:
            for reader in readers:
                reader.start()
            replies.write(GREETING)
            info = {"takes_no_text": not policy.takes_an_observation}
            serve(policy, info, requests, functools.partial(send_line, replies))
        except (KeyboardInterrupt, SystemExit):
            program.send_signal(signal.SIGINT)
            time.sleep(SIGNAL_DELAY_S)
            raise
        finally:
            requests.close()
            with contextlib.suppress(BrokenPipeError):
                replies.close()
            stop(program)
            for reader in readers:
                reader.join()
    if program.returncode != 0:
        said = "".join(messages)
        raise ValueError(said[max(0, said.find("error: ")) :].strip())
    return "".join(result)


def measure(function: Callable[..., Any], **flags: object) -> Run:
    """Times a function in this process, with the verdict and the diagnosis of `vlaprof run`.

    The function needs one argument, the observation, or none. Keyword arguments are the flags
    of `vlaprof run`, as in `measure(infer, target_hz=30, mode="async", lengths=[16, 64])`.
    """
    if importlib.util.find_spec("numpy") is None:
        raise ImportError("measure needs NumPy for the observations; install it")
    if not callable(function):
        raise TypeError("measure needs the function itself, as in measure(infer), and not what it returns")
    if os.name != "posix":
        raise OSError("measure needs Linux or macOS; put the function in a file, and use `vlaprof run`")
    if _stage.timer is not None:
        raise RuntimeError("vlaprof is already timing this process; end that recording first")
    for name in flags.keys() & REFUSED_FLAGS:
        raise ValueError(f"measure does not take {name}, since {REFUSED_FLAGS[name]}; remove it")
    policy = Function(function)
    if not policy.takes_an_observation and (flags.get("lengths") is not None or flags.get("sweep")):
        raise ValueError("a function with no argument has one variant; remove lengths and sweep")
    name = re.sub(r"[^\w.]", "", getattr(function, "__name__", type(function).__name__)) or "function"
    out = None if flags.get("out") is None else unused_folder(flags["out"])
    command = [find_command(), "run", *as_arguments({**flags, "model": f"function:{name}", "out": out, "json": True})]

    summary = json.loads(run_command(command, policy))
    folder = Path(summary.pop("run_folder")).absolute()
    return read_run(folder, summary, folder)
