"""`vlaprof schema`, as an independent validator reads it."""

import json
import shlex
import sys

from jsonschema import Draft202012Validator
from support import FIXTURES, REPOSITORY, read, run

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def validator(kind):
    return Draft202012Validator(json.loads(run(f"schema {kind}").stdout))


def test_the_summarys_schema_accepts_a_report_and_refuses_an_unknown_verdict():
    run(f"report {shlex.quote(str(FIXTURES / 'format-1/sweep'))} --out out")

    summary = validator("summary")
    summary.validate(json.loads(read("out/reports/summary.json")))
    assert not summary.is_valid({"verdict": "maybe"})


def test_the_sweeps_schema_accepts_our_files_and_refuses_a_typo():
    sweep, paths = validator("sweep"), list(REPOSITORY.glob("variants/*.toml"))
    assert paths
    for path in paths:
        sweep.validate(tomllib.loads(read(path)))
    assert not sweep.is_valid({"sampels": 3})
    assert not sweep.is_valid({"mode": "fast"})
