"""Records LeRobot's own control loop, through the timer that all its loops call."""

from __future__ import annotations

import contextlib
import importlib
import math
import time
from typing import Any, Callable

from ._lerobot_cameras import CameraWatcher
from ._lerobot_commands import CommandWatcher
from ._recorder import Recorder
from ._stage import stage
from ._wrapping import wrap

# LeRobot itself waits this long for an action before it gives up.
MOST_RESTART_S = 1.0
STARVED = "starved: there was no action to send."


class Section:
    """LeRobot's own section, and a stage."""

    def __init__(self, section: Any, name: str, on_end: Callable[[], None] | None) -> None:
        self.section, self.stage, self.on_end = section, stage(name), on_end

    def __enter__(self) -> None:
        self.section.__enter__()
        self.stage.__enter__()

    def __exit__(self, *failure: Any) -> Any:
        if self.on_end is not None:
            self.on_end()
        self.stage.__exit__(*failure)
        return self.section.__exit__(*failure)


class LoopWatcher:
    def __init__(self, folder: str, command_name: str, version: str) -> None:
        self.folder, self.command_name, self.version = folder, command_name, version
        self.recorder: Recorder | None = None
        self.commands, self.cameras = CommandWatcher(), CameraWatcher()
        # The timer whose ticks are being recorded.
        self.timer: Any = None
        self.is_in_tick = self.is_starved = self.has_asked_policy = self.drives_a_policy = self.has_acted = False
        # The run's first action may take any time, since the policy may compile.
        self.warm_up_ticks_left = math.inf

    def attach(self) -> None:
        timer = importlib.import_module("lerobot.utils.cycle_timer").CycleTimer
        wrap(timer, "__init__", self.on_new_timer)
        wrap(timer, "tick", self.on_tick)
        wrap(timer, "wait", self.on_wait)
        wrap(timer, "section", self.on_section)
        wrap(timer, "note_starved_tick", self.on_starved_tick)
        wrap(timer, "restart", self.on_pause)
        wrap(timer, "log_episode_summary", self.on_pause)
        wrap(timer, "log_run_summary", self.on_loop_end)
        # The timer is not told of ticks that are held after the queue has run dry, or while the policy compiles.
        core = importlib.import_module("lerobot.rollout.strategies.core")
        wrap(core, "next_interpolated_action", self.on_next_action)
        wrap(core, "commit_action", self.on_commit)
        wrap(core.RolloutStrategy, "_handle_warmup", self.on_compile_warm_up)
        rtc: Any = importlib.import_module("lerobot.inference.rtc")
        rtc.predict_chunk = stage("infer")(rtc.predict_chunk)
        self.commands.attach()
        self.cameras.attach()
        # Without LeRobot's remote extra there is no remote inference.
        with contextlib.suppress(ImportError):
            client = importlib.import_module("lerobot.remote_inference.client").RemoteClient
            client.infer = stage("round_trip")(client.infer)

    def on_new_timer(self, original: Callable[..., None], timer: Any, *arguments: Any, **keywords: Any) -> None:
        """The first one gives the rate, before its loop begins."""
        original(timer, *arguments, **keywords)
        if self.recorder is None:
            self.recorder = Recorder(self.folder, timer.fps * timer.multiplier)
            self.recorder._name, self.recorder._backend = self.command_name, f"LeRobot {self.version}"
            try:
                self.recorder.__enter__()
            except Exception as fault:
                self.recorder._give_up(fault)

    def on_tick(self, original: Callable[..., None], timer: Any, *arguments: Any, **keywords: Any) -> None:
        if self.recorder is not None:
            self.timer = self.timer or timer
            # A second timer, while the first has not ended, paces the reset between two episodes.
            if timer is self.timer and timer.fps * timer.multiplier == self.recorder._target_hz:
                self.end_tick()
                self.recorder._begin_tick()
                self.is_in_tick, self.is_starved, self.has_asked_policy = True, False, False
            else:
                self.pause()
        original(timer, *arguments, **keywords)

    def on_section(self, original: Callable[..., Any], timer: Any, name: str) -> Section:
        if name != "observe":
            return Section(original(timer, name), name, None)
        self.commands.latest_observed_s = time.perf_counter_ns() / 1e9
        return Section(original(timer, name), name, self.record_frames)

    def record_frames(self) -> None:
        if self.recorder is not None and self.is_in_tick:
            self.cameras.record_frames(self.recorder)

    def on_wait(self, original: Callable[..., None], timer: Any) -> None:
        self.end_tick()
        original(timer)

    def on_starved_tick(self, original: Callable[..., None], timer: Any) -> None:
        self.is_starved = True
        original(timer)

    def on_next_action(self, original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        action = original(*arguments, **keywords)
        self.has_asked_policy = self.drives_a_policy = True
        self.is_starved |= action is None
        return action

    def on_commit(self, original: Callable[..., bool], *arguments: Any, **keywords: Any) -> bool:
        was_sent = original(*arguments, **keywords)
        self.is_starved |= not was_sent
        if was_sent and self.commands.last_sent is not None:
            self.record_command(interpolator=arguments[1])
        return was_sent

    def record_command(self, interpolator: Any) -> None:
        """The commands that are interpolated between the policy's own would spread a jump over several ticks."""
        if self.recorder is not None and self.is_in_tick and interpolator.emitted_policy_action:
            self.recorder.action(*self.commands.take(), observed_s=self.commands.chunk_observed_s)

    def on_compile_warm_up(self, original: Callable[..., bool], *arguments: Any, **keywords: Any) -> bool:
        was_starved, self.is_starved = self.is_starved, True
        is_compiling = original(*arguments, **keywords)
        self.is_starved = was_starved
        return is_compiling

    def on_pause(self, original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        self.pause()
        original(*arguments, **keywords)

    def on_loop_end(self, original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        """The loop was left in the middle of a tick, which counts only if it was already late."""
        self.end_tick(cut_short_by=GeneratorExit())
        self.on_pause(original, *arguments, **keywords)
        self.timer = None

    def end_tick(self, cut_short_by: BaseException | None = None) -> None:
        if self.recorder is None or not self.is_in_tick:
            return
        if self.drives_a_policy and not self.has_asked_policy and cut_short_by is None:
            # The policy is paused, or a person has taken over.
            return self.pause()
        # As in LeRobot's own summary, an episode's start is no steady state. It lasts until its first action.
        has_hung = self.has_acted and time.perf_counter_ns() - self.recorder._start_ns > MOST_RESTART_S * 1e9
        self.recorder._warmup_ticks = int(self.warm_up_ticks_left > 0 and not has_hung)
        if self.is_starved:
            self.recorder.fail_tick(STARVED)
        self.recorder._end_tick(cut_short_by)
        self.is_in_tick, self.has_acted = False, self.has_acted or not self.is_starved
        self.warm_up_ticks_left = self.warm_up_ticks_left - 1 if self.is_starved else 0

    def pause(self) -> None:
        """LeRobot saves and resets inside a tick, and then tells its timer that this was on purpose."""
        self.is_in_tick = False
        if self.recorder is not None:
            self.recorder._drop_tick()
            self.recorder.new_episode()
            if self.has_acted:
                self.warm_up_ticks_left = MOST_RESTART_S * self.recorder._target_hz

    def close(self, error: BaseException | None) -> None:
        self.end_tick(cut_short_by=GeneratorExit())
        if self.recorder is not None:
            self.recorder.__exit__(None, error, None)
