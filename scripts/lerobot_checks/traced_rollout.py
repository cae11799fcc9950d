"""`traced_rollout.py TRACE.json LATENCIES_MS FLAG...` runs lerobot-rollout, and notes its queue after every tick.

Each prediction is held back until its latency has passed, and the run ends with the last one.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from lerobot.inference import execution, rtc
from lerobot.scripts import lerobot_rollout
from lerobot.utils.cycle_timer import CycleTimer


class Tracer:
    def __init__(self, path: Path, wanted_ms: list[float]) -> None:
        self.path, self.wanted_ms = path, wanted_ms
        self.runtime: Any = None
        self.began_s = 0.0
        self.latencies_ms: list[float] = []
        self.starved_calls: list[int] = []
        self.queue_lengths: list[int] = []
        self.idle_ticks = self.actions_taken = self.actions_before_tick = 0

    def attach(self) -> None:
        runtime = execution.ChunkRuntime
        begin, accept, pop, predict, wait = (
            runtime.begin,
            runtime.accept,
            runtime.pop,
            rtc.predict_chunk,
            CycleTimer.wait,
        )

        def traced_begin(own: Any, observation: Any) -> Any:
            self.runtime, self.began_s = own, time.perf_counter()
            return begin(own, observation)

        def slow_predict(*arguments: Any, **keywords: Any) -> Any:
            chunk = predict(*arguments, **keywords)
            time.sleep(max(0, self.began_s + self.wanted_ms[len(self.latencies_ms)] / 1000 - time.perf_counter()))
            return chunk

        def traced_accept(own: Any, *arguments: Any, **keywords: Any) -> bool:
            is_accepted = accept(own, *arguments, **keywords)
            if not is_accepted:
                self.starved_calls.append(len(self.latencies_ms))
            self.latencies_ms.append(round(1000 * (time.perf_counter() - self.began_s), 3))
            if len(self.latencies_ms) == len(self.wanted_ms):
                self.finish()
            return is_accepted

        def traced_pop(own: Any) -> Any:
            action = pop(own)
            self.actions_taken += action is not None
            return action

        def traced_wait(timer: Any) -> None:
            if self.actions_taken:
                self.queue_lengths.append(self.runtime.queue.qsize())
                self.idle_ticks += self.actions_taken == self.actions_before_tick
            self.actions_before_tick = self.actions_taken
            wait(timer)

        runtime.begin, runtime.accept, runtime.pop = traced_begin, traced_accept, traced_pop
        rtc.predict_chunk, CycleTimer.wait = slow_predict, traced_wait

    def finish(self) -> None:
        trace = {
            "latencies_ms": self.latencies_ms,
            "ticks": len(self.queue_lengths),
            "idle_ticks": self.idle_ticks,
            "starved_calls": self.starved_calls,
            "first_queue_lengths": self.queue_lengths[:300],
        }
        self.path.write_text(json.dumps(trace))
        os._exit(0)


if __name__ == "__main__":
    Tracer(Path(sys.argv.pop(1)), json.loads(sys.argv.pop(1))).attach()
    lerobot_rollout.main()
