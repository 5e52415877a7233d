"""The kernels for segments. They scatter from the cells, and gather on the way back."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.averages import divided, means
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.unpool import positions
from jaxpool._backends.xla.winners import contestants
from jaxpool._dtypes import accumulator, constant, from_comparable, summands
from jaxpool._geometry.windows import ceil_div, resized, unpooled_shape
from jaxpool._jobs import Average, Collect, Job, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import DType

_LONGEST_SUM = 4096  # a scatter adds one cell at a time, so its error grows with their number


def _by_rows(function: Callable[[Array, Array], Array], x: Array, ids: Array, axis: int) -> Array:
    """`function` takes the part of `x` that shares a vector of ids, with `axis` first, and those.

    Mapping over the other axes, not indexing them, needs no collective when they are sharded.
    """
    shared = [other for other in range(x.ndim) if other != axis and ids.shape[other] == 1]

    def mapped(x: Array, ids: Array) -> Array:
        place = sum(other < axis for other in shared)
        return jnp.moveaxis(function(jnp.moveaxis(x, place, 0), ids), 0, place)

    for other in sorted({*range(x.ndim)} - {axis, *shared}, reverse=True):
        place = sum(kept < other for kept in (axis, *shared))
        mapped = jax.vmap(mapped, (place, int(axis < other)), place)
    shape = jnp.broadcast_shapes(x.shape, resized(ids.shape, {axis: 1}))
    return mapped(jnp.broadcast_to(x, shape), lax.squeeze(ids, shared))


def _scattered(x: Array, ids: Array, axis: int, count: int, reduction: Reduction) -> Array:
    def row(x: Array, ids: Array) -> Array:
        nothing = constant(reduction.identity(x.dtype), x.dtype)
        table = lax.full_like(x, nothing, shape=(count, *x.shape[1:]))
        if 0 in table.shape:
            return table
        method = "add" if reduction is Reduction.SUM else reduction.name.lower()
        return cast(
            Array, getattr(table.at[ids], method)(x, mode="drop", wrap_negative_indices=False)
        )

    return _by_rows(row, x, ids, axis)


def _gathered(table: Array, ids: Array, axis: int, mode: str = "clip") -> Array:
    """Each cell's entry. An absent cell gets any, or with `mode="fill"`, 0."""

    def row(table: Array, ids: Array) -> Array:
        if 0 in table.shape:
            return lax.full_like(table, 0, shape=(ids.size, *table.shape[1:]))
        return table.at[ids].get(mode=mode, fill_value=0, wrap_negative_indices=False)

    return _by_rows(row, table, ids, axis)


def _checked(job: Job, ids: Array) -> tuple[int, int, Array]:
    """The axis, the number of segments, and int32 ids. Those out of range stay so."""
    (segments,) = job.plan
    narrow = ids if ids.dtype == np.int32 else positions(ids, segments.outputs)[0]
    return segments.axis, segments.outputs, narrow


def find(
    tuning: Tuning, job: Winners, x: Array, ids: Array, mask: Array | None = None
) -> list[Array]:
    (axis, count, ids), cells = _checked(job, ids), contestants(x, mask, job)
    values = _scattered(cells, ids, axis, count, job.reduction)
    if not job.searches:
        return [from_comparable(values, x.dtype)]
    # The lowest rank wins: that of the last NaN, or else of the first best cell.
    places, last = lax.broadcasted_iota(np.int32, x.shape, axis), np.iinfo(np.int32).max
    is_best = cells == _gathered(values, ids, axis)
    ranks = jnp.where(is_best if mask is None else is_best & mask, places, last)
    lowest = _scattered(jnp.where(cells != cells, ~places, ranks), ids, axis, count, Reduction.MIN)
    indices = jnp.where(lowest == last, -1, jnp.where(lowest < 0, ~lowest, lowest))
    return [
        from_comparable(values, x.dtype),
        *[indices] * (bool(job.index_axes) + job.with_offsets),
    ]


def collect(tuning: Tuning, job: Collect, x: Array, offsets: Array, ids: Array) -> Array:
    (axis, _, ids), shape = _checked(job, ids), job.result_shape(x.shape)
    if 0 in (*x.shape, *shape):
        return lax.full_like(x, 0, shape=shape)
    if not job.transposed:
        offsets = jnp.broadcast_to(offsets, shape)
        return jnp.where(offsets < 0, 0, jnp.take_along_axis(x, offsets, axis, mode="clip"))
    wins = _gathered(offsets, ids, axis) == lax.broadcasted_iota(np.int32, shape, axis)
    return jnp.where(wins, _gathered(x, ids, axis), 0)


def _sums(x: Array, ids: Array, axis: int, count: int) -> Array:
    """Each stretch of a long axis has its own sums, if those take little room."""
    length = x.shape[axis]
    if is_symbolic_dim(length * count) or not count:
        return _scattered(x, ids, axis, count, Reduction.SUM)
    stretch = max(_LONGEST_SUM, 64 * count)
    stretches = max(1, ceil_div(length, stretch))
    if stretches > 1:
        first = lax.broadcasted_iota(np.int32, ids.shape, axis) // stretch * count
        ids = jnp.where((ids < 0) | (ids >= count), -1, first + ids)
    sums = _scattered(x, ids, axis, stretches * count, Reduction.SUM)
    sums = sums.reshape(*sums.shape[:axis], stretches, count, *sums.shape[axis + 1 :])
    return lax.reduce_sum(sums, [axis])


def average(tuning: Tuning, job: Average, x: Array, ids: Array, mask: Array | None = None) -> Array:
    (axis, count, ids), real = _checked(job, ids), np.finfo(accumulator(job.dtype)).dtype
    ones = lax.full(ids.shape, 1, np.int32) if mask is None else mask.astype(np.int32)
    ones = jnp.broadcast_to(ones, unpooled_shape(ones.shape, job.plan))
    cells = _scattered(ones, ids, axis, count, Reduction.SUM)
    cells = jnp.maximum(cells, 1).astype(real)
    if job.transposed:
        shares = tuning.materialize(divided(Tuning(), summands(x, None, job.dtype), cells))
        return summands(_gathered(shares, ids, axis, "fill"), mask, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        return _sums(summands(x, mask, dtype), ids, axis, count)

    return means(tuning, job, x, add_up, cells)
