"""Runs LeRobot's own chunk scheduler on a simulated clock, for the test of the replay of its queues.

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
# The background thread may see this late that a chunk is wanted.
POLLING_S = 0.01


@dataclass
class Episode:
    inference_type: str
    target_hz: float
    chunk: int
    latencies_ms: list[float]
    refill_s: float | None = None
    queue_threshold: int | None = None
    ticks: int = 0
    idle_ticks: int = 0
    starved_calls: list[int] = field(default_factory=list)
    first_queue_lengths: list[int] = field(default_factory=list)


class Client:
    """What LeRobot's engines do around their scheduler, with threads that take no time."""

    def __init__(self, episode: Episode) -> None:
        self.episode, self.now_s = episode, 0.0
        self.runtime = ChunkRuntime(
            mode=ExecutionMode.RTC_GUIDED if episode.inference_type == "rtc" else ExecutionMode.CHUNK,
            chunk_merge="aligned" if episode.inference_type == "remote" else "append",
            action_interval=1 / episode.target_hz,
            refill_seconds=episode.refill_s or (episode.queue_threshold or 0) / episode.target_hz,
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
        if self.request is None and self.observation and (request := self.runtime.begin(self.observation)):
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
            if self.episode.inference_type != "remote":
                self.observation = None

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
                self.now_s += 0 if self.episode.inference_type == "remote" else POLLING_S
            self.ask_if_wanted()
            assert self.runtime.failure is None, self.runtime.failure


def draw_episode(rng: random.Random, inference_type: str, calls: int) -> Episode:
    """From latencies far below a tick to beyond half the chunk, steady or with spikes."""
    hz, chunk = rng.choice([10, 30, 50]), rng.choice([8, 16, 50, 100])
    usual_ms = 1000 / hz * chunk * rng.choice([0.01, 0.1, 0.25, 0.4, 0.55])
    usual_ms *= 2 if inference_type == "rtc-unguided" else 1
    spread, spike_share = rng.choice([0.02, 0.3]), rng.choice([0, 0.1])
    factors = [rng.lognormvariate(0, spread) * (3 if rng.random() < spike_share else 1) for _ in range(calls)]
    episode = Episode(inference_type, hz, chunk, [round(usual_ms * factor, 3) for factor in factors])
    if inference_type == "remote":
        episode.refill_s = rng.choice([0.1, 0.5, 1.0])
    else:
        # With a full queue, a call of a whole chunk's length would end the run instead of starving it.
        episode.queue_threshold = min(rng.choice([3, 15, 30]), chunk - (inference_type == "rtc"))
    return episode


def main() -> None:
    rng = random.Random(7)
    episodes = [draw_episode(rng, name, 30) for name in ("remote", "rtc", "rtc-unguided") for _ in range(30)]
    # A slow call is remembered for 100 calls, so the second spike is ridden out and the third is not.
    episodes.append(Episode("remote", 30, 50, [101, 510, *[101] * 98, 560, *[101] * 100, 560, 101], refill_s=0.5))
    for episode in episodes:
        Client(episode).run()
    FIXTURE.write_text("[\n" + ",\n".join(json.dumps(vars(episode)) for episode in episodes) + "\n]\n")


if __name__ == "__main__":
    main()
