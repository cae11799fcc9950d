"""A policy whose prefill is queued on a stand-in for a GPU, and takes its 30 ms when someone waits for it."""

import os
import sys
import types

import numpy as np
import vlaprof
from clock import spend


class Cuda:
    queued_ms = 0

    def synchronize(self, card):
        spend(self.queued_ms)
        self.queued_ms = 0

    def is_current_stream_capturing(self):
        return False

    def is_available(self):
        return True

    def reset_peak_memory_stats(self, card):
        pass

    def max_memory_allocated(self, card):
        return 3 << 20

    def memory_reserved(self, card):
        return 4 << 20


cuda = Cuda()


def load():
    # Nothing that a policy prints or reads may get into the worker's exchange with vlaprof.
    print('{"error": "noise"}')
    os.write(1, b"more\n")
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)


def infer(observation):
    assert (observation["images"][0].shape, observation["images"][0].dtype) == ((480, 640, 3), np.uint8)
    print(observation["instruction"], sys.stdin.read())
    with vlaprof.stage("prefill"):
        with vlaprof.stage("vision"):
            spend(2)
        cuda.queued_ms = 30
    with vlaprof.stage("decode"):
        spend(5)
    spend(11)
    return [[1, 2], [3, len(observation["state"])]]
