"""Interpolates between two cells without overflow, and with exact integers."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import is_float
from jaxpool._types import DType, Table


def _weighted_sum(cells: Sequence[Array], weights: Sequence[Table]) -> Array:
    """Doubles the weights, so that tiny cells do not underflow, unless that would overflow."""
    (a, b), (u, v) = cells, weights
    doubled = a * (2 * u) + b * (2 * v)
    # A bug in XLA: it would add two terms of equal weight before it scaled them.
    return jnp.where(jnp.isfinite(doubled), doubled / 2, a * u - b * -v)


def between(cells: Sequence[Array], weights: Sequence[Table], wide: DType) -> Array:
    """Returns the weighted sum of a lower and a higher cell, as the float `wide`."""
    low, high = (cell.astype(wide) for cell in cells)
    if is_float(cells[0].dtype):
        y = _weighted_sum([low, high], weights)
    else:  # `wide` holds the low bits of an integer exactly, and its high bits, but not both
        rests = [lax.rem(cell, lax.full_like(cell, 2**12)) for cell in cells]
        parts = rests, list(map(lax.sub, cells, rests))
        y = lax.add(*(_weighted_sum([a.astype(wide) for a in part], weights) for part in parts))
    if weights[0] is weights[1]:  # a mean cannot round to beyond either cell
        return y
    return jnp.where(y < low, low, jnp.where(y > high, high, y))
