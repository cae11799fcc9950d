"""The diagnosis of a Python policy, and the ranking of causes. benches/causes.py has the policies that need torch."""

import json
import shlex
import subprocess
import threading
import time
from pathlib import Path

import pytest
import vlaprof
from robot import record
from support import FAIL, FIXTURES, REPOSITORY, TESTS, TINY, model, read, report, run, run_json, table

SLOW_PYTHON = model(TESTS / "policies/slow_python.py")
# The warm-up and the measured calls. A fail makes no calls after a pause.
FAILING = "--lengths 8 --samples 10 --repeats 1 --warmup 1 --target-hz 10000 --out out"


@pytest.fixture(autouse=True)
def with_the_scripted_clock(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))


def causes(found):
    """By code, in their order. The tests may share the machine."""
    return {cause["code"]: cause for cause in found["causes"] if cause["code"] != "busy_machine"}


def extra_calls(folder="out"):
    return int(read("calls.txt")) - len(table(f"{folder}/samples.csv"))


def test_slow_python_is_found_with_its_line_in_a_few_extra_calls():
    cause = causes(run_json(f"run {SLOW_PYTHON} {FAILING}"))["python_code"]
    assert cause["location"].endswith("slow_python.py:10")
    assert not cause["is_tried"]
    assert 0 < extra_calls() <= 15
    assert causes(run_json("check out", FAIL))["python_code"] == cause
    for text in [run("check out", FAIL).stdout, read("out/reports/report.html"), read("out/reports/report.md")]:
        assert text.index("Main cause") < text.index("End-to-end latency")


def test_the_flag_and_scenarios_make_no_extra_call():
    assert causes(run_json(f"run {SLOW_PYTHON} {FAILING} --no-diagnosis")) == {}
    assert extra_calls() == 0
    Path("study.toml").write_text('rounds = 1\n[[scenario]]\nname = "a"\n[[scenario]]\nname = "b"\n')
    run(f"run study.toml {SLOW_PYTHON} {FAILING}-2", exits=None)
    assert extra_calls("out-2/b") == 0


@pytest.mark.parametrize("fault", ["raise ValueError('broken')", "os._exit(1)"])
def test_a_failure_costs_only_the_diagnosis(monkeypatch, fault):
    run(f"run {SLOW_PYTHON} {FAILING}-2 --no-diagnosis")
    monkeypatch.setenv("BREAK_AFTER", read("calls.txt"))
    monkeypatch.setenv("BREAK_WITH", fault)
    found = run_json(f"run {SLOW_PYTHON} {FAILING}")
    assert (found["status"], found["verdict"], found["summary"][0]["failed_steps"]) == ("complete", "fail", 0)
    assert any("search for causes stopped early" in note for note in found["notes"])


def test_a_thread_that_holds_the_lock_is_named():
    found = causes(run_json(f"run {model(TESTS / 'policies/holds_the_lock.py')} {FAILING}"))
    assert list(found) == ["gil"]
    assert "spinner" in found["gil"]["message"] and "The actions stayed the same" in found["gil"]["message"]
    assert found["gil"]["is_tried"]


def test_compiling_once_is_healthy_and_compiling_in_measured_calls_is_not(monkeypatch):
    policy = model(TESTS / "policies/compiles.py")
    assert causes(run_json(f"run {policy} {FAILING}")) == {}
    monkeypatch.setenv("COMPILES_ALWAYS", "1")
    cause = causes(run_json(f"run {policy} {FAILING}-2"))["recompiles"]
    assert cause["cost_ms"] == pytest.approx(150)
    assert "10 measured calls" in cause["message"]


def test_causes_are_ranked_by_cost_and_come_before_advice_on_the_chunk():
    run(f"run {model(TESTS / 'policies/compiles.py')} {FAILING}")
    manifest = json.loads(read("out/run.json"))

    def check(**keys):
        Path("out/run.json").write_text(json.dumps({**manifest, **keys}))
        return run("check out", FAIL).stdout, run_json("check out", FAIL)["causes"]

    text, found = check(other_busy_cores=0)
    assert found == [] and "needs retraining" in text
    compilations = {"warm_up_calls": 0, "measured_calls": 2, "total_ms": 200}
    for share, order in [(0.75, ["busy_machine", "recompiles"]), (0.25, ["recompiles", "busy_machine"])]:
        text, found = check(other_busy_cores=1000, cpu_wait_share=share, compilations=compilations)
        assert [cause["code"] for cause in found] == order
        assert sorted(cause["cost_ms"] for cause in found) == sorted([100, 200 * share])
        assert text.splitlines()[1].startswith(f"Main cause [{order[0]}]")
        assert "needs retraining" not in text


def test_the_advised_search_can_be_pasted():
    found = run_json(f"run --model {shlex.quote(str(FIXTURES / 'smolvla'))} {FAILING}")
    assert "--try arithmetic=f32," in found["tune_command"] and ",int8 --try denoise-steps=" in found["tune_command"]
    ran = run(found["tune_command"].removeprefix("vlaprof ") + " --time-limit 0.2s", exits=None)
    assert ran.returncode in (1, 3), ran.stderr


@pytest.mark.parametrize(("reasons", "costs_ms"), [(0x20, [24]), (0x1, [])])
def test_a_hot_card_is_a_cause_in_a_plain_run_and_an_idle_one_is_not(monkeypatch, reasons, costs_ms):
    """The mock's clock is half of its top clock, and a call takes 48 ms."""
    source = REPOSITORY / "tests/mocks/nvidia.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", "libnvidia-ml.so.1"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    monkeypatch.setenv("MOCK_THROTTLE_REASONS", str(reasons))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    found = causes(run_json(f"run {model(TESTS / 'policies/on_a_device.py')} {TINY} --no-diagnosis"))
    assert [cause["cost_ms"] for cause in found.values()] == costs_ms


def infer_in_the_background(robot):
    """It takes 130 ms, which is seven ticks of the robot."""

    def infer():
        robot.spend_in("inference", 130)
        robot.spend(-130)

    thread = threading.Thread(target=infer)
    thread.start()
    thread.join()


@pytest.mark.parametrize("code", ["starved", "regular_stall"])
def test_a_loop_that_runs_out_of_actions_is_not_told_to_use_a_thread(robot, code):
    def tick(number):
        robot.spend(5)
        if number % 20 == 10:
            infer_in_the_background(robot)
            loop.fail_tick("no action") if code == "starved" else robot.spend_in("queue", 50)

    with record() as loop:
        robot.ticks(loop, 200, tick)
    cause = report()["causes"][0]
    text = cause["message"] + cause["advice"]
    assert cause["code"] == code
    assert "inference runs in another thread, and takes 130.0 ms, or 7 ticks" in text
    assert "to another thread" not in text


@pytest.mark.parametrize("holds_the_lock", [True, False])
def test_the_recorder_names_a_thread_only_if_it_holds_the_lock(holds_the_lock):
    is_done = threading.Event()

    def work():
        while not (is_done.is_set() if holds_the_lock else is_done.wait(0.01)):
            pass

    thread = threading.Thread(target=work, name="logger")
    thread.start()
    with vlaprof.record("loop", target_hz=50) as loop:
        for _ in range(100):
            with loop.tick():
                pass
            time.sleep(0.015)
    is_done.set()
    thread.join()
    found = causes(report())
    assert ("gil" in found) == holds_the_lock
    assert not holds_the_lock or "logger" in found["gil"]["message"]
