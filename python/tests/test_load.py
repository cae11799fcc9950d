"""`vlaprof.load`, which gives a run's results to Python."""

import os
from importlib import metadata

import pytest
import vlaprof
from robot import record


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
