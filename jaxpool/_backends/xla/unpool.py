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
from jaxpool._jobs import Unpool
from jaxpool._sharding import sharded_by_use


def _read(vector: Array, positions: Array) -> Array:
    """Returns `vector[positions]`, with zero where a position is -1."""
    read = read_rows(vector, sharded_by_use(positions))
    return jnp.where(positions >= 0, read, lax.full_like(read, 0))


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


def _last_kept(job: Unpool, x: Array, indices: Array, cells: int) -> Array:
    targets, is_invalid = positions(indices, cells)
    order = lax.iota(np.int32, indices.size)
    # The order of a scatter is undefined, but a maximum of integers does not depend on it.
    nothing = lax.full_like(targets, -1, shape=(cells,))
    sources = nothing.at[targets].max(order, mode="drop", wrap_negative_indices=False)
    if job.transposed:
        y = _read(x, jnp.where(_read(sources, targets) == order, targets, -1))
    else:
        y = _read(x, sources)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return y
    return jnp.where(is_invalid.any(), np.nan if job.bad_index_gives_nan else 0, y)


def unpool(tuning: Tuning, job: Unpool, x: Array, indices: Array) -> Array:
    axes, shape = job.index_axes, job.result_shape(x.shape)
    lengths = [(x.shape if job.transposed else shape)[axis] for axis in axes]

    def one_plane(x: Array, indices: Array) -> Array:
        # Values are in the order of the array's axes, and cells in that of `index_axes`.
        if job.transposed:
            x = x.transpose(np.argsort(np.argsort(axes)))
        flat = job, x.ravel(), indices.ravel(), math.prod(lengths)
        y = _all_kept(tuning, *flat) if job.keeps_all else _last_kept(*flat)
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
