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
from jaxpool._geometry.windows import ceil_div, resized
from jaxpool._jobs import Average, Collect, Job, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import DType

_LONGEST_SUM = 4096  # a scatter adds one cell at a time, so its error grows with their number


def _by_rows(
    function: Callable[[Array, Array, int], Array], x: Array, ids: Array, axis: int
) -> Array:
    """`function` takes one vector of ids, the part of `x` that shares it, and its axis there.

    Mapping over the other axes, not indexing them, needs no collective when they are sharded.
    """
    shared = [other for other in range(x.ndim) if other != axis and ids.shape[other] == 1]

    def mapped(x: Array, ids: Array) -> Array:
        return function(x, ids, sum(other < axis for other in shared))

    for other in sorted({*range(x.ndim)} - {axis, *shared}, reverse=True):
        place = sum(kept < other for kept in (axis, *shared))
        mapped = jax.vmap(mapped, (place, int(axis < other)), place)
    return mapped(jnp.broadcast_to(x, _with_rows_of(ids, x, axis)), lax.squeeze(ids, shared))


def _with_rows_of(ids: Array, x: Array, axis: int) -> tuple[int, ...]:
    return jnp.broadcast_shapes(x.shape, resized(ids.shape, {axis: 1}))


def _scattered(x: Array, ids: Array, axis: int, count: int, reduction: Reduction) -> Array:
    def row(x: Array, ids: Array, axis: int) -> Array:
        nothing = constant(reduction.identity(x.dtype), x.dtype)
        table = lax.full_like(x, nothing, shape=resized(x.shape, {axis: count}))
        if 0 in table.shape:
            return table
        at = table.at[(*[slice(None)] * axis, ids)]
        combine = getattr(at, "add" if reduction is Reduction.SUM else reduction.name.lower())
        return cast(Array, combine(x, mode="drop", wrap_negative_indices=False))

    return _by_rows(row, x, ids, axis)


def _gathered(table: Array, ids: Array, axis: int) -> Array:
    """Each cell's entry. An absent cell gets any."""

    def row(table: Array, ids: Array, axis: int) -> Array:
        if 0 in table.shape:
            return lax.full_like(table, 0, shape=resized(table.shape, {axis: ids.size}))
        return table.at[(*[slice(None)] * axis, ids)].get(mode="clip", wrap_negative_indices=False)

    return _by_rows(row, table, ids, axis)


def _checked(job: Job, ids: Array) -> tuple[int, int, Array]:
    """The axis, the number of segments, and the ids with -1 for any out of range."""
    (segments,) = job.plan
    return segments.axis, segments.outputs, positions(ids, segments.outputs)[0]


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
        ids = jnp.where(ids < 0, -1, first + ids)
    sums = _scattered(x, ids, axis, stretches * count, Reduction.SUM)
    sums = sums.reshape(*sums.shape[:axis], stretches, count, *sums.shape[axis + 1 :])
    return lax.reduce_sum(sums, [axis])


def average(tuning: Tuning, job: Average, x: Array, ids: Array, mask: Array | None = None) -> Array:
    (axis, count, ids), real = _checked(job, ids), np.finfo(accumulator(job.dtype)).dtype
    is_present = ids >= 0 if mask is None else (ids >= 0) & mask
    cells = _scattered(is_present.astype(np.int32), ids, axis, count, Reduction.SUM)
    cells = jnp.maximum(cells, 1).astype(real)
    if job.transposed:
        shares = tuning.materialize(divided(Tuning(), summands(x, None, job.dtype), cells))
        return summands(_gathered(shares, ids, axis), is_present, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        return _sums(summands(x, mask, dtype), ids, axis, count)

    return means(tuning, job, x, add_up, cells)
