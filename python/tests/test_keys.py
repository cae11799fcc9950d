"""Keys are planted in a policy and in a recorded loop, and looked for in everything that comes out."""

import json
from pathlib import Path

import pytest
import vlaprof
from leaks import LEAKY_TEXT, VARIABLES
from robot import record
from support import PYTHON, REFUSED, TESTS, TINY, model, run

EXPORTS = "--junit junit.xml --comment comment.md"


def plant(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


def printed_by(line, exits=0):
    ran = run(line, exits)
    return ran.stdout + ran.stderr


def assert_no_key(printed):
    texts = {str(path): path.read_text("utf-8", "replace") for path in Path().rglob("*") if path.is_file()}
    texts["the terminal"] = "\n".join(printed)
    lines = [(place, line) for place, text in texts.items() for line in text.splitlines()]
    assert [(place, line[:400]) for place, line in lines if "planted" in line.lower()] == []
    assert any("[key" in text for text in texts.values()), "no text got through at all"


def test_a_policys_errors_prints_and_stages_lose_their_keys(monkeypatch):
    plant(monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    leaky, broken = TESTS / "policies/leaky.py", TESTS / "policies/leaky_at_import.py"
    first, second = (json.dumps(f"python:{path}") for path in (leaky, broken))
    Path("two.toml").write_text(f"model = {first}\nrounds = 1\n[scenario.a]\n[scenario.b]\nmodel = {second}")

    printed = [
        printed_by(f"run {model(leaky)} {TINY} --out run --verbose"),
        printed_by(f"check run {EXPORTS} --json", exits=None),
        printed_by("report run --trace --latex"),
        printed_by(f"run two.toml --python {PYTHON} {TINY} --out study", exits=None),
        printed_by(f"act {model(broken)}", REFUSED),
    ]
    assert_no_key(printed)


def test_a_recording_stores_no_key(robot, capsys):
    with pytest.MonkeyPatch.context() as while_recording:
        plant(while_recording)
        with record() as loop:
            robot.ticks(loop, 20)
            # The padding puts a key where the error is cut off.
            for padding in (0, 465):
                with pytest.raises(ValueError), loop.tick(), vlaprof.stage("get /act?token=plantedG"):
                    raise ValueError("x" * padding + " " + LEAKY_TEXT)
            loop.fail_tick(LEAKY_TEXT)
            loop.action([LEAKY_TEXT])
            robot.ticks(loop, 20)

    # The report is made without the variables, so the recorder alone must have removed the keys.
    assert_no_key([*capsys.readouterr(), printed_by("report loop"), printed_by(f"check loop {EXPORTS}", exits=None)])
