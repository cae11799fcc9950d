"""Watches a control loop. Nothing that the loop calls waits, touches a disk or raises."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import platform
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, ContextManager, Hashable

from . import _stage
from ._ages import Ages, moment_ns
from ._busy_processes import BusyProcesses
from ._columns import MOST_STAGES, Apart, Columns, as_cell, interruption_cells, stem_of
from ._commands import CommandColumns
from ._devices import cuda_devices, wait_for_devices
from ._folder import CommandLine, Header, RunFolder, new_manifest
from ._garbage import Collections
from ._lock import watch_a_loop
from ._loop_thread import LoopThread
from ._secrets import scrub

# Stages that end outside a tick wait for the next one, which may never come.
MOST_WAITING_STAGES = 1024
MOST_ERROR_CHARS = 500


def record(folder: str | os.PathLike[str], target_hz: float, *, warmup_ticks: int = 0, sync: bool = False) -> Recorder:
    """Records a loop's ticks into a new run folder, for as long as the `with` block lasts.

    `sync=True` waits for torch's and JAX's devices at the boundaries of stages. The GPU's work is then counted in the
    right stage, but the waiting changes the loop's timing.
    """
    return Recorder(folder, target_hz, warmup_ticks=warmup_ticks, sync=sync)


def came_from_a_signal_handler(error: BaseException) -> bool:
    """A handler runs in the middle of any code, ours too, and what it raises is the program's own."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def forget_the_parents_recording() -> None:
    if isinstance(_stage.timer, Recorder):
        _stage.timer._detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_the_parents_recording)


class Tick:
    __slots__ = ("recorder",)

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __enter__(self) -> None:
        self.recorder._begin_tick()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.recorder._end_tick(error)


