"""Remedies that can be applied from outside a policy, and what they gain."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
import time
from typing import Any, Callable, ContextManager, Iterator, NamedTuple

from ._cause import Cause, matters, median, ms

# Beyond this many cores, some are often hyper-threads or slow cores, and half as many threads may be faster.
MANY_CORES = 8
# The threads that OpenMP no longer needs keep their cores busy for 0.2 s.
SPINNING_S = 0.25


class Outcome(NamedTuple):
    elapsed_ms: float
    actions: Any


class Trial(NamedTuple):
    cause: Cause
    # It completes "A call is 5 ms faster".
    words: str
    applied: Callable[[], ContextManager[Any]]
    # The cause stands even if the remedy gains nothing that can be measured.
    is_certain: bool


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container may have less CPU time than its cores could give.
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())
        cores = min(cores, max(1, round(quota / period)))
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cores, int(allocated)) if allocated else cores


@contextlib.contextmanager
def changed(read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> Iterator[None]:
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)


def shorter_switch_interval(cause: Cause) -> Trial:
    def applied() -> ContextManager[None]:
        return changed(sys.getswitchinterval, sys.setswitchinterval, 0.0002)

    return Trial(cause, "with sys.setswitchinterval(0.0002)", applied, is_certain=True)


def without_autograd(torch: Any, location: str) -> Trial:
    message = "The model records its operations for a backward pass that never comes."
    cause = Cause("autograd", None, location, message, "Put @torch.inference_mode() above the function that infers.")
    # A tensor that a policy keeps from inference_mode would refuse its later updates, so no_grad is the safe trial.
    return Trial(cause, "without gradients", torch.no_grad, is_certain=True)


class Pool(NamedTuple):
    owner: str
    threads: int
    # It has a place for the number of threads.
    advice: str
    resized: Callable[[int], ContextManager[Any]]


def torch_pool(torch: Any) -> Pool:
    def resized(threads: int) -> ContextManager[None]:
        return changed(torch.get_num_threads, torch.set_num_threads, threads)

    return Pool("torch", torch.get_num_threads(), "Call torch.set_num_threads({}) before the first call.", resized)


def blas_pool() -> Pool | None:
    """NumPy does not tell the size of its pool, but threadpoolctl does."""
    if importlib.util.find_spec("threadpoolctl") is None:
        return None
    import threadpoolctl

    sizes = [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    advice = "Call threadpoolctl.threadpool_limits({}) before the first call."
    return Pool("NumPy", max(sizes), advice, threadpoolctl.threadpool_limits) if sizes else None


@contextlib.contextmanager
def settled(pool: Pool, threads: int) -> Iterator[None]:
    with pool.resized(threads):
        if threads < pool.threads:
            time.sleep(SPINNING_S)
        yield


def other_thread_counts(pool: Pool) -> Iterator[Trial]:
    cores = usable_cores()
    for threads in {cores, cores // 2 if cores >= MANY_CORES else cores} - {pool.threads}:
        message = f"The pool of {pool.owner} has the size {pool.threads}, and this process may use {cores} cores."
        cause = Cause("threads", None, None, message, pool.advice.format(threads))
        yield Trial(cause, f"with a pool of {threads}", functools.partial(settled, pool, threads), is_certain=False)


def are_alike(first: Any, second: Any) -> bool:
    """Another number of threads adds in another order, which changes the last digits."""
    import numpy

    first, second = numpy.asarray(first), numpy.asarray(second)
    return first.shape == second.shape and bool(numpy.all(abs(first - second) <= 1e-3 * abs(first).max(initial=0)))


def conclude(trial: Trial, plain: list[Outcome], tried: list[Outcome], usual_ms: float) -> Cause | None:
    """The two lists are in pairs, each made at nearly the same time."""
    cause = trial.cause
    gains_ms = [before.elapsed_ms - after.elapsed_ms for before, after in zip(plain, tried)]
    gain_ms = min(median(gains_ms), usual_ms)
    is_clear = sum(own > 0 for own in gains_ms) >= 0.8 * len(gains_ms)
    if not trial.is_certain and not (is_clear and matters(gain_ms, usual_ms)):
        return None
    if not plain[0].actions:
        actions = "There were no actions to compare."
    elif not all(are_alike(plain[0].actions, other.actions) for other in plain):
        actions = "The actions could not be compared, since the policy does not repeat them for the same input."
    elif all(are_alike(plain[0].actions, other.actions) for other in tried):
        actions = "The actions stayed the same."
    else:
        actions = "The actions changed, so check them before you use this."
    gain = f"{ms(gain_ms)} faster" if is_clear else "not clearly faster"
    message = f"{cause.message} In {len(tried)} trials, a call was {gain} {trial.words}. {actions}"
    return cause._replace(cost_ms=gain_ms if is_clear else cause.cost_ms, message=message, is_tried=True)
