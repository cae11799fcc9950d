"""Runs the `vlaprof` command and other programs in a test's folder, and reads what they leave."""

import csv
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

TESTS = Path(__file__).parent
REPOSITORY = TESTS.parents[1]
FIXTURES = REPOSITORY / "tests/fixtures"
PYTHON = shlex.quote(sys.executable)
PASS, FAIL, REFUSED, INCONCLUSIVE = 0, 1, 2, 3
# A sweep of eight measured steps.
TINY = "--lengths 8,16 --samples 2 --repeats 2 --warmup 1"


def run(line, exits=0):
    """Runs `vlaprof` with these arguments. `exits=None` allows any exit code."""
    ran = subprocess.run(["vlaprof", *shlex.split(line)], capture_output=True, encoding="utf-8")
    assert exits in (None, ran.returncode), ran.stdout + ran.stderr
    assert "panicked" not in ran.stderr
    return ran


def run_json(line, exits=0):
    return json.loads(run(f"{line} --json", exits).stdout)


def refusal(line):
    return run(line, REFUSED).stderr


def report():
    return run_json("report loop")


def model(path):
    """The flags that run a policy's file."""
    return f"--model {shlex.quote(f'python:{path}')} --python {PYTHON}"


def start_program(name):
    """Starts a file of programs/ without site packages, since the package must need none."""
    command = [sys.executable, "-B", "-S", "-W", "error", TESTS / "programs" / name]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(TESTS.parent), str(TESTS)])}
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")


def run_program(name):
    """Returns what it printed on stdout and on stderr."""
    with start_program(name) as program:
        stdout, stderr = program.communicate()
    assert program.returncode == 0, stdout + stderr
    return stdout, stderr


def read(path):
    return Path(path).read_text(encoding="utf-8")


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_until_written(ticks):
    """The recorder writes from a thread of its own."""
    samples, patience_ends_s = Path("loop/samples.csv"), time.monotonic() + 120
    while not (samples.exists() and read(samples).count("\n") == ticks + 1):
        assert time.monotonic() < patience_ends_s, "it never happened"
        time.sleep(0.01)


def counts(found):
    """The ticks that ran, those that never came, and the missed deadlines."""
    row = found["summary"][0]
    return row["n_steps"], row["calls_never_started"], row["deadline_misses"]


def warnings(found):
    """Each warning's text, by its code."""
    texts = {}
    for warning in found["warnings"]:
        texts.setdefault(warning["code"], f"{warning['message']} {warning['advice']}")
    return texts
