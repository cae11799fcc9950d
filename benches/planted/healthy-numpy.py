"""A perceptron in NumPy."""

from typing import Any

import numpy

random = numpy.random.default_rng(0)
weights = [random.standard_normal((640, 640), numpy.float32) / 25 for _ in range(6)]


def infer(observation: dict[str, Any]) -> Any:
    hidden = observation["images"][0][::4, :, 0].astype(numpy.float32) / 255
    for weight in weights:
        hidden = numpy.tanh(hidden @ weight)
    return hidden[:10, :7]
