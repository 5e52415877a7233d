"""Ranks cells so that a minimum finds the winner, in whatever order it meets them."""

import jax.numpy as jnp
import numpy as np
from jax import Array

NO_RANK = np.int32(np.iinfo(np.int32).max)


def ranks(cells: Array, places: Array, is_best: Array) -> Array:
    """Gives the lowest rank to the last NaN, or if there is none, to the first best cell."""
    return jnp.where(cells != cells, ~places, jnp.where(is_best, places, NO_RANK))


def place_of(rank: Array) -> Array:
    return jnp.maximum(rank, ~rank)