class Recorder:
    """What `vlaprof.record` gives."""

    def __init__(
        self, folder: str | os.PathLike[str], target_hz: float, *, warmup_ticks: int = 0, sync: bool = False
    ) -> None:
        if not 1e-6 <= target_hz <= 1e6:
            raise ValueError(f"target_hz is {target_hz}; give the loop's rate, from 0.000001 to 1000000")
        self.folder = Path(folder).absolute()
        self._target_hz, self._warmup_ticks, self._sync = float(target_hz), int(warmup_ticks), sync
        self._name, self._backend = os.path.basename(sys.argv[0]), f"Python {platform.python_version()}"
        self._run_folder, self._columns, self._tick = RunFolder(self.folder, self._give_up), Columns(), Tick(self)
        self._is_recording = self._has_warned = self._has_given_up = False
        self._origin_ns = self._episode = self._gc_before_ns = self._wait_before_ns = 0
        self._collections, self._thread = Collections(), LoopThread()
        self._busy_processes = BusyProcesses(self._thread, functools.partial(self._run_folder.note, "busy_processes"))
        self._stored_ticks = 0
        self._ages = Ages()
        self._cards: list[int] = []
        # None once a command could not be read.
        self._command_columns: CommandColumns | None = CommandColumns()
        # None at the start of an episode.
        self._last_end_ns: int | None = None
        self._pausing_task: object = None
        self._pause_ns = 0
        self._apart: collections.deque[tuple[Apart, int]] = collections.deque(maxlen=MOST_WAITING_STAGES)

        # The tick under way. Its dictionary of stages also tells it from every other tick.
        self._stages_ns: dict[Hashable, int] | None = None
        self._start_ns = self._staged_ns = self._tick_episode = 0
        self._failure = ""

    def __enter__(self) -> Recorder:
        if _stage.timer is not None:
            raise RuntimeError("vlaprof is already timing this process; record one loop at a time")
        if self._run_folder.is_taken():
            raise FileExistsError(
                f"{self.folder} already contains a run or a search, which is never overwritten; name another folder"
            )
        try:
            self._run_folder.open(new_manifest(self._name, self._target_hz, self._backend), self._columns.header())
            self._thread.watch()
            if self._thread.cpu_wait is not None:
                self._busy_processes.thread.start()
                publish = functools.partial(self._run_folder.note, "causes")
                arguments = (self._thread, self._busy_processes.is_stopping, publish)
                threading.Thread(target=watch_a_loop, args=arguments, name="vlaprof lock", daemon=True).start()
        except Exception as error:
            self._thread.stop_watching()
            self._give_up(error)
            return self
        self._is_recording, self._origin_ns = True, time.perf_counter_ns()
        self._collections.watch()
        _stage.timer = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _stage.timer is not self:
            return
        try:
            self._detach()
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "complete"
            exits_in_failure = isinstance(error, SystemExit) and error.code not in (0, None)
            if isinstance(error, Exception) or exits_in_failure or self._has_given_up or self._thread.has_crashed():
                status = "failed"
            self._run_folder.note("silent_at_end_ms", self._silent_ns() / 1e6)
            self._run_folder.note("ends_in_a_tick", self._stages_ns is not None)
            self._run_folder.note("compiled_stages", [stem_of(name) for name in sorted(_stage.compiled_stages)])
            self._busy_processes.is_stopping.set()
            self._run_folder.close(status)
        except Exception as fault:
            self._give_up(fault)

    def tick(self) -> ContextManager[None]:
        """Times one pass of the loop. Leave the sleep outside. An exception fails the tick, and is not caught."""
        return self._tick

    def new_episode(self) -> None:
        """Marks the time until the next tick as an intended pause, such as a reset, so it does not count as missed."""
        self._episode += 1
        self._pausing_task, self._pause_ns = _stage.running_task(), time.perf_counter_ns()
        self._last_end_ns = None

    def fail_tick(self, reason: str) -> None:
        """Counts the current tick (between ticks, the next one) as a miss, for example if it has no action to send."""
        self._failure = reason or "failed"

    def frame(self, name: str, captured_s: float) -> None:
        """Says that this tick (between ticks, the next one) uses a frame of this camera.

        `captured_s` is the `time.perf_counter()` at which the frame was taken. Call it for a repeated frame too.
        """
        try:
            now_ns = time.perf_counter_ns()
            captured_ns, earlier = moment_ns(captured_s, now_ns), self._ages.frames.get(name)
            # Of two frames that one tick uses, the older one counts.
            if earlier and self._stages_ns is not None and earlier[1] >= self._start_ns and earlier[0] < captured_ns:
                return
            self._ages.frames[name] = captured_ns, now_ns
        except Exception as fault:
            self._note_unreadable_time("captured_s of loop.frame", fault)

    def action(self, values: Any, new_chunk: bool = False, *, observed_s: float | None = None) -> None:
        """Records the command that this tick sent: a list, an array, a tensor, or a dictionary of joints.

        Give `new_chunk=True` with the first command that comes from a new chunk. `observed_s` is the
        `time.perf_counter()` of the observation that the command came from, and holds for the rest of its chunk.
        """
        if values is None or not self._is_recording:
            return
        try:
            self._ages.note_command(observed_s, new_chunk, time.perf_counter_ns())
        except Exception as fault:
            self._note_unreadable_time("observed_s of loop.action", fault)
        columns = self._command_columns
        if columns is None:
            return
        try:
            is_first, cells = not columns.names, columns.cells(values)
            # One that is sent after its tick belongs to that tick.
            tick = self._stored_ticks if self._stages_ns is not None else max(0, self._stored_ticks - 1)
            time_ms = (time.perf_counter_ns() - self._origin_ns) / 1e6
            line = "%d,%d,%.3f,%d%s\n" % (tick, self._episode, time_ms, bool(new_chunk), cells)
            self._run_folder.append(CommandLine(columns.header() + line if is_first else line))
        except Exception as fault:
            if came_from_a_signal_handler(fault):
                raise
            self._command_columns = None
            reason = scrub(f"one could not be read ({fault})")[:MOST_ERROR_CHARS]
            self._run_folder.note("commands_fault", reason)
            self._warn(f"no more commands are recorded, since {reason}; give loop.action the numbers of one command")

    def _note_unreadable_time(self, argument: str, fault: Exception) -> None:
        if came_from_a_signal_handler(fault):
            raise fault
        if "age_fault" not in self._run_folder.notes:
            reason = scrub(f"{argument} could not be read ({fault})")[:MOST_ERROR_CHARS]
            self._run_folder.note("age_fault", reason)
            self._warn(f"{reason}; give a time from time.perf_counter(), in seconds")

    def _detach(self) -> None:
        _stage.timer, self._is_recording = None, False
        self._collections.stop_watching()
        self._thread.stop_watching()

    def _silent_ns(self) -> int:
        """Another thread or task that pauses may have died, so only the recording's own pause excuses a silence."""
        if self._stages_ns is not None:
            return time.perf_counter_ns() - self._start_ns
        if self._last_end_ns is not None:
            return time.perf_counter_ns() - self._last_end_ns
        if self._pausing_task in (None, _stage.running_task()):
            return 0
        return time.perf_counter_ns() - self._pause_ns

    def _begin_tick(self) -> None:
        try:
            if self._stages_ns is not None:
                raise RuntimeError("a tick began inside another; record one loop at a time")
            if self._is_recording:
                if self._sync:
                    self._cards = cuda_devices()
                    wait_for_devices(self._cards)
                gc_ns = self._collections.take_ns()
                self._gc_before_ns = 0 if self._last_end_ns is None else gc_ns
                self._thread.follow(_stage.running_task())
                if self._thread.cpu_wait is not None:
                    wait_ns = self._thread.cpu_wait.take_ns()
                    self._wait_before_ns = 0 if self._last_end_ns is None else wait_ns
                self._tick_episode, self._staged_ns = self._episode, 0
                self._start_ns, self._stages_ns = time.perf_counter_ns(), {}
        except Exception as fault:
            self._give_up(fault)

    def _end_tick(self, error: BaseException | None) -> None:
        try:
            stages_ns = self._stages_ns
            if stages_ns is None or not self._is_recording:
                return
            if self._sync:
                wait_for_devices(self._cards)
            end_ns, self._stages_ns = time.perf_counter_ns(), None
            is_cut_short = error is not None and isinstance(error, (KeyboardInterrupt, SystemExit, GeneratorExit))
            if error is not None and not is_cut_short:
                self._failure = type(error).__name__
                with contextlib.suppress(Exception):
                    self._failure += f": {error}"
            if not is_cut_short:
                self._last_end_ns = end_ns if self._tick_episode == self._episode else None
            elif end_ns - self._start_ns < 1e9 / self._target_hz:
                # Ctrl-C cut it short, so its time says nothing.
                return
            else:
                # It was already late, and might never have ended.
                self._last_end_ns = self._start_ns
            self._store(stages_ns, end_ns - self._start_ns)
        except Exception as fault:
            self._give_up(fault)

    def _drop_tick(self) -> None:
        self._stages_ns, self._failure = None, ""
        self._ages.move_into({}, 0)

    def _store(self, stages_ns: dict[Hashable, int], elapsed_ns: int) -> None:
        waits_ms, thread = ",,", self._thread
        if thread.cpu_wait is not None:
            wait_ns = min(thread.cpu_wait.take_ns(), elapsed_ns)
            thread.total_wait_ns += wait_ns + self._wait_before_ns
            waits_ms = interruption_cells(wait_ns, self._wait_before_ns)
        if self._apart:
            self._add_stages_apart(stages_ns)
        self._ages.move_into(stages_ns, self._start_ns)
        columns = self._columns
        if not stages_ns.keys() <= columns.cells_by_key.keys():
            self._add_columns(stages_ns)
        phase = "measure"
        if self._warmup_ticks > 0:
            phase, self._warmup_ticks = "warmup", self._warmup_ticks - 1
        outcome = "error," + as_cell(scrub(str(self._failure))[:MOST_ERROR_CHARS]) if self._failure else "ok,"
        self._failure = ""
        times_ms = "%.4f,%.4f" % ((self._start_ns - self._origin_ns) / 1e6, elapsed_ns / 1e6)
        gc_ms = interruption_cells(self._collections.take_ns(), self._gc_before_ns)
        stages_ms = columns.stage_cells(stages_ns)
        self._stored_ticks += 1
        self._run_folder.append(f"{phase},{outcome},{self._tick_episode},{times_ms}{gc_ms}{waits_ms}{stages_ms}\n")

    def _add_stages_apart(self, stages_ns: dict[Hashable, int]) -> None:
        for _ in range(len(self._apart)):
            key, apart_ns = self._apart.popleft()
            stages_ns[key] = max(apart_ns, stages_ns.get(key, 0))

    def _add_columns(self, stages_ns: dict[Hashable, int]) -> None:
        before = len(self._columns.cells_by_key)
        if not self._columns.add(stages_ns):
            self._warn(f"the stages beyond the first {MOST_STAGES} are pooled; use the same names in every tick")
        if new_columns := len(self._columns.cells_by_key) - before:
            self._run_folder.append(Header(self._columns.header(), new_columns))

    def _begin_stage(self, name: str) -> Any:
        try:
            if self._sync:
                wait_for_devices(self._cards)
        except Exception as fault:
            self._give_up(fault)
        return self._stages_ns, self._staged_ns, time.perf_counter_ns()

    def _end_stage(self, name: str, beginning: Any) -> None:
        try:
            if self._sync:
                wait_for_devices(self._cards)
            stages_ns, staged_before_ns, start_ns = beginning
            elapsed_ns = time.perf_counter_ns() - start_ns
            is_loops_own = _stage.running_task() == self._thread.task
            if is_loops_own and stages_ns is self._stages_ns and stages_ns is not None:
                own_ns = max(0, elapsed_ns - (self._staged_ns - staged_before_ns))
                stages_ns[name] = stages_ns.get(name, 0) + own_ns
                self._staged_ns += own_ns
            elif self._thread.task is not None:
                is_between = is_loops_own and stages_ns is None and (self._last_end_ns or 0) <= start_ns
                self._apart.append((Apart(name, "_between_ticks" if is_between else "_background"), elapsed_ns))
        except Exception as fault:
            self._give_up(fault)

    def _give_up(self, fault: BaseException) -> None:
        if came_from_a_signal_handler(fault):
            raise fault
        if not self._has_given_up:
            self._has_given_up, self._is_recording, self._has_warned = True, False, False
            self._warn(f"the recording in {self.folder} has stopped, and the loop goes on: {fault!r}")

    def _warn(self, message: str) -> None:
        """Avoids the `warnings` module, since a program may have set it to raise exceptions."""
        if not self._has_warned:
            self._has_warned = True
            with contextlib.suppress(Exception):
                print(f"vlaprof warning: {scrub(message)}", file=sys.stderr, flush=True)
