"""Scenarios that take short turns, and the gate on them."""

import json
from pathlib import Path

import pytest
from support import FAIL, INCONCLUSIVE, PASS, TESTS, model, read, refusal, run, run_json, table

FLAGS = f"{model(TESTS / 'policies/scripted.py')} --lengths 8 --samples 32 --repeats 1 --warmup 0 --out out"


@pytest.fixture(autouse=True)
def with_the_scripted_clock(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))


def study(base, change):
    Path("study.toml").write_text(f"[scenario.base]\n{base}\n[scenario.change]\n{change}\n")
    return f"run study.toml {FLAGS}"


def against(found):
    return found["runs"][1]["against"]


def test_both_get_the_same_input_one_after_the_other_in_a_random_order():
    found = run_json(study("param.ms = 20", "param.ms = 40"))
    calls = [line.split() for line in read("calls.log").splitlines()]
    pairs = [(calls[index], calls[index + 4]) for index in range(len(calls)) if index % 8 < 4]
    assert len(pairs) == 32 and all(first[1] == second[1] for first, second in pairs)
    assert {(first[0], second[0]) for first, second in pairs} == {("20", "40"), ("40", "20")}
    assert (against(found)["has_short_turns"], against(found)["rounds"]) == (True, 8)
    assert len(json.loads(read("out/change/run.json"))["rounds"]) == 1


WAITS_FOR_ITS_LAST_REQUEST = """
import time
def load(reply_ms):
    global reply_s, ready_at
    reply_s, ready_at = reply_ms / 1000, 0
def infer(observation):
    global ready_at
    time.sleep(max(0, ready_at - time.monotonic()))
    time.sleep(0.06)
    ready_at = time.monotonic() + reply_s
    return [0]
"""


def test_a_wait_from_the_previous_call_is_not_hidden_by_the_others_turn():
    Path("waits.py").write_text(WAITS_FOR_ITS_LAST_REQUEST)
    command = study("param.reply_ms = 0", "param.reply_ms = 50").replace(
        str(TESTS / "policies/scripted.py"), "waits.py"
    )
    found = run_json(f"{command} --fail-if-slower 5%", FAIL)
    assert against(found)["speedup"]["value"] == pytest.approx(60 / 110, abs=0.08)


def test_a_request_that_spans_a_whole_turn_is_not_hidden_either():
    Path("prefetches.py").write_text(
        "import time\ncalls = ready_at = 0\n"
        "def load(reply_ms):\n    global reply_s\n    reply_s = reply_ms / 1000\n"
        "def infer(observation):\n    global calls, ready_at\n    calls += 1\n    time.sleep(0.02)\n"
        "    if calls % 4 == 0:\n        time.sleep(max(0, ready_at - time.monotonic()))\n"
        "        ready_at = time.monotonic() + reply_s\n    return [0]\n"
    )
    others = "".join(f"[scenario.other{number}]\nparam.reply_ms = 0\n" for number in range(3))
    command = study("param.reply_ms = 0", f"param.reply_ms = 160\n{others}").replace("--samples 32", "--samples 64")
    run(command.replace(str(TESTS / "policies/scripted.py"), "prefetches.py"))
    assert sum(float(row["e2e_ms"]) > 60 for row in table("out/change/samples.csv")[48:64]) >= 3
    assert run("compare out --fail-if-slower 5%", exits=None).returncode in (FAIL, INCONCLUSIVE)


@pytest.mark.parametrize(("base", "change", "sign"), [(0, 30, 1), (30, 0, -1)])
def test_a_stage_that_only_one_side_has_is_a_difference(base, change, sign):
    Path("stages.py").write_text(
        "import time, vlaprof\n"
        "def load(extra_ms):\n    global extra_s\n    extra_s = extra_ms / 1000\n"
        "def infer(observation):\n"
        "    with vlaprof.stage('backbone'):\n        time.sleep(0.01)\n"
        "    if extra_s:\n        with vlaprof.stage('undistort'):\n            time.sleep(extra_s)\n"
        "    return [0]\n"
    )
    command = study(f"param.extra_ms = {base}", f"param.extra_ms = {change}")
    found = run_json(command.replace(str(TESTS / "policies/scripted.py"), "stages.py"))
    assert sign * against(found)["differences_ms"]["undistort_ms"]["value"] >= 30
    assert "the stage that changed most is undistort" in read("out/reports/report.md")


def test_a_round_is_never_shorter_than_a_turn():
    found = run_json(study("", "").replace("--samples 32", "--samples 12"))
    assert against(found)["rounds"] == 3


