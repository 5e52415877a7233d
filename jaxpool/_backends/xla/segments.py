"""The kernels for segments. They scatter from the cells, and gather on the way back."""

import functools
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
from jaxpool._backends.xla.partial_sums import SHORT_SUM, segment_sums
from jaxpool._backends.xla.ranks import NO_RANK, place_of, ranks
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.unpool import positions
from jaxpool._backends.xla.winners import contestants
from jaxpool._dtypes import accumulator, constant, from_comparable, is_float, summands
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Average, Collect, Job, Winners
from jaxpool._reductions import Reduction
from jaxpool._sharding import sharded_by_use
from jaxpool._types import DType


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


def _sums(tuning: Tuning, x: Array, ids: Array, axis: int, sizes: Array) -> Array:
    """Returns sums whose error does not grow with the `sizes` of the segments."""
    if x.dtype.kind == "c":
        return lax.complex(*(_sums(tuning, part, ids, axis, sizes) for part in (x.real, x.imag)))
    length, count = x.shape[axis], sizes.shape[axis]
    plainly = functools.partial(
        _scattered, ids=ids, axis=axis, count=count, reduction=Reduction.SUM
    )
    is_short = not is_symbolic_dim(length) and length <= SHORT_SUM
    if is_short or not is_float(x.dtype) or 0 in (*x.shape, count):
        return plainly(x)
    if x.dtype == np.float32 and tuning.scatters_in_float64(x.size // ids.size):
        with jax.enable_x64():
            return plainly(x.astype(np.float64)).astype(x.dtype)

    def in_parts(x: Array) -> Array:
        return _by_rows(functools.partial(segment_sums, tuning), x, ids, axis, sizes)

    if ids.size != length:  # rows on different devices would have to agree on a branch
        return in_parts(x)
    return cast(Array, lax.cond(sizes.max() > SHORT_SUM, in_parts, plainly, x))


def average(tuning: Tuning, job: Average, x: Array, ids: Array, mask: Array | None = None) -> Array:
    (axis, count, ids), real = _checked(job, ids), np.finfo(accumulator(job.dtype)).dtype
    ids = plain_barrier(ids)  # or XLA would count constant ones, very slowly, while it compiles
    sizes = _counts(ids, None, axis, count)
    cells = jnp.maximum(sizes if mask is None else _counts(ids, mask, axis, count), 1).astype(real)
    if job.transposed:
        shares = tuning.materialize(divided(Tuning(), summands(x, None, job.dtype), cells))
        return summands(_gathered(shares, ids, axis, "fill"), mask, job.dtype).astype(job.dtype)

    def add_up(dtype: DType) -> Array:
        return _sums(tuning, summands(x, mask, dtype), ids, axis, sizes)

    return means(tuning, job, x, add_up, cells)
