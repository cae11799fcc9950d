"""A policy whose stage has the name of the whole call."""

import vlaprof


def infer(observation):
    with vlaprof.stage("e2e"):
        return [0]
