"""`with vlaprof.stage(NAME)`, for whichever clock is running."""

from __future__ import annotations

import functools
import inspect
import sys
from threading import get_ident
from typing import Any, Callable, Protocol, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class StageTimer(Protocol):
    def _begin_stage(self, name: str) -> Any: ...

    def _end_stage(self, name: str, beginning: Any) -> None: ...


# The worker's clock during a policy's step, or the recorder of a loop.
timer: StageTimer | None = None
# The stages that torch.compile has met. It leaves them out of what it compiles.
compiled_stages: set[str] = set()


def is_compiling() -> bool:
    """Whether Dynamo is tracing the caller. What another thread compiles does not count."""
    compiler = sys.modules.get("torch.compiler")
    if compiler is None:
        return False
    if hasattr(compiler, "is_dynamo_compiling"):
        return compiler.is_dynamo_compiling()
    # Before torch 2.3.
    return sys.modules["torch._utils"].is_compiling()


def note_compiled_stage(name: str) -> bool:
    compiled_stages.add(name)
    return True


# This is torch.compiler.assume_constant_result, without importing torch: Dynamo runs the function once, while tracing.
note_compiled_stage._dynamo_marked_constant = True  # type: ignore[attr-defined]


def running_task() -> object:
    """The asyncio task that is running, or else the thread."""
    asyncio = sys.modules.get("asyncio")
    event_loop = asyncio and hasattr(asyncio, "current_task") and asyncio._get_running_loop()
    return (asyncio and event_loop and asyncio.current_task(event_loop)) or get_ident()


class stage:
    """Marks a stage of a call or a tick, with any name. Use it as a `with` block or as a decorator.

    The time of an inner stage is subtracted from the stage around it. While nothing is being timed, this does nothing.
    Inside a function that torch.compile compiles, it does nothing either.
    """

    __slots__ = ("_name", "_open")

    def __init__(self, name: str) -> None:
        self._name = name
        # One object may be entered by several threads or tasks at once.
        self._open: list[tuple[object, StageTimer, Any]] = []

    def __enter__(self) -> None:
        if is_compiling():
            note_compiled_stage(self._name)
            return
        running = timer
        if running is not None:
            self._open.append((running_task(), running, running._begin_stage(self._name)))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if is_compiling():
            return
        task = running_task()
        for entry in self._open[::-1]:
            if entry[0] == task:
                self._open.remove(entry)
                entry[1]._end_stage(self._name, entry[2])
                return

    def __call__(self, function: Function) -> Function:
        def staged(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        async def staged_coroutine(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        wrapper = staged_coroutine if inspect.iscoroutinefunction(function) else staged
        return cast(Function, functools.wraps(function)(wrapper))
