"""Runs LeRobot's own chunk scheduler on a simulated clock, for the test of `--mode lerobot`'s replay.

pip install lerobot==0.7.1 && python scripts/make_refill_fixture.py
"""

from __future__ import annotations

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lerobot.inference.contracts import ActionChunk, ActionProvenance, ExecutionMode, ObservationSnapshot
from lerobot.inference.execution import ChunkRuntime

FIXTURE = Path(__file__).resolve().parent.parent / "tests/fixtures/statistics/lerobot-refill.json"
NEVER_S = 1e6


@dataclass
class Episode:
    target_hz: float
    chunk: int
    refill_s: float
    latencies_ms: list[float]
    ticks: int = 0
    idle_ticks: int = 0
    starved_calls: list[int] = field(default_factory=list)
    first_queue_lengths: list[int] = field(default_factory=list)


class Client:
    """What LeRobot's remote engine does around its scheduler, with threads that take no time."""

    def __init__(self, episode: Episode) -> None:
        self.episode, self.now_s = episode, 0.0
        self.runtime = ChunkRuntime(
            mode=ExecutionMode.CHUNK,
            chunk_merge="aligned",
            action_interval=1 / episode.target_hz,
            refill_seconds=episode.refill_s,
            max_observation_age_s=NEVER_S,
            action_timeout_s=NEVER_S,
            startup_timeout_s=NEVER_S,
            action_starvation_grace_s=NEVER_S,
            clock=lambda: self.now_s,
        )
        self.runtime.activate()
        self.observation: Any = None
        self.request: Any = None
        self.reply_due_s, self.calls_made, self.has_had_a_chunk = 0.0, 0, False

    def tick(self) -> None:
        observation = ObservationSnapshot({}, self.now_s, "task", 0, str(self.now_s))
        self.observation = self.runtime.anchor_observation(observation)
        was_held = self.runtime.held
        action = self.runtime.pop()
        if self.runtime.held and not was_held:
            self.runtime.acknowledge_starvation_hold()
            self.episode.starved_calls.append(self.calls_made - 1)
        if self.has_had_a_chunk:
            self.episode.ticks += 1
            self.episode.idle_ticks += action is None
            if self.episode.ticks <= 100:
                self.episode.first_queue_lengths.append(self.runtime.queue.qsize())

    def ask_if_wanted(self) -> None:
        if self.request is None and (request := self.runtime.begin(self.observation)):
            self.request, self.reply_due_s = request, self.now_s + self.episode.latencies_ms[self.calls_made] / 1000
            self.calls_made += 1

    def take_reply(self) -> None:
        request, self.request, self.now_s = self.request, None, self.reply_due_s
        actions, source = torch.zeros(self.episode.chunk, 1), ActionProvenance(self.now_s, "task", 0)
        chunk = ActionChunk(None, actions, source, self.episode.chunk)
        self.has_had_a_chunk |= self.runtime.accept(request, chunk, task_version=0)
        if self.runtime.held:
            # The engine resumes once the server has finished the call that was given up.
            self.runtime.complete_starvation_invalidation(self.runtime.generation)
            self.runtime.release_hold(self.runtime.generation)

    def run(self) -> None:
        tick = 0
        while True:
            if self.request is not None and self.reply_due_s < tick / self.episode.target_hz:
                self.take_reply()
                if self.calls_made == len(self.episode.latencies_ms):
                    return
            else:
                self.now_s, tick = tick / self.episode.target_hz, tick + 1
                self.tick()
            self.ask_if_wanted()
            assert self.runtime.failure is None, self.runtime.failure


def draw_episode(rng: random.Random, calls: int) -> Episode:
    """From latencies far below a tick to beyond half the chunk, steady or with spikes."""
    hz, chunk = rng.choice([10, 30, 50]), rng.choice([8, 16, 50, 100])
    usual_ms = 1000 / hz * chunk * rng.choice([0.01, 0.1, 0.25, 0.4, 0.55])
    spread, spike_share = rng.choice([0.02, 0.3]), rng.choice([0, 0.1])
    factors = [rng.lognormvariate(0, spread) * (3 if rng.random() < spike_share else 1) for _ in range(calls)]
    return Episode(hz, chunk, rng.choice([0.1, 0.5, 1.0]), [round(usual_ms * factor, 3) for factor in factors])


def main() -> None:
    rng = random.Random(7)
    episodes = [draw_episode(rng, 30) for _ in range(40)]
    # A slow call is remembered for 100 calls, so the second spike is ridden out and the third is not.
    episodes.append(Episode(30, 50, 0.5, [101, 510, *[101] * 98, 560, *[101] * 100, 560, 101]))
    for episode in episodes:
        Client(episode).run()
    FIXTURE.write_text("[\n" + ",\n".join(json.dumps(vars(episode)) for episode in episodes) + "\n]\n")


if __name__ == "__main__":
    main()
