"""The winner rule for cells that come in any order: the one of the lowest rank wins."""

import jax.numpy as jnp
import numpy as np
from jax import Array

NO_RANK = np.int32(np.iinfo(np.int32).max)


def ranks(cells: Array, places: Array, is_best: Array) -> Array:
    """The last NaN has the lowest, or else the first best cell."""
    return jnp.where(cells != cells, ~places, jnp.where(is_best, places, NO_RANK))


def place_of(rank: Array) -> Array:
    return jnp.maximum(rank, ~rank)
