"""The gate beside a background load: `python benches/gate.py VLAPROF [PAIRS]`. It needs NumPy."""

import collections
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import vlaprof

POLICY = """
import numpy
def load(layers):
    global count, weights
    count, weights = layers, numpy.full((128, 128), 1 / 128, numpy.float32)
def infer(observation):
    hidden = weights
    for _ in range(count):
        hidden = numpy.tanh(hidden @ weights)
    return hidden[0, :7]
"""
# Each copy takes a core for up to a second, and then rests.
LOAD = """
import random, time
while True:
    end_s = time.monotonic() + random.random()
    while time.monotonic() < end_s:
        pass
    time.sleep(random.random())
"""
STUDY = """
model = "python:policy.py"
lengths = 16
samples = 64
threads = 1
fail_if_slower = "5%"
[scenario.base]
param = {{ layers = 100 }}
[scenario.change]
param = {{ layers = {layers} }}
"""


def judge(layers: int, pairs: int) -> None:
    verdicts: collections.Counter[str] = collections.Counter()
    margins, calls = [], []
    for seed in range(pairs):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "policy.py").write_text(POLICY)
            study = Path(folder, "study.toml")
            study.write_text(STUDY.format(layers=layers))
            found = vlaprof("run", study, "--python", sys.executable, "--seed", seed, "--out", Path(folder, "out"))
        verdicts[found["gate"]["verdict"]] += 1
        margins.append(found["runs"][1]["against"]["noise_margin"])
        calls.append(found["runs"][1]["n_steps"])
    print(
        f"{layers - 100}% more work: {dict(verdicts)}. The median margin is {statistics.median(margins):.1%}, after "
        f"{statistics.median(calls):.0f} calls a side.",
        flush=True,
    )


loads = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(2)]
try:
    for layers in [100, 110]:
        judge(layers, int(sys.argv[2]) if len(sys.argv) > 2 else 20)
finally:
    for load in loads:
        load.kill()
