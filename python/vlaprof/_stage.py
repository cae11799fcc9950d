"""`with vlaprof.stage(NAME)`, for whichever clock is running."""

from __future__ import annotations

import functools
from typing import Any, Callable, Protocol, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class StageTimer(Protocol):
    def _begin_stage(self, name: str) -> Any: ...

    def _end_stage(self, name: str, beginning: Any) -> None: ...


# The worker's clock during a policy's step, or the recorder of a loop.
timer: StageTimer | None = None


class stage:
    """Marks a stage of a step or a tick, by any name, as a `with` block or a decorator.

    A stage inside another is taken out of it. While nothing is being timed, it does nothing.
    """

    __slots__ = ("_beginning", "_name", "_timer")

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        self._timer = running = timer
        if running is not None:
            self._beginning = running._begin_stage(self._name)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._timer is not None:
            self._timer._end_stage(self._name, self._beginning)

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def staged(*arguments: Any, **keywords: Any) -> Any:
            with stage(self._name):
                return function(*arguments, **keywords)

        return cast(Function, staged)
