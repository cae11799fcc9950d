#!/usr/bin/env bash
# Runs examples/slurm_study.sh on a Slurm cluster, with a requeue and a time limit in mid-run, and counts the calls.
# Run it in an empty folder that the nodes can see, with vlaprof and a Python with NumPy on the PATH.
set -euo pipefail
example=$(dirname "$(readlink -f "$0")")/../examples/slurm_study.sh

cat > policy.py <<'PYTHON'
import time
def load(ms):
    global seconds
    seconds = ms / 1000
def infer(observation):
    time.sleep(seconds)
    return [0]
PYTHON
cat > study.toml <<'TOML'
model = "python:policy.py"
lengths = [8, 16]
samples = 100
repeats = 1
sweep = "param.ms=20,30"
TOML

job=$(sbatch --parsable --array=1-3 "$example" study.toml results)
wait_for_calls() {
    until (($(cat "results/repeat-$1"/*/samples.csv 2> /dev/null | wc -l) > 100)); do sleep 0.1; done
}
wait_for_calls 1
scontrol requeue "${job}_1"
wait_for_calls 2
scancel --batch --signal=USR1 "${job}_2"
while [[ $(squeue --noheader --jobs "$job") ]]; do
    # Slurm holds a requeued job back for two minutes.
    for task in 1 2; do scontrol update "JobId=${job}_$task" StartTime=now 2> /dev/null || true; done
    sleep 1
done

python3 - <<'PYTHON'
import csv, json, pathlib
folders = sorted(path.parent for path in pathlib.Path("results").glob("*/*/run.json"))
assert len(folders) == 6, folders
for folder in folders:
    rows = [row for row in csv.DictReader(open(folder / "samples.csv", encoding="utf-8-sig")) if row["phase"] == "measure"]
    assert len({(row["sample_id"], row["variant_id"]) for row in rows if row["status"] == "ok"}) == len(rows) == 200, folder
    processes = len(json.loads((folder / "run.json").read_text())["rounds"])
    assert processes == (1 if folder.parent.name == "repeat-3" else 2), folder
PYTHON
vlaprof compare results --out pooled
