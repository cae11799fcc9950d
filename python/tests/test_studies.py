"""Grids of set-ups, and repeats of a study."""

import json
import math
import shutil
import statistics
from pathlib import Path

import pytest
from support import FAIL, INCONCLUSIVE, TESTS, model, read, refusal, run, run_json, table

FLAGS = f"{model(TESTS / 'policies/scripted.py')} --samples 8 --repeats 1 --warmup 0"


@pytest.fixture(autouse=True)
def with_the_scripted_clock(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))


def test_sweeps_are_crossed_with_each_other_and_with_the_lengths():
    ran = run(f"run {FLAGS} --sweep cameras=1,2 --sweep param.ms=10,30 --lengths 8,64 --out out")
    rows = [row for row in table("out/reports/comparison.csv") if row["stage"] == "e2e"]
    cells = {(row["cameras"], row["param.ms"], row["axis_value"]) for row in rows}
    assert len(cells) == len(rows) == 8
    for row in rows:
        # The instruction adds a hundredth of a millisecond for each letter.
        assert 0 < float(row["median_ms"]) - int(row["cameras"]) * int(row["param.ms"]) < 4
        assert (row["n_samples"], row["target_control_hz"]) == ("8", "10")
    assert len(json.loads(read("out/reports/comparison.json"))["curves"]["runs"]) == 4
    assert "target rate" in ran.stdout and Path("out/plots/curves.png").exists()


def test_one_axis_of_the_model_stays_within_each_run_and_frames_take_their_size():
    found = run_json(f"run {FLAGS} --sweep image-size=32,64x48 --sweep cameras=1,2 --out out")
    assert [run["name"] for run in found["runs"]] == ["image_size=32", "image_size=64x48"]
    assert found["curves"]["axis"] == "cameras"
    assert {line.split()[2] for line in read("calls.log").splitlines()} == {"32", "64"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--sweep cameras=1:32:1 --sweep denoise-steps=1:64:1 --lengths 8,16,24", "over 4096 cells"),
        ("--sweep cameras=1,2 --sweep cameras=3", "twice"),
        ("--sweep colour=1,2", "colour"),
        ("--sweep threads=1,1", "twice"),
        ("--param ms", "needs a value"),
    ],
)
def test_a_mistake_in_a_grid_is_refused_before_anything_runs(flags, words):
    assert words in refusal(f"run {FLAGS} {flags} --out out")
    assert not Path("out").exists()


SLOWNESS = [1.0, 1.02, 0.99, 2.0, 3.0, 3.1]


@pytest.fixture
def repeats(monkeypatch):
    """Four on one kind of machine, of which the last is slow, and two on another."""
    for number, slowness in enumerate(SLOWNESS, 1):
        monkeypatch.setenv("SLOWNESS", str(slowness))
        run(f"run {FLAGS} --sweep param.ms=1000,1200 --lengths 8,16 --out results/repeat-{number}")
        for path in Path(f"results/repeat-{number}").glob("*/run.json"):
            manifest = json.loads(read(path))
            manifest["host"], manifest["environment"]["cpu"] = f"node{number}", "Fast" if number <= 4 else "Slow"
            path.write_text(json.dumps(manifest))


def test_repeats_are_pooled_by_machine_and_odd_ones_are_named(repeats):
    found = run_json("compare results --out pooled --latex")
    assert [run["repeats"] for run in found["runs"]] == [6, 6]
    assert found["runs"][1]["speedup"]["value"] == pytest.approx(1 / 1.2, abs=0.001)
    fast, slow = found["machines"]
    assert (len(fast["hosts"]), slow["hosts"]) == (4, ["node5", "node6"])
    logarithms = [math.log(1000 * slowness) for slowness in SLOWNESS[:4]]
    # Student's t is 3.182 at three degrees of freedom.
    high = math.exp(statistics.mean(logarithms) + 3.182 * statistics.stdev(logarithms) / 2)
    assert fast["runs"][0]["median_ms"]["ci95_high"] == pytest.approx(high, rel=0.002)
    assert fast["curves"]["runs"][0]["slopes"][0]["slope_ms"]["ci95_low"] is not None
    assert {outlier["name"] for outlier in found["outliers"]} == {"repeat-4"}
    assert len({row["repeat"] for row in table("pooled/reports/comparison.csv")}) == 6
    assert "4 hosts" in read("pooled/reports/comparison.tex")
    run("compare results --out pooled --fail-if-slower 5%", FAIL)
    run("compare results --out pooled --fail-if-slower 25%")

    shutil.rmtree("results/repeat-2")
    Path("results/repeat-7").mkdir()
    unfinished = Path("results/repeat-3/param.ms_1200/run.json")
    unfinished.write_text(read(unfinished).replace('"complete"', '"running"'))
    found = run_json("compare results --out pooled --fail-if-slower 25%", INCONCLUSIVE)
    assert [absent["name"] for absent in found["skipped"]] == ["repeat-2", "repeat-7", "repeat-3"]
    assert [run["repeats"] for run in found["runs"]] == [5, 4]


def test_a_grid_gives_the_slope_of_prefill_without_vision():
    found = run_json("run --sweep precision=f32,int8 --lengths 8,16 --samples 6 --repeats 1 --warmup 0 --out out")
    assert [curve["slopes"][1]["metric"] for curve in found["curves"]["runs"]] == ["prefill_without_vision_ms"] * 2


def test_each_cell_is_gated_against_the_same_cell_of_the_baseline():
    Path("study.toml").write_text("[scenario.base]\n[scenario.change]\nenv = { SLOWNESS = 2 }\n")
    found = run_json(f"run study.toml {FLAGS} --lengths 8 --sweep param.ms=120,40 --fail-if-slower 5%", FAIL)
    baselines = [run["against"] and run["against"]["baseline"] for run in found["runs"]]
    assert baselines == [None, None, "base param.ms=120", "base param.ms=40"]


def test_a_repeat_with_other_settings_is_left_out_and_variants_are_pooled_too():
    for number, lengths in enumerate(["8,16", "8,16", "8,32"], 1):
        run(f"run {FLAGS} --sweep param.ms=1000,1200 --lengths {lengths} --out results/repeat-{number}")
    found = run_json("compare results --fail-if-slower 25%", INCONCLUSIVE)
    assert [(odd["name"], "--lengths was" in odd["reason"]) for odd in found["skipped"]] == [("repeat-3", True)]
    assert found["runs"][1]["variant_speedups"]["L016"]["value"] == pytest.approx(1 / 1.2, abs=0.001)
