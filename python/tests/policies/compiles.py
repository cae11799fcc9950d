"""A call takes 200 ms. A stand-in for Dynamo counts 150 ms of them as compiling, or the first call's alone."""

import os
import sys
import types

from clock import spend

times_s = []
metrics = {"_compile.compile_inner": times_s, "OutputGraph.call_user_compiler": [9]}
sys.modules["torch._dynamo.utils"] = types.SimpleNamespace(compilation_time_metrics=metrics)


def infer(observation):
    if not times_s or "COMPILES_ALWAYS" in os.environ:
        times_s.append(0.15)
    spend(200)
    return [[0]]
