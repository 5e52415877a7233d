"""The operators that combine no cells. They only move, fill or reshape them."""

from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._geometry.windows import (
    Plan,
    Resize,
    Window,
    has_padding,
    pooled_shape,
    resized,
    unpooled_shape,
)
from jaxpool._jobs import Extract, Unpool
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import chosen, in_plain_jax, operator
from jaxpool._ops.selections import EVERY_CELL
from jaxpool._primitives import pools
from jaxpool._types import Axes, Shape, WithIndices


def _lined_up(indices: Array, shape: Shape, index_axes: Axes) -> Array:
    """Broadcasts `indices` along `index_axes`, since a kernel broadcasts only between planes."""
    indices = lax.broadcast_to_rank(indices, len(shape))
    return jnp.broadcast_to(indices, resized(indices.shape, {a: shape[a] for a in index_axes}))


@operator(arrays=3)
def fill(name: str, x: Array, mask: Array, value: Array) -> Array:
    shape = jnp.broadcast_shapes(x.shape, mask.shape)

    def run(x: Array, mask: Array, value: Array) -> Array:
        operands = mask, value.astype(x.dtype), x.astype(x.dtype)  # the cast drops a weak type
        return lax.select(*(jnp.broadcast_to(each, shape) for each in operands))

    return in_plain_jax(name, run, shape, x, mask, value)


@operator(arrays=2)
def unpool(name: str, x: Array, indices: Array, job: Unpool) -> Array:
    return pools.linear(job, x, indices=_lined_up(indices, x.shape, job.index_axes))


@operator(arrays=3)
def take(name: str, x: Array, indices: Array, empty: Array, shape: Shape, job: Unpool) -> Array:
    """Returns the cells of `x` at `indices`, or `empty` at -1, in an array of `shape`."""
    indices = _lined_up(indices, shape, job.index_axes)
    y = pools.linear(job, jnp.broadcast_to(x, pooled_shape(shape, job.plan)), indices=indices)
    is_empty = (indices < 0) & (indices + 1 == 0)  # this spells -1, which an unsigned dtype lacks
    return fill(name, y, is_empty, empty)


@operator(arrays=2)
def extract(name: str, x: Array, fill_value: Array | None, plan: Plan) -> Array:
    """Returns the taps of each window, with `fill_value`, or else 0, where there is no cell."""
    cells, _, plan = extended(name, x, EVERY_CELL, plan)
    sizes = [each.size if isinstance(each, Window) else each.length for each in plan]
    taps = tuple(Resize(axis, 1, size) for axis, size in enumerate(sizes, x.ndim))
    job, cells = Extract(name, plan + taps), lax.expand_dims(cells, [each.axis for each in taps])
    windows = pools.linear(job, cells).astype(x.dtype)
    if fill_value is None or not has_padding(plan):
        return windows
    everywhere = lax.full(unpooled_shape((1,) * cells.ndim, plan), True)
    return chosen(name, pools.linear(job, everywhere), windows, fill_value)


@operator(arrays=1)
def without_pooled_axes(name: str, results: Array | WithIndices, plan: Plan) -> Array | WithIndices:
    axes = [window.axis for window in plan]
    return cast(Array | WithIndices, jax.tree.map(lambda array: lax.squeeze(array, axes), results))
