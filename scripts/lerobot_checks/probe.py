"""Writes down what a policy is handed. As a program, it is the interpreter of vlaprof's worker, with a probe in it."""

from __future__ import annotations

import functools
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from .shrink import shrink

HANDED = Path("handed.json")


def summary(batch: dict[str, Any]) -> dict[str, Any]:
    """The shape, layout and values of every tensor."""
    return {
        key: {
            "shape": list(value.shape),
            "is_contiguous": value.is_contiguous(),
            "values": hashlib.sha256(value.double().numpy().tobytes()).hexdigest()[:12],
        }
        for key, value in batch.items()
        if hasattr(value, "is_contiguous")
    }


def watch(policy_type: str) -> None:
    """The first batch goes to `HANDED`, whichever way the policy is asked."""
    from lerobot.policies.factory import get_policy_class

    def watched(method: Any) -> Any:
        @functools.wraps(method)
        def call(policy: Any, batch: dict[str, Any], **keywords: Any) -> Any:
            if not HANDED.exists():
                HANDED.write_text(json.dumps(summary(batch)))
            return method(policy, batch, **keywords)

        return call

    policy_class = get_policy_class(policy_type)
    for name in ("select_action", "predict_action_chunk"):
        setattr(policy_class, name, watched(getattr(policy_class, name)))


def take_handed() -> dict[str, Any]:
    handed = json.loads(HANDED.read_text())
    HANDED.unlink()
    return handed


if __name__ == "__main__":
    shrink(sys.argv[1])
    watch(sys.argv[1])
    exec(sys.argv[sys.argv.index("-c") + 1], {"__name__": "__main__"})
