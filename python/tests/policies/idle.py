"""A policy that does nothing."""


def infer(observation):
    return [0.0]
