"""The kernels for segments. They scatter from the cells, and gather on the way back."""

import functools
import math
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.averages import divided, means
from jaxpool._backends.xla.fusion import plain_barrier, unfolded
from jaxpool._backends.xla.keys import from_keys, to_keys
from jaxpool._backends.xla.ranks import NO_RANK, place_of, ranks
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.unpool import positions
from jaxpool._backends.xla.winners import contestants
from jaxpool._dtypes import accumulator, constant, from_comparable, is_float, summands
from jaxpool._geometry.windows import ceil_div, resized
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


def _maxima_by_keys(x: Array, ids: Array, axis: int, count: int) -> Array:
    keys = _scattered(to_keys(unfolded(x)), ids, axis, count, Reduction.MAX)
    return from_keys(jnp.maximum(keys, to_keys(lax.full((), -np.inf, x.dtype))), x.dtype)


def find(
    tuning: Tuning,
    job: Winners,
    x: Array,
    ids: Array,
    mask: Array | None = None,
    *,
    drops_nan: bool = True,
) -> list[Array]:
    """A maximum of floats `drops_nan` across devices, and may if it is atomic."""
    (axis, count, ids), cells = _checked(job, ids), contestants(x, mask, job)
    if drops_nan and is_float(cells.dtype):
        values = _maxima_by_keys(cells, ids, axis, count)
    else:
        values = _scattered(cells, ids, axis, count, Reduction.MAX)
    if not job.searches:
        return [from_comparable(values, x.dtype)]
    places = lax.broadcasted_iota(np.int32, x.shape, axis)
    is_best = cells == _gathered(values, ids, axis)
    ranked = ranks(cells, places, is_best if mask is None else is_best & mask)
    lowest = _scattered(ranked, ids, axis, count, Reduction.MIN)
    indices = jnp.where(lowest == NO_RANK, -1, place_of(lowest))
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


def _counts(ids: Array, mask: Array | None, axis: int, count: int) -> Array:
    ones = lax.full(ids.shape, 1, np.int32) if mask is None else mask.astype(np.int32)
    ones = jnp.broadcast_to(ones, resized(ones.shape, {axis: ids.shape[axis]}))
    return _scattered(ones, ids, axis, count, Reduction.SUM)


def _sums_in_stretches(x: Array, ids: Array, is_large: Array, axis: int, stretch: int) -> Array:
    """A large segment has a sum for each stretch of the axis. There can be only a few such."""
    length, count = x.shape[axis], is_large.shape[axis]
    stretches, most_large = ceil_div(length, stretch), min(count, length // stretch)
    numbers = lax.cumsum(is_large.astype(np.int32), axis) - 1  # jax2onnx breaks `jnp.cumsum`
    # Their sums follow those of the small segments in one table. An absent cell's place is -1.
    own = lax.broadcasted_iota(np.int32, numbers.shape, axis)
    firsts = jnp.where(is_large, count + numbers * stretches, own)
    places = _gathered(firsts + 1, ids, axis, "fill") - 1
    laps = lax.broadcasted_iota(np.int32, ids.shape, axis) // stretch
    places += jnp.where(places < count, 0, laps)
    table = _scattered(x, places, axis, count + most_large * stretches, Reduction.SUM)
    small, parts = lax.split(table, (count, most_large * stretches), axis)
    parts = parts.reshape(*x.shape[:axis], most_large, stretches, *x.shape[axis + 1 :])
    large = lax.reduce_sum(parts, [axis + 1])
    return small + _gathered(large, jnp.where(is_large, numbers, -1), axis, "fill")


def _sums(x: Array, ids: Array, axis: int, count: int) -> Array:
    def plainly() -> Array:
        return _scattered(x, ids, axis, count, Reduction.SUM)

    length = x.shape[axis]
    if is_symbolic_dim(length) or is_symbolic_dim(count) or length <= _LONGEST_SUM or not count:
        return plainly()
    stretch = max(_LONGEST_SUM, 4 * math.isqrt(length))
    is_large = _counts(ids, None, axis, count) > stretch
    carefully = functools.partial(_sums_in_stretches, x, ids, is_large, axis, stretch)
    if ids.size != length:  # rows on different devices would have to agree on a branch
        return carefully()
    return cast(Array, lax.cond(is_large.any(), carefully, plainly))


def average(tuning: Tuning, job: Average, x: Array, ids: Array, mask: Array | None = None) -> Array:
    (axis, count, ids), real = _checked(job, ids), np.finfo(accumulator(job.dtype)).dtype
    ids = plain_barrier(ids)  # or XLA would count constant ones, very slowly, while it compiles
    cells = jnp.maximum(_counts(ids, mask, axis, count), 1).astype(real)
    if job.transposed:
        shares = tuning.materialize(divided(Tuning(), summands(x, None, job.dtype), cells))
        return summands(_gathered(shares, ids, axis, "fill"), mask, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        return _sums(summands(x, mask, dtype), ids, axis, count)

    return means(tuning, job, x, add_up, cells)
