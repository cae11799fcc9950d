"""Looks for what makes a policy slow, in a few calls after the timed ones."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from typing import Any, Callable, ContextManager, Iterator

from . import _code_causes, _trials
from ._cause import Cause
from ._code_causes import Profile
from ._compilers import has_torch_compiled
from ._devices import cuda_devices
from ._gpu_causes import card_time, gpu_causes, record_trace
from ._lock import LockWatch
from ._operations import Operations
from ._sampler import Sampler, can_sample
from ._step_clock import StepClock
from ._trials import Outcome, Trial

# These are always allowed. Further calls must fit into the time that is given.
FREE_CALLS = 15
REPEATS = 3
MOST_REPEATS = 12
LOOKS_AT_THE_LOCK = 20

Step = Callable[[Callable[[], StepClock]], dict[str, Any]]


class OutOfTime(Exception):
    pass


class WholeCallClock(StepClock):
    """It ignores stages, since waiting for the device at each would look like the policy's own waits."""

    def _begin_stage(self, name: str) -> None:
        pass

    def _end_stage(self, name: str, beginning: None) -> None:
        pass


def random_state_restorer() -> Callable[[], None]:
    """A policy that draws noise gives the same actions only from the same state."""
    import numpy

    torch = sys.modules.get("torch")
    numpy_state = numpy.random.get_state()
    torch_state = torch and torch.get_rng_state()
    card_states = {card: torch.cuda.get_rng_state(card) for card in cuda_devices()} if torch else {}

    def restore() -> None:
        numpy.random.set_state(numpy_state)
        if torch is not None:
            torch.set_rng_state(torch_state)
            for card, state in card_states.items():
                torch.cuda.set_rng_state(state, card)

    return restore


class Diagnosis:
    def __init__(self, step: Step, usual_ms: float, most_s: float) -> None:
        self.step, self.usual_ms = step, usual_ms
        self.ends_at_s = time.monotonic() + most_s
        self.calls, self.longest_call_s = 0, 0.0
        # A watched call is slower than a plain one.
        affordable_calls = 1000 * most_s / max(2 * usual_ms, 1)
        self.repeats = int(min(MOST_REPEATS, max(REPEATS, REPEATS * affordable_calls / FREE_CALLS)))
        self.torch = sys.modules.get("torch")
        self.restore_random_state = random_state_restorer()

    def call(self, *contexts: ContextManager[Any]) -> Outcome:
        began_s = time.monotonic()
        if self.calls >= FREE_CALLS and began_s + self.longest_call_s > self.ends_at_s:
            raise OutOfTime
        self.calls += 1
        with contextlib.ExitStack() as stack:
            for context in contexts:
                stack.enter_context(context)
            reply = self.step(WholeCallClock)
        self.longest_call_s = max(self.longest_call_s, time.monotonic() - began_s)
        return Outcome(reply["readings"]["e2e_ms"], reply["actions"])

    def call_with(self, trial: Trial | None) -> Outcome:
        with trial.applied() if trial else contextlib.nullcontext():
            # A pool of another size is cold in its first call.
            if trial and trial.cause.code == "threads":
                self.call()
            self.restore_random_state()
            return self.call()

    def profile(self) -> Profile:
        # Watching a compiled model's operations would make it compile again.
        operations = Operations() if self.torch and not has_torch_compiled() else None
        sampler = Sampler()
        watching = operations.watching() if operations else contextlib.nullcontext()
        self.call(watching, sampler.running() if can_sample() else contextlib.nullcontext())
        return Profile(sampler, operations)

    def causes(self) -> Iterator[Cause]:
        lock = LockWatch()
        for _ in range(LOOKS_AT_THE_LOCK):
            lock.look()
        held_lock = lock.cause()
        profiles = [self.profile() for _ in range(REPEATS)]
        operations = profiles[-1].operations
        # Waits for the lock would look like slow code.
        if held_lock is None:
            yield from _code_causes.python_code(profiles, self.usual_ms)
        yield from _code_causes.numpy_precision(profiles, self.usual_ms)
        if operations is not None:
            yield from _code_causes.no_kv_cache(operations, self.usual_ms)
            yield from _code_causes.precision(operations, self.usual_ms)
        if self.torch is not None and cuda_devices():
            yield from self.on_the_card(self.torch, operations)
        yield from self.try_remedies(list(self.trials(operations, held_lock)))

    def on_the_card(self, torch: Any, operations: Operations | None) -> Iterator[Cause]:
        reads = operations.device_reads.most_common(1) if operations else []
        has_tf32 = torch.cuda.get_device_capability(cuda_devices()[0]) >= (8, 0)
        if card := card_time(record_trace(torch, self.call)):
            yield from gpu_causes(card, self.usual_ms, has_tf32, str(reads[0][0]) if reads else None)

    def trials(self, operations: Operations | None, held_lock: Cause | None) -> Iterator[Trial]:
        if operations and operations.records_gradients_in_vain():
            yield _trials.without_autograd(self.torch, str(operations.first_with_gradients))
        if held_lock is not None:
            yield _trials.shorter_switch_interval(held_lock)
        # Another number of threads would make a compiled model compile again.
        elif not cuda_devices() and not has_torch_compiled():
            uses_torch = operations is not None and bool(operations.products)
            if pool := _trials.torch_pool(self.torch) if uses_torch else _trials.blas_pool():
                yield from _trials.other_thread_counts(pool)

    def try_remedies(self, trials: list[Trial]) -> Iterator[Cause]:
        """Each round has a plain call and one with each remedy, so that a drift affects them alike."""
        if not trials:
            return
        rounds: list[list[Outcome]] = []
        with contextlib.suppress(OutOfTime):
            while len(rounds) < self.repeats:
                rounds.append([self.call_with(trial) for trial in [None, *trials]])
        plain, *tried = map(list, zip(*rounds))
        conclude = functools.partial(_trials.conclude, plain=plain, usual_ms=self.usual_ms)
        causes = [cause for trial, own in zip(trials, tried) if (cause := conclude(trial, tried=own))]
        # Of several thread counts, the best comes last and stays.
        yield from {cause.code: cause for cause in sorted(causes, key=lambda cause: cause.cost_ms or 0)}.values()


def diagnose(step: Step, usual_ms: float, most_s: float, describe: Callable[[BaseException], str]) -> dict[str, Any]:
    """`step` takes the clock to start. After an error, the causes that were found until then are kept."""
    causes, failure = [], None
    try:
        for cause in Diagnosis(step, usual_ms, most_s).causes():
            causes.append(cause._asdict())
    except Exception as error:
        failure = describe(error)
    return {"causes": causes, "failure": failure}
