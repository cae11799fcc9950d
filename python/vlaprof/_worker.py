"""Runs a Python policy for vlaprof. It is embedded in the binary, and needs only NumPy.

A request is a line of JSON, followed by the raw bytes of its images. A reply is a line of JSON.
"""

from __future__ import annotations

import ctypes
import gc
import importlib.machinery
import importlib.util
import io
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, BinaryIO, Callable

import vlaprof

from . import _stage
from ._adapters import Transformers
from ._compilers import compile_time_ms
from ._devices import first_cuda_device
from ._diagnosis import diagnose
from ._layers import profile_layers
from ._lerobot import LeRobot
from ._lerobot_server import LeRobotServer
from ._own_modules import OwnModules
from ._reply import PolicyLostError
from ._secrets import scrub
from ._step_clock import StepClock

# Whatever a start-up script printed before this line is no reply.
GREETING = b"\nvlaprof-worker-1\n"
ADAPTERS = {"transformers": Transformers, "lerobot": LeRobot, "lerobot-server": LeRobotServer}


def take_channel() -> tuple[io.BufferedReader, BinaryIO]:
    """Moves the pipes off stdin and stdout, where the policy and its native libraries could reach them."""
    sys.stdout.flush()
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    replies.write(GREETING)
    return requests, replies


def as_keywords(parameters: list[str]) -> dict[str, Any]:
    """Each is NAME=VALUE. A value that is no number, truth value or list in JSON stays text."""
    keywords: dict[str, Any] = {}
    for name, _, value in (parameter.partition("=") for parameter in parameters):
        try:
            keywords[name.strip()] = json.loads(value.lower() if value in ("True", "False") else value)
        except ValueError:
            keywords[name.strip()] = value
    return keywords


def load_file(path: str, parameters: list[str], own_modules: OwnModules) -> Any:
    sys.argv = [path]
    own_modules.folder = Path(os.path.abspath(path)).parent
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    # Under its own name, so that pickle and multiprocessing can find it again.
    stem = os.path.splitext(os.path.basename(path))[0]
    loader = importlib.machinery.SourceFileLoader(stem if stem not in sys.modules else "vlaprof_policy", path)
    module: Any = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader, origin=path))
    module.__file__, module.vlaprof = path, vlaprof
    sys.modules[loader.name] = module
    loader.exec_module(module)
    own_modules.look()
    if not callable(getattr(module, "infer", None)):
        raise AttributeError(f"{path} has no function infer(observation); add one that returns the actions")
    if callable(getattr(module, "load", None)):
        module.load(**as_keywords(parameters))
    elif parameters:
        raise AttributeError(f"{path} has no function load() that could take --param; add one with those keywords")
    return module


def load_policy(config: dict[str, Any], own_modules: OwnModules) -> Any:
    if importlib.util.find_spec("numpy") is None:
        raise ImportError(f"{sys.executable} has no NumPy; install it, or choose another interpreter with --python")
    if config["kind"] == "python":
        return load_file(config["location"], config["parameters"], own_modules)
    return ADAPTERS[config["kind"]](config)


def to_host(actions: Any) -> Any:
    """An array in host memory, which is where a robot needs its actions."""
    import numpy

    if isinstance(actions, dict):
        actions = actions.get("actions", actions.get("action"))
    if actions is None:
        raise ValueError("infer() returned no actions; return an array, a tensor or nested lists")
    if hasattr(actions, "detach"):
        actions = actions.detach().cpu()
        actions = actions.float() if "bfloat16" in str(actions.dtype) else actions
    try:
        return numpy.asarray(actions, dtype=numpy.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"infer() returned malformed actions, not rows of numbers ({error})") from None


def to_rows(actions: Any) -> Any:
    import numpy

    if actions.size == 0:
        raise ValueError("infer() returned empty actions")
    if not numpy.isfinite(actions).all():
        raise ValueError("infer() returned NaN or infinite actions")
    return actions.reshape(-1, actions.shape[-1] if actions.ndim else 1).tolist()


