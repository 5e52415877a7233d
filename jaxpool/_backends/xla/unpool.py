"""The kernel of `Unpool`. It scatters floats only if it has to add them up."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.scatters import positions, read_rows
from jaxpool._backends.xla.summation import summation
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._dtypes import accumulator, mean_dtype, sum_dtype, summands
from jaxpool._geometry.positions import MOST_POSITIONS
from jaxpool._jobs import Unpool
from jaxpool._reductions import may_span_devices
from jaxpool._sharding import sharded_by_use


def _read(vector: Array, positions: Array) -> Array:
    """Returns `vector[positions]`, with zero where a position is -1."""
    read = read_rows(vector, sharded_by_use(positions))
    return jnp.where(positions >= 0, read, lax.full_like(read, 0))


def _in_array(positions: Array, cells: int) -> Array:
    """Turns positions along the middle of three axes, of length `cells`, into flat positions."""
    if positions.size == positions.shape[1]:  # a single plane
        return positions
    outer, inner = (lax.broadcasted_iota(np.int32, positions.shape, axis) for axis in (0, 2))
    return jnp.where(positions >= 0, (outer * cells + positions) * positions.shape[2] + inner, -1)


def _all_kept(tuning: Tuning, job: Unpool, x: Array, indices: Array, cells: int) -> Array:
    targets, is_invalid = positions(indices, cells)
    if job.transposed:
        y = _read(x, targets)
    else:
        real = np.finfo(accumulator(mean_dtype(x.dtype))).dtype
        _, sums = summation(tuning, x.shape, real, targets, 0, cells)
        y = sums(summands(x, None, sum_dtype(x.dtype))).astype(x.dtype)
    if not (job.bad_index_gives_nan and jnp.issubdtype(x.dtype, jnp.inexact)):
        return y
    return jnp.where(is_invalid if job.transposed else is_invalid.any(), np.nan, y)


def _last_kept(job: Unpool, x: Array, indices: Array, cells: int, order_type: type) -> Array:
    """Unpools along the middle one of three axes. `order_type` must hold that axis's positions."""
    (before, count, after), (targets, is_invalid) = indices.shape, positions(indices, cells)
    targets, order = _in_array(targets, cells), lax.broadcasted_iota(order_type, indices.shape, 1)
    # The order of a scatter is undefined, but a maximum of integers does not depend on it.
    nothing = lax.full_like(order, -1, shape=(before * cells * after,))
    sources = nothing.at[targets].max(order, mode="drop", wrap_negative_indices=False)
    if job.transposed:
        y = _read(x.ravel(), targets)
        y = jnp.where(_read(sources, targets) == order, y, lax.full_like(y, 0))
    else:
        sources = sources.reshape(before, cells, after).astype(np.int32)
        y = _read(x.ravel(), _in_array(sources, count))
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return y
    return jnp.where(is_invalid.any(1, keepdims=True), np.nan if job.bad_index_gives_nan else 0, y)


def _all_planes_at_once(job: Unpool, x: Array, indices: Array, cells: int) -> Array:
    """Unpools along adjacent axes by flat positions, so XLA stores no index for the other axes."""
    shape = job.result_shape(x.shape)
    values = shape if job.transposed else x.shape
    first, stop = job.index_axes[0], job.index_axes[-1] + 1
    before, count, after = map(math.prod, (values[:first], values[first:stop], values[stop:]))
    indices = jnp.broadcast_to(indices, values).reshape(before, count, after)
    order_type = np.int16 if count <= 2**15 else np.int32  # these are most of the bytes that move
    return _last_kept(job, x, indices, cells, order_type).reshape(shape)


def unpool(tuning: Tuning, job: Unpool, x: Array, indices: Array) -> Array:
    axes, shape = job.index_axes, job.result_shape(x.shape)
    lengths = [(x.shape if job.transposed else shape)[axis] for axis in axes]
    cells = math.prod(lengths)
    are_adjacent = axes == tuple(range(axes[0], axes[-1] + 1))
    may_flatten = tuning.gathers_freely() and not may_span_devices.value and not job.keeps_all
    if are_adjacent and may_flatten and max(x.size, math.prod(shape)) < MOST_POSITIONS:
        return _all_planes_at_once(job, x, indices, cells)

    def one_plane(x: Array, indices: Array) -> Array:
        # Values are in the order of the array's axes, and cells in that of `index_axes`.
        if job.transposed:
            x = x.transpose(np.argsort(np.argsort(axes)))
        if job.keeps_all:
            y = _all_kept(tuning, job, x.ravel(), indices.ravel(), cells)
        else:
            y = _last_kept(job, x, indices.reshape(1, indices.size, 1), cells, np.int32)
        if job.transposed:
            return y.reshape(indices.shape)
        return y.reshape(lengths).transpose(np.argsort(axes))

    # Mapping over the other axes, unlike indexing them, needs no collective when they are sharded.
    others = [axis for axis in range(x.ndim) if axis not in axes]
    shared = [axis for axis in others if indices.shape[axis] != x.shape[axis]]
    mapped = one_plane
    for axis in reversed(others):
        position = sum(other < axis for other in axes)
        mapped = jax.vmap(mapped, (position, None if axis in shared else position), position)
    return mapped(x, lax.squeeze(indices, shared))