def test_the_time_of_another_scenario_is_not_watched_time():
    Path("sleeps.py").write_text("import time\ndef infer(observation):\n    time.sleep(0.2)\n    return [0]\n")
    Path("idle.py").write_text("def infer(observation):\n    return [0]\n")
    command = study('model = "python:idle.py"', 'model = "python:sleeps.py"')
    found = run_json(command.replace(model(TESTS / "policies/scripted.py").split(" --python")[0], ""))
    assert found["runs"][0]["watched_s"] < 0.5 * found["runs"][1]["watched_s"]


def test_scenarios_that_do_not_fit_together_take_turns_and_say_so():
    ran = run(study("param.only_alone = true", "param.only_alone = true") + " --json")
    found = json.loads(ran.stdout)
    assert "do not fit in memory together" in ran.stderr
    assert (found["skipped"], against(found)["has_short_turns"], against(found)["rounds"]) == ([], False, 4)


def test_the_memory_and_the_threads_of_a_slurm_job_count(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "40")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert "do not fit in memory together" in run(study("", "")).stderr
    assert {line.split()[3] for line in read("calls.log").splitlines()} == {"3"}


def test_an_undecided_gate_adds_rounds_and_never_passes_on_the_estimate():
    command = study("param.swing = -0.3", "param.swing = 0.3")
    found = run_json(f"{command} --fail-if-slower 5%", INCONCLUSIVE)
    assert against(found)["rounds"] == 24
    assert [compared["n_steps"] for compared in found["runs"]] == [128, 128]


@pytest.mark.parametrize(("ms", "status"), [(20.4, PASS), (22, FAIL)])
def test_the_gate_is_one_command(ms, status):
    run(study("", f"param.ms = {ms}") + " --fail-if-slower 5% --junit junit.xml --comment comment.md", status)
    assert ("<failure" in read("junit.xml")) == ("FAIL" in read("comment.md")) == (status == FAIL)
    assert len(table("out/change/samples.csv")) == 32


@pytest.mark.parametrize("flag", ["", "--take-turns"])
def test_rounds_count_when_the_inputs_differ(flag):
    found = run_json(f"{study('cameras = 1', 'cameras = 2')} {flag}")
    assert (against(found)["run_to_run_noise"], against(found)["agreement"]) == ("rounds", None)
    run("compare out --latex")
    assert "did not take turns" not in read("out/reports/comparison.tex")


@pytest.mark.parametrize(
    ("scale", "word", "status"), [(1, "agree", PASS), (1.008, "close", PASS), (-1, "DIFFER", FAIL)]
)
def test_outputs_differ_by_a_share_of_their_range(scale, word, status):
    ran = run(f"{study('', f'param.scale = {scale}')} --fail-if-outputs-differ 1%", status)
    states = [float(line.split()[1]) for line in read("calls.log").splitlines()]
    expected = abs(scale - 1) * max(map(abs, states)) / (max(states) - min(states))
    found = json.loads(read("out/reports/comparison.json"))
    assert against(found)["agreement"]["action_error_share"] == pytest.approx(expected, rel=0.01)
    assert f" {word} " in ran.stdout


def test_a_scenarios_variables_reach_it_are_not_stored_and_cannot_change():
    command = study("", 'env = { SLOWNESS = 2, MY_TOKEN = "planted-secret-value" }')
    assert against(run_json(command))["speedup"]["value"] == pytest.approx(0.5, abs=0.02)
    assert not any(b"planted-secret" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert "other scenarios" in refusal(study("", "env = { SLOWNESS = 3 }") + " --resume")


def write_log(name, latency_ms):
    Path(name).write_text("sample_id,e2e_ms\n" + "".join(f"{row},{latency_ms(row)}\n" for row in range(400)))


@pytest.mark.parametrize(
    ("latency_ms", "status"),
    [
        (lambda row: 50 + row * 7 % 11 / 10, PASS),
        (lambda row: 1000 if row % 50 == 7 else 50 + row % 11 / 10, INCONCLUSIVE),
        # It drifts by 8% around a median that is 1% slower.
        (lambda row: 51 + (row // 50 % 2 * 2 - 1) * 4, INCONCLUSIVE),
    ],
)
def test_separate_runs_pass_only_if_they_are_steady_and_equal(latency_ms, status):
    write_log("old.csv", lambda row: 50 + row % 11 / 10)
    write_log("new.csv", latency_ms)
    run("compare old.csv new.csv --fail-if-slower 5%", status)
