"""`vlaprof.stage` in a policy that the command runs."""

import json
from pathlib import Path

import pytest
from support import TESTS, TINY, model, read, refusal, run, run_json, table


@pytest.fixture(autouse=True)
def policies_find_the_clock(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))


def test_stages_end_when_the_device_has_finished():
    found = run_json(f"run {model(TESTS / 'policies/on_a_device.py')} {TINY} --out run")

    row = found["summary"][0]
    medians = {"prefill_ms": 32, "vision_ms": 2, "decode_ms": 5, "unaccounted_ms": 11, "e2e_ms": 48}
    medians |= {"peak_gpu_memory_mb": 3, "cuda_memory_reserved_mb": 4}
    assert {name: row[f"{name}_median"] for name in medians} == medians
    assert row.get("tokenize_ms_median") is None
    assert "approximate" in found["notes"][0]
    assert json.loads(read("run/outputs.jsonl").splitlines()[0])["actions"] == [[1, 2], [3, 8]]


def test_a_stage_may_first_appear_in_any_step_and_the_run_resumes():
    policy = model(TESTS / "policies/replanning.py")
    run(f"run {policy} --lengths 8 --samples 40 --repeats 1 --warmup 0 --out run")
    for name, lines in [("run/samples.csv", 21), ("run/outputs.jsonl", 20)]:
        Path(name).write_text("".join(read(name).splitlines(keepends=True)[:lines]), encoding="utf-8")

    found = run_json("run --resume --out run")
    row, remedy = found["summary"][0], found["remedy"]
    medians_ms = {"camera_read": 4, "=odd, name": 1, "replan": 200, "unaccounted": 0}
    assert {name: row[f"{name}_ms_median"] for name in medians_ms} == medians_ms
    assert row["n_steps"] == 40
    assert (remedy["stage_behind_misses"], remedy["largest_stage"]) == ("replan", "camera_read")
    assert table("run/samples.csv")[0]["'=odd, name_ms"] == "1"
    assert run_json(f"act {policy}")["camera_read_ms"] == 4


def test_a_stage_cannot_take_the_name_of_the_whole_call():
    assert "cannot name a stage" in refusal(f"run {model(TESTS / 'policies/misnamed_stage.py')}")
