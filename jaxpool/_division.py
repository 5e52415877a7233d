"""Division that rounds once, so that the mean of equal cells is their value.

XLA multiplies by the reciprocal of a constant divisor, which rounds twice. Before JAX 0.12 it does
the same for any divisor that is broadcast. `tests/test_upstream_bugs.py` shows both.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._types import Table
from jaxpool._versions import BARRIER_FORCES_A_COPY, BROADCAST_DIVISOR_IS_INVERTED


def _hidden_zeros(like: Array) -> Array:
    """Returns zeros that XLA does not see as a constant, because they come from an iota."""
    axes = [axis for axis, n in enumerate(like.shape) if isinstance(n, int) and n > 1]
    if axes:
        places = lax.broadcasted_iota(np.int32, like.shape, axes[0])
        return lax.min(places, np.int32(0)).astype(like.dtype)
    # This costs a GPU one more launch. XLA would work out the minimum if it were of integers.
    return lax.broadcasted_iota(np.int32, (1, 2), 1).astype(like.dtype).min()


def exact_quotients(sums: Array, divisors: Table) -> Array:
    """Returns `sums / divisors`. From JAX 0.12, it is linear in `sums` and needs no barrier."""
    if not BROADCAST_DIVISOR_IS_INVERTED:
        return sums / (_hidden_zeros(sums) + divisors)
    # A divisor that is replaced wherever a sum is NaN is no broadcast, and gives the same quotient.
    # The barriers keep XLA from deciding that test for constant sums.
    if not BARRIER_FORCES_A_COPY:  # a copy of the sums would double the time
        return sums / jnp.where(jnp.isnan(lax.optimization_barrier(sums)), 1, divisors)
    is_nan = jnp.isnan(sums + lax.optimization_barrier(lax.full_like(sums, 0, shape=())))
    # If the sums are a broadcast, the divisor would become one too, unless its replacement varies.
    anything = sum(lax.broadcasted_iota(np.int32, sums.shape, axis) for axis in range(sums.ndim))
    return sums / jnp.where(is_nan, jnp.astype(anything + 1, sums.dtype), divisors)
