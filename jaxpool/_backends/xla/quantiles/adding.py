"""Adds terms to cells by their places, accurately, and with the same bits in every run.

Both ways take the rows `sums`, and return them with `terms` added at `places`. A place that is
out of range gets nothing.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.quantiles.formula import NOWHERE
from jaxpool._backends.xla.scatters import add_rows, for_each_row, gathered, set_rows
from jaxpool._geometry.windows import ceil_div
from jaxpool._tracing import min_dim


def piece(places: Array, terms: Array, number: Array, count: int) -> tuple[Array, Array]:
    """Returns one of `count` pieces of each row. The last is moved back, and drops its overlap."""
    axis, length = places.ndim - 1, places.shape[-1]
    size = min_dim(length, ceil_div(length, count))
    start = jnp.minimum(number * size, length - size)
    places, terms = (lax.dynamic_slice_in_dim(each, start, size, axis) for each in (places, terms))
    is_new = lax.broadcasted_iota(start.dtype, places.shape, axis) >= number * size - start
    return jnp.where(is_new, places, NOWHERE), terms


def one_by_one(sums: Array, places: Array, terms: Array) -> Array:
    """Scatters, which a CPU does in order. The sums may be long, so they should be float64."""
    return for_each_row(add_rows, sums, places, terms.astype(sums.dtype))


def by_sorting(sums: Array, places: Array, terms: Array) -> Array:
    """Sorts equal places together, so that no two threads add to one cell.

    Each step doubles the number of terms that an entry holds, until the first of a place has all.
    """
    axis, length = places.ndim - 1, places.shape[-1]
    places, terms = lax.sort((places, terms), num_keys=1)
    entries = lax.broadcasted_iota(np.int32, places.shape, axis)

    def doubled(terms: Array, gap: Array) -> tuple[Array, None]:
        later_places, later = (gathered(each, entries + gap, axis) for each in (places, terms))
        is_same = (later_places == places) & (entries < length - gap)
        return terms + jnp.where(is_same, later, 0), None

    steps = 31 if is_symbolic_dim(length) else (length - 1).bit_length()
    totals, _ = lax.scan(doubled, terms, 1 << lax.iota(np.int32, steps))
    is_first = (entries == 0) | (places != gathered(places, entries - 1, axis))
    firsts = jnp.where(is_first, places, NOWHERE)
    return sums + for_each_row(set_rows, jnp.zeros_like(sums), firsts, totals)
