"""Importing this replaces the clock with one that only `spend` moves. It is for programs that vlaprof starts."""

import time

now_ns = 0
time.perf_counter_ns = lambda: now_ns


def spend(ms):
    global now_ns
    now_ns += round(ms * 1e6)
