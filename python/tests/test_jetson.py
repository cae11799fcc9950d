"""The recorder reads a Jetson's power mode and clocks as the command does."""

import vlaprof
from support import FIXTURES, TESTS, model, report, run_json, warnings


def test_a_policy_and_a_recorded_loop_get_the_same_description(monkeypatch):
    monkeypatch.setenv("VLAPROF_TEST_ROOT", str(FIXTURES / "orin-nano"))
    swept = run_json(f"run {model(TESTS / 'policies/idle.py')} --lengths 8 --samples 2 --repeats 1 --warmup 0")
    with vlaprof.record("loop", target_hz=30) as loop, loop.tick():
        pass

    recorded = report()
    assert recorded["environment"]["jetson"] == swept["environment"]["jetson"]
    assert warnings(recorded)["low_clocks"] == warnings(swept)["low_clocks"]
