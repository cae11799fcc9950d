"""A policy with a stage that only every fourth call has."""

import itertools

import vlaprof
from clock import spend

calls = itertools.count(1)


def infer(observation):
    with vlaprof.stage("camera_read"):
        spend(4)
        with vlaprof.stage("=odd, name"):
            spend(1)
    if next(calls) % 4 == 0:
        with vlaprof.stage("replan"):
            spend(200)
    return [0]
