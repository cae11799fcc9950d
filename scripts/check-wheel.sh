#!/usr/bin/env bash
# Installs vlaprof with pip into a fresh environment, and uses it from an empty folder: check-wheel.sh WHAT
# WHAT is a wheel, a checkout or a git+ URL.
set -euo pipefail
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
python3 -m venv "$out/venv"
SECONDS=0
"$out/venv/bin/pip" install -q --no-deps "$1"
cd "$out"
# Neither Rust nor the environment is on this PATH.
clean() { env -i PATH=/usr/bin:/bin HOME="$out" HF_HUB_OFFLINE=1 "$@"; }
clean venv/bin/vlaprof run > default-job.txt
echo "Installing it and running the default job took $SECONDS s."

# A compiler setting can slow the kernels down without changing any result.
clean venv/bin/vlaprof run --model smolvla --weights seeded --cameras 1 --lengths 16 --samples 3 --repeats 1 --json |
    venv/bin/python -c '
import json, sys
found = json.load(sys.stdin)
share, unit = found["summary"][0]["roofline"][0]["share_of_limit"], found["device_limits"]["cpu_ceiling"]["unit"]
print(f"The prefill of SmolVLA reaches {share:.0%} of the ceiling of this CPU ({unit}).")'

clean venv/bin/python -c '
import importlib.resources, vlaprof
assert importlib.resources.files("vlaprof").joinpath("py.typed").is_file()
with vlaprof.record("loop", target_hz=30) as loop:
    for _ in range(3):
        with loop.tick(), vlaprof.stage("camera"):
            pass
assert vlaprof.load("loop").summary["summary"][0]["camera_ms_median"] > 0'

venv/bin/pip install -q numpy
cat > policy.py << 'END'
import os, sys
def infer(observation):
    assert os.path.samefile(sys.prefix, "venv"), sys.prefix
    return [0]
END
clean venv/bin/vlaprof act --model python:policy.py > /dev/null
echo "The package records and loads, and a policy runs in its environment."
