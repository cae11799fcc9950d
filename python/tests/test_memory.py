"""The memory of each length, for a Python policy."""

from pathlib import Path

import pytest
from support import model, run_json

# It takes 1 MiB for each word, in blocks that are small enough for the allocator to keep.
POLICY = """
kept = []
def infer(observation):
    words = len(observation["instruction"].split())
    blocks = [bytearray(b"x" * 65536) for _ in range(16 * words)]
    if KEEPS and len(blocks) > len(kept):
        kept[:] = blocks
    return [len(blocks)]
"""


def measure(keeps, flags=""):
    Path("policy.py").write_text(POLICY.replace("KEEPS", str(keeps)))
    return run_json(f"run {model('policy.py')} --lengths 8,72 --samples 3 --repeats 1 --warmup 1 {flags}")


def memory_slope(found):
    return next(slope for slope in found["slopes"] if slope["metric"] == "peak_host_memory_mb_median")["per_unit"]


def test_each_length_has_its_own_memory():
    assert memory_slope(measure(keeps=False)) == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("keeps, flags", [(True, ""), (False, "--no-diagnosis")])
def test_where_that_cannot_be_measured_there_is_one_figure_and_no_slope(keeps, flags):
    found = measure(keeps, flags)

    assert memory_slope(found) is None
    assert [row["peak_host_memory_mb_median"] for row in found["summary"]] == [None, None]
    assert found["peak_host_memory_mb"] > 72
