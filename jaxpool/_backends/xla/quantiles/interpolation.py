"""Combines a lower cell `a` and a higher cell `b` into a float, without overflow."""

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import is_float
from jaxpool._types import DType, Table


def mean(a: Array, b: Array, wide: DType) -> Array:
    """Returns the mean, rounded once to the dtype `wide`."""
    if not is_float(a.dtype):  # `wide` holds an integer's low bits, and its high bits, but not both
        rest_a, rest_b = (lax.rem(cell, lax.full_like(cell, 2**12)) for cell in (a, b))
        high = (a - rest_a).astype(wide) + (b - rest_b).astype(wide)
        return (high + (rest_a + rest_b).astype(wide)) / 2
    # A bug in XLA: it turns `a / 2 + b / 2` back into the sum that overflows, but not a difference.
    return jnp.where(jnp.isinf(a + b), a / 2 - b / -2, (a + b) / 2)


def interpolated(a: Array, b: Array, weight_a: Table, weight_b: Table) -> Array:
    """Returns a weighted sum of floats. It lies between them, and never falls as `weight_b` rises.

    If they have one sign, it steps from the one nearer to zero, which keeps the result's digits.
    """
    up, down = a + (b - a) * weight_b, b - (b - a) * weight_a
    across_zero = a * weight_a + b * weight_b
    y = jnp.where(a >= 0, up, jnp.where(b <= 0, down, across_zero))
    return jnp.where(y < a, a, jnp.where(y > b, b, y))
