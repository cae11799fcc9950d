"""Tells whose code a Python frame runs, and finds the line to show to a user."""

from __future__ import annotations

import enum
import functools
import os
import sysconfig
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Iterator, NamedTuple

INSTALLED = {"site-packages", "dist-packages"}
TENSOR_LIBRARIES = {"torch", "jax", "jaxlib", "flax", "tensorflow", "keras", "onnxruntime", "openvino", "tensorrt"}
# A thread in these modules waits for work that is done elsewhere.
WAITING_MODULES = {"socket", "ssl", "selectors", "threading", "queue", "subprocess", "multiprocessing", "zmq", "grpc"}
STANDARD_LIBRARY = PurePath(sysconfig.get_path("stdlib"))


class Owner(enum.Enum):
    USER = enum.auto()
    VLAPROF = enum.auto()
    TENSOR_LIBRARY = enum.auto()
    WAITING = enum.auto()
    OTHER_LIBRARY = enum.auto()


class Place(NamedTuple):
    function: CodeType
    line: int

    def __str__(self) -> str:
        return f"{shown_path(self.function.co_filename)}:{self.line}"


def library_path(file_name: str) -> PurePath | None:
    """The path within the installed packages or the standard library."""
    path = PurePath(file_name)
    for place in reversed(range(len(path.parts))):
        if path.parts[place] in INSTALLED:
            return PurePath(*path.parts[place + 1 :])
    return path.relative_to(STANDARD_LIBRARY) if STANDARD_LIBRARY in path.parents else None


def shown_path(file_name: str) -> str:
    return str(library_path(file_name) or file_name).removeprefix(os.getcwd() + os.sep)


@functools.cache
def package_of(file_name: str) -> str | None:
    path = library_path(file_name)
    return path.parts[0].removesuffix(".py") if path else None


def owner_of(frame: FrameType) -> Owner:
    file_name = frame.f_code.co_filename
    package = package_of(file_name)
    if frame.f_globals.get("__package__") == "vlaprof":
        return Owner.VLAPROF
    if package is None:
        return Owner.OTHER_LIBRARY if file_name.startswith("<frozen") else Owner.USER
    # Reading a checkpoint is no tensor operation.
    if package in TENSOR_LIBRARIES and not file_name.endswith("serialization.py"):
        return Owner.TENSOR_LIBRARY
    return Owner.WAITING if package in WAITING_MODULES else Owner.OTHER_LIBRARY


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def place_of(frame: FrameType) -> Place:
    return Place(frame.f_code, frame.f_lineno or frame.f_code.co_firstlineno)


def responsible_place(innermost: FrameType | None) -> Place | None:
    """The user's innermost line. In an installed model, it is the function that torch or vlaprof called."""
    for frame in outwards(innermost):
        owner = owner_of(frame)
        caller = frame.f_back and owner_of(frame.f_back)
        if owner is Owner.USER or (owner is Owner.OTHER_LIBRARY and caller in (Owner.TENSOR_LIBRARY, Owner.VLAPROF)):
            return place_of(frame)
    return None