def step(
    policy: Any, request: dict[str, Any], buffers: list[bytearray], start_clock: Callable[[], StepClock]
) -> dict[str, Any]:
    import numpy

    images = [numpy.frombuffer(data, numpy.uint8).reshape(shape) for data, shape in zip(buffers, request["images"])]
    state = numpy.array(request["state"], numpy.float32)
    observation = {"instruction": request["instruction"], "images": images, "state": state, **request["knobs"]}
    if hasattr(policy, "_vlaprof_prepare"):
        policy._vlaprof_prepare(observation)
    compiled_before_ms = compile_time_ms()
    clock = _stage.timer = start_clock()
    try:
        result = policy.infer(observation)
        reply = result if isinstance(result, vlaprof.Reply) else vlaprof.Reply(to_host(result))
        readings = clock.stop()
    finally:
        _stage.timer = None
    if hasattr(policy, "_vlaprof_confirm"):
        policy._vlaprof_confirm()
    actions = [] if reply.actions is None else to_rows(to_host(reply.actions))
    readings = {**reply.readings, **readings}
    process = {
        "compile_ms": compile_time_ms() - compiled_before_ms,
        "compiled_stages": sorted(map(str, _stage.compiled_stages)),
        "threads": getattr(sys.modules.get("torch"), "get_num_threads", lambda: None)(),
        "cuda_index": first_cuda_device(),
    }
    return {**vars(reply), "actions": actions, "readings": readings, "stages_ms": clock.stages_ms(), **process}


def release_memory() -> bool:
    """Only glibc can be asked to hand its free pages back to the system."""
    gc.collect()
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim is not None:
        trim(0)
    return trim is not None


def answer(policy: Any, request: dict[str, Any], buffers: list[bytearray]) -> dict[str, Any]:
    if "count" in request:
        return {"count": policy.count(request["count"])}
    if "cuts" in request:
        return {"count": policy.count(request["cuts"]), "cuts": policy.cuts(request["cuts"], request["state"])}
    if "release_memory" in request:
        return {"is_released": release_memory()}
    if request.get("layers"):
        return {"layers": profile_layers(lambda clock: step(policy, request, buffers, clock))}
    if "diagnosis" in request:
        # A policy may change its frames in place, and every call must get the same ones.
        def step_on_a_copy(clock: Callable[[], StepClock]) -> dict[str, Any]:
            return step(policy, request, [buffer.copy() for buffer in buffers], clock)

        return diagnose(step_on_a_copy, describe=describe, **request["diagnosis"])
    return step(policy, request, buffers, StepClock)


def describe(error: BaseException) -> str:
    """The error first, since a long text is cut from its end; then the policy's own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    summary = "".join(traceback.format_exception_only(type(error), error))
    return scrub(summary + "".join(traceback.format_list(frames[-6:]))).strip()


def send_line(replies: BinaryIO, reply: dict[str, Any]) -> None:
    replies.write(json.dumps(reply).encode() + b"\n")
    replies.flush()


def serve(policy: Any, info: dict[str, Any], requests: io.BufferedReader, send: Callable[[Any], None]) -> None:
    """Answers requests until vlaprof has no more."""
    send({"pid": os.getpid(), "info": {"backend": f"Python {sys.version.split()[0]}", **info}})
    while line := requests.readline():
        request = json.loads(line)
        buffers = [bytearray(height * width * 3) for height, width, _ in request.get("images", [])]
        for buffer in buffers:
            requests.readinto(buffer)
        try:
            send(answer(policy, request, buffers))
        except PolicyLostError as error:
            send({"lost": scrub(str(error))})
        except Exception as error:
            send({"error": describe(error)})


def main(config: dict[str, Any]) -> None:
    requests, replies = take_channel()
    own_modules = OwnModules()

    def send(reply: dict[str, Any]) -> None:
        new_modules = own_modules.take_new()
        send_line(replies, {**reply, "modules": new_modules} if new_modules else reply)

    try:
        policy = load_policy(config, own_modules)
    except (Exception, SystemExit) as error:
        send({"error": describe(error)})
        return
    serve(policy, {} if config["kind"] == "python" else policy.info, requests, send)
    if isinstance(policy, LeRobotServer):
        policy.close()
