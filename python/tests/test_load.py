"""`vlaprof.load`, which gives a run's results to Python."""

import os
from importlib import metadata
from pathlib import Path

import pytest
import vlaprof
from robot import record
from support import run as run_command


@pytest.fixture(autouse=True)
def recording(robot, monkeypatch):
    # The command of an installed wheel would be preferred to the one under test.
    monkeypatch.setattr(metadata, "distributions", lambda name: [])
    with record(warmup_ticks=2) as loop:
        robot.ticks(loop, 102)


def test_load_gives_the_verdict_the_steps_and_the_report():
    run = vlaprof.load("loop")
    assert (run.verdict, run.summary["summary"][0]["n_steps"]) == ("pass", 100)
    assert run.steps_path.is_file()
    assert (len(run.steps), run.steps[3]["e2e_ms"], run.steps[1]["phase"]) == (102, 5.3, "warmup")
    assert run._repr_html_().startswith("<iframe")
    assert "&lt;svg" in run._repr_html_()


def test_keywords_are_flags_and_the_folder_is_left_alone():
    assert vlaprof.load("loop", max_latency_ms=5.5).verdict == "fail"
    assert sorted(os.listdir("loop")) == ["run.json", "samples.csv"]


def test_a_refusal_is_a_value_error():
    with pytest.raises(ValueError, match="^error: --target-hz is 0"):
        vlaprof.load("loop", target_hz=0)


def test_a_list_of_times_needs_its_unit():
    seconds = [0.05 + index % 5 / 1000 for index in range(100)]
    run = vlaprof.load(seconds, unit="s", target_hz=30)
    assert (run.verdict, run.summary["summary"][0]["e2e_ms_median"]) == ("fail", pytest.approx(52))
    with pytest.raises(ValueError, match="needs its unit"):
        vlaprof.load(seconds)


def test_a_log_and_a_comparison_are_read():
    for name, ms in [("old", 50), ("new", 150)]:
        Path(f"{name}.csv").write_text("latency_ms\n" + "".join(f"{ms + row % 5}\n" for row in range(100)))
    assert vlaprof.load("new.csv").summary["summary"][0]["e2e_ms_median"] == 152
    run_command("compare old.csv new.csv --out compared")
    compared = vlaprof.load("compared")
    assert (compared.verdict, str(compared).splitlines()[-1]) == ("fail", "new.csv: FAIL")
