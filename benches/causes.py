"""How often the first cause is the planted one: `python benches/causes.py VLAPROF [FOLDER]`.

Each policy is a file CODE-NAME.py, with the code of its planted cause or `healthy`. They need torch and JAX.
"""

import sys
import tempfile
from pathlib import Path

from common import ROOT, vlaprof

FLAGS = ["--lengths", "16", "--samples", "8", "--repeats", "3", "--target-hz", "30", "--python", sys.executable]

folder = Path(sys.argv[2]) if len(sys.argv) > 2 else ROOT / "benches/planted"
policies, right = sorted(folder.glob("*-*.py")), 0
for policy in policies:
    with tempfile.TemporaryDirectory() as out:
        summary = vlaprof("run", "--model", f"python:{policy}", "--out", out, *FLAGS)
    causes = summary["causes"]
    is_right = (causes[0]["code"] if causes else "healthy") == policy.name.partition("-")[0]
    right += is_right
    median_ms = summary["summary"][0]["e2e_ms_median"]
    found = ", ".join(f"{cause['code']} {cause['cost_ms'] or 0:.1f} ms {cause['location'] or ''}" for cause in causes)
    print(f"{'right' if is_right else 'WRONG'}  {policy.stem}, {median_ms:.1f} ms: {found}", flush=True)
print(f"{right} of {len(policies)} are right.")
