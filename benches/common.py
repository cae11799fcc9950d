"""What the Python benchmarks share. Each takes the vlaprof binary as its first argument."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
VLAPROF = sys.argv[1] if len(sys.argv) > 1 else "vlaprof"


def vlaprof(*arguments: object) -> Any:
    """The JSON document of one command, whatever its verdict."""
    ran = subprocess.run([VLAPROF, *map(str, arguments), "--json"], capture_output=True, text=True)
    if ran.returncode == 2:
        sys.exit(ran.stderr)
    return json.loads(ran.stdout)
