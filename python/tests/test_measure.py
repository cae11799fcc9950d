"""`vlaprof.measure`, in this process and in a real Jupyter kernel."""

import json
import os
import time
from importlib import metadata
from pathlib import Path

import pytest
import vlaprof
from jupyter_client.manager import start_new_kernel
from support import TESTS, read

FEW = {"samples": 10, "repeats": 1, "warmup": 1}


@pytest.fixture(autouse=True)
def with_the_command_under_test(monkeypatch):
    installed = metadata.distributions
    monkeypatch.setattr(metadata, "distributions", lambda name=None: [] if name else installed())


def test_the_function_is_timed_here_with_its_stages_and_its_chunk(robot):
    processes = set()

    def infer(observation):
        processes.add(os.getpid())
        robot.spend_in("prefill", 400)
        return [[0.0] * 7] * 10

    run = vlaprof.measure(infer, target_hz=30, mode="async", lengths=[8, 16], **FEW)
    assert processes == {os.getpid()}
    assert [row["prefill_ms_median"] for row in run.summary["summary"]] == [400, 400]
    assert (run.verdict, run.summary["control_loop"]["chunk"]) == ("fail", 10)
    assert str(run).startswith("FAIL at 30 Hz")
    assert "The median is 400 ms (95% confidence interval: 400 to 400), and the p95 is 400 ms." in str(run)
    assert vlaprof.load(run.folder).verdict == "fail"


def test_a_function_with_no_argument_has_one_variant_and_a_second_run_keeps_the_first():
    def work():
        sum(number * number for number in range(200_000))

    runs = [vlaprof.measure(work, target_hz=10_000, out="out", **FEW) for _ in range(2)]
    assert [run.folder.name for run in runs] == ["out", "out-2"]
    assert len(runs[0].summary["summary"]) == 1
    assert "python_code" in [cause["code"] for cause in runs[0].summary["causes"]]
    assert "Main cause [" in str(runs[0])


@pytest.mark.parametrize(
    ("function", "flags", "words"),
    [
        (lambda observation: [0], {"target_hertz": 3}, "target-hz"),
        (lambda observation: [0], {"threads": 1}, "--threads has no effect"),
        (lambda observation: [0], {"resume": True}, "does not take resume"),
        (lambda observation: 1 / 0, {}, "ZeroDivisionError"),
        (lambda: (yield), {}, "before it had done its work"),
        (lambda: 0, {"lengths": [8, 16]}, "one variant"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(function, flags, words):
    with pytest.raises(ValueError, match=words):
        vlaprof.measure(function, **flags)


def test_a_jupyter_kernel_is_usable_after_ctrl_c(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS.parent))
    for name in ["JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]:
        monkeypatch.setenv(name, str(Path.cwd()))
    manager, client = start_new_kernel(startup_timeout=120)
    try:
        client.execute("import vlaprof, time\ndef infer(): time.sleep(0.01)", reply=True, timeout=120)
        client.execute("vlaprof.measure(infer, out='stopped')", stop_on_error=False)
        while not Path("stopped/samples.csv").exists() or read("stopped/samples.csv").count("\n") < 10:
            time.sleep(0.05)
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"
        assert json.loads(read("stopped/run.json"))["status"] == "interrupted"
        cell = "run = vlaprof.measure(infer, target_hz=1000, samples=10, repeats=1)"
        for _ in range(2):
            reply = client.execute(cell, user_expressions={"text": "str(run)"}, reply=True, timeout=120)
            assert "FAIL at 1000 Hz" in reply["content"]["user_expressions"]["text"]["data"]["text/plain"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("result", [None, [], [float("-inf")], "text", [0.0] * 5_000_000], ids=range(5))
def test_a_function_that_needs_no_argument_may_return_anything(result):
    run = vlaprof.measure(lambda own=result: own, samples=1, repeats=1, warmup=0, no_diagnosis=True)
    assert run.summary["summary"][0]["failed_steps"] == 0


def test_a_sleep_is_called_a_sleep():
    causes = vlaprof.measure(lambda: time.sleep(0.02), target_hz=1000, **FEW).summary["causes"]
    assert any("asleep or waiting" in cause["message"] for cause in causes)
