"""A perceptron in JAX."""

from typing import Any

import jax
import jax.numpy as jnp

weights = jax.random.normal(jax.random.key(0), (6, 640, 640)) / 25


@jax.jit
def network(weights: jax.Array, frame: jax.Array) -> jax.Array:
    hidden = frame / 255
    for weight in weights:
        hidden = jnp.tanh(hidden @ weight)
    return hidden[:10, :7]


def infer(observation: dict[str, Any]) -> Any:
    return network(weights, observation["images"][0][::4, :, 0])
