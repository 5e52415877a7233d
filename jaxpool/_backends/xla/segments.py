"""The kernels for segments. They scatter from the cells, and gather on the way back."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.averages import divided, means
from jaxpool._backends.xla.fusion import plain_barrier, unfolded
from jaxpool._backends.xla.keys import from_keys, to_keys
from jaxpool._backends.xla.partial_sums import SHORT_SUM, segment_sums
from jaxpool._backends.xla.ranks import NO_RANK, place_of, ranks
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.unpool import positions
from jaxpool._backends.xla.winners import contestants
from jaxpool._dtypes import accumulator, cast_count, constant, from_comparable, is_float, summands
from jaxpool._geometry.windows import ceil_div, resized
from jaxpool._jobs import Average, Collect, Job, Winners
from jaxpool._reductions import Reduction
from jaxpool._sharding import sharded_by_use
from jaxpool._tracing import min_dim
from jaxpool._types import DType, Shape

_MEAN_LOAD = 24  # a segment's cells in a stretch; random ids then stay under `SHORT_SUM`
_Sums: TypeAlias = Callable[[Array], Array]


def _by_rows(
    function: Callable[..., Array], x: Array, ids: Array, axis: int, *more: Array
) -> Array:
    """`function` takes the part of `x` that shares a vector of ids, with `axis` first, and those.

    It also takes a vector of each of `more`, whose other axes are like those of `ids`. Mapping over
    the other axes, not indexing them, needs no collective when they are sharded.
    """
    shared = [other for other in range(x.ndim) if other != axis and ids.shape[other] == 1]

    def mapped(x: Array, vectors: list[Array]) -> Array:
        place = sum(other < axis for other in shared)
        return jnp.moveaxis(function(jnp.moveaxis(x, place, 0), *vectors), 0, place)

    for other in sorted({*range(x.ndim)} - {axis, *shared}, reverse=True):
        place = sum(kept < other for kept in (axis, *shared))
        mapped = jax.vmap(mapped, (place, int(axis < other)), place)
    shape = jnp.broadcast_shapes(x.shape, resized(ids.shape, {axis: 1}))
    return mapped(jnp.broadcast_to(x, shape), [lax.squeeze(each, shared) for each in (ids, *more)])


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
        ids = sharded_by_use(ids)
        return table.at[ids].get(mode=mode, fill_value=0, wrap_negative_indices=False)

    return _by_rows(row, table, ids, axis)


def _checked(job: Job, ids: Array) -> tuple[int, int, Array]:
    """The axis, the number of segments, and int32 ids. Those out of range stay so."""
    (segments,) = job.plan
    narrow = ids if ids.dtype == np.int32 else positions(ids, segments.outputs)[0]
    return segments.axis, segments.outputs, narrow


def _maxima_by_keys(x: Array, ids: Array, axis: int, count: int) -> Array:
    keys = _scattered(to_keys(x), ids, axis, count, Reduction.MAX)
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
    # Both passes must see the same cells, rounded to their dtype.
    (axis, count, ids), cells = _checked(job, ids), unfolded(contestants(x, mask, job))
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


def _plain_sums(x: Array, ids: Array, axis: int, count: int) -> Array:
    return _scattered(x, ids, axis, count, Reduction.SUM)


def _sums_in_float64(x: Array, ids: Array, axis: int, count: int) -> Array:
    with jax.enable_x64():
        return _plain_sums(x.astype(np.float64), ids, axis, count).astype(x.dtype)


def _sums_in_parts(tuning: Tuning, x: Array, ids: Array, axis: int, sizes: Array) -> Array:
    return _by_rows(functools.partial(segment_sums, tuning), x, ids, axis, sizes)


def _by_stretch_if_even(tuning: Tuning, ids: Array, axis: int, count: int) -> tuple[Array, _Sums]:
    """Returns what `_summation` does, with a faster way for segments that are evenly spread.

    The axis is cut into stretches. If no segment has many cells in any one, a sum for each segment
    in each stretch is accurate enough.
    """
    stretch = min_dim(_MEAN_LOAD * count, ids.size)
    stretches = ceil_div(ids.size, stretch)
    places = lax.broadcasted_iota(np.int32, ids.shape, axis)
    rows = lax.div(places, cast_count(stretch, ids.dtype)) * cast_count(count, ids.dtype) + ids
    rows = jnp.where((ids >= 0) & (ids < count), rows, -1)

    def totals(table: Array) -> Array:
        if not is_symbolic_dim(stretches) and stretches <= 16:  # a reduction of so few is slow
            return Reduction.SUM.fold(jnp.split(table, stretches, axis), ())
        shape = *table.shape[:axis], stretches, count, *table.shape[axis + 1 :]
        return lax.reduce_sum(table.reshape(shape), [axis])

    loads = _counts(rows, None, axis, stretches * count)
    sizes = totals(loads)
    return sizes, functools.partial(
        lax.cond,
        lax.reduce_max(loads, range(loads.ndim)) <= SHORT_SUM,
        lambda x: totals(_plain_sums(x, rows, axis, stretches * count)),
        lambda x: _sums_in_parts(tuning, x, ids, axis, sizes),
    )


def _summation(
    tuning: Tuning, shape: Shape, real: DType, ids: Array, axis: int, count: int
) -> tuple[Array, _Sums]:
    """Returns each segment's size, and a function that sums the segments of an array of `real`.

    The error of those sums does not grow with the sizes, as that of a plain scatter would.
    """
    length, sizes = shape[axis], _counts(ids, None, axis, count)
    if 0 in (*shape, count) or (not is_symbolic_dim(length) and length <= SHORT_SUM):
        return sizes, lambda x: _plain_sums(x, ids, axis, count)
    if real == np.float32 and tuning.scatters_in_float64(math.prod(shape) // ids.size):
        return sizes, lambda x: _sums_in_float64(x, ids, axis, count)
    if ids.size != length:  # rows on different devices would have to agree on a branch
        return sizes, lambda x: _sums_in_parts(tuning, x, ids, axis, sizes)
    return _by_stretch_if_even(tuning, ids, axis, count)


def average(tuning: Tuning, job: Average, x: Array, ids: Array, mask: Array | None = None) -> Array:
    (axis, count, ids), real = _checked(job, ids), np.finfo(accumulator(job.dtype)).dtype
    ids = plain_barrier(ids)  # or XLA would count constant ones, very slowly, while it compiles
    shape = job.result_shape(x.shape) if job.transposed else x.shape
    sizes, sums = _summation(tuning, shape, real, ids, axis, count)
    cells = jnp.maximum(sizes if mask is None else _counts(ids, mask, axis, count), 1).astype(real)
    if job.transposed:
        shares = tuning.materialize(divided(Tuning(), summands(x, None, job.dtype), cells))
        return summands(_gathered(shares, ids, axis, "fill"), mask, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        terms = summands(x, mask, dtype)
        if dtype.kind == "c":
            return lax.complex(sums(terms.real), sums(terms.imag))
        return sums(terms) if is_float(dtype) else _plain_sums(terms, ids, axis, count)

    return means(tuning, job, x, add_up, cells)
