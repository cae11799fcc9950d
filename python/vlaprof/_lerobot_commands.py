"""Sees the commands that LeRobot's loop sends, and which of them begin a chunk."""

from __future__ import annotations

import contextlib
import importlib
import time
from typing import Any, Callable

from ._wrapping import wrap


class CommandWatcher:
    def __init__(self) -> None:
        self.last_sent: Any = None
        self.request_id: object = None
        self.has_new_chunk = False
        # When the loop last began to observe the robot, and when it did so for the chunk that it plays.
        self.latest_observed_s: float | None = None
        self.chunk_observed_s: float | None = None

    def attach(self) -> None:
        """Without these, the loop's timing is still recorded."""
        with contextlib.suppress(ImportError, AttributeError):
            sync = importlib.import_module("lerobot.inference.sync").SyncInferenceEngine
            wrap(sync, "get_action", self.on_sync_action)
            wrap(importlib.import_module("lerobot.inference.execution").ChunkRuntime, "pop", self.on_queued_action)
            wrap(importlib.import_module("lerobot.rollout.robot_wrapper").ThreadSafeRobot, "send_action", self.on_send)

    def on_sync_action(self, original: Callable[..., Any], engine: Any, *arguments: Any, **keywords: Any) -> Any:
        """The policy's queue gets shorter, unless it was filled anew."""
        queued_before = engine._policy.count_queued_actions()
        action = original(engine, *arguments, **keywords)
        if action is not None and engine._policy.count_queued_actions() != queued_before - 1:
            self.has_new_chunk, self.chunk_observed_s = True, self.latest_observed_s
        return action

    def on_queued_action(self, original: Callable[..., Any], runtime: Any) -> Any:
        """In rtc and remote inference, each action names the request that it came from."""
        queued = original(runtime)
        if queued is not None:
            _, provenance = queued
            self.has_new_chunk |= provenance.request_id != self.request_id
            self.request_id = provenance.request_id
            self.chunk_observed_s = time.perf_counter_ns() / 1e9 - (time.monotonic() - provenance.capture_time)
        return queued

    def on_send(self, original: Callable[..., Any], robot: Any, action: Any) -> Any:
        self.last_sent = action
        return original(robot, action)

    def take(self) -> tuple[Any, bool]:
        """The command that was just sent, and whether it is the first of a chunk."""
        command, is_new_chunk = self.last_sent, self.has_new_chunk
        self.last_sent, self.has_new_chunk = None, False
        return command, is_new_chunk
