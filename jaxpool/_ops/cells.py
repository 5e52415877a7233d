"""The operators that have no windows. They only move, fill or reshape cells."""

from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._geometry.windows import Plan, pooled_shape, resized
from jaxpool._jobs import Unpool
from jaxpool._ops.entry import in_plain_jax, operator
from jaxpool._primitives import pools
from jaxpool._types import Axes, Shape, WithIndices


def _lined_up(indices: Array, shape: Shape, index_axes: Axes) -> Array:
    """Broadcasts `indices` along `index_axes`, since a kernel broadcasts only between planes."""
    indices = lax.broadcast_to_rank(indices, len(shape))
    return jnp.broadcast_to(indices, resized(indices.shape, {a: shape[a] for a in index_axes}))


def _filled(name: str, x: Array, mask: Array, value: Array) -> Array:
    shape = jnp.broadcast_shapes(x.shape, mask.shape)

    def run(x: Array, mask: Array, value: Array) -> Array:
        operands = mask, value.astype(x.dtype), x.astype(x.dtype)  # the cast drops a weak type
        return lax.select(*(jnp.broadcast_to(each, shape) for each in operands))

    return in_plain_jax(name, run, shape, x, mask, value)


@operator(arrays=2)
def unpool(
    name: str, x: Array, indices: Array, plan: Plan, index_axes: Axes, keeps_all: bool
) -> Array:
    job = Unpool(name, plan, index_axes, keeps_all)
    return pools.linear(job, x, indices=_lined_up(indices, x.shape, index_axes))


@operator(arrays=3)
def take(
    name: str,
    x: Array,
    indices: Array,
    empty_value: Array,
    shape: Shape,
    plan: Plan,
    index_axes: Axes,
) -> Array:
    """Returns the cells of `x` at `indices`, in an array of `shape`."""
    job = Unpool(name, plan, index_axes, keeps_all=True, transposed=True)
    indices = _lined_up(indices, shape, index_axes)
    y = pools.linear(job, jnp.broadcast_to(x, pooled_shape(shape, plan)), indices=indices)
    is_empty = (indices < 0) & (indices + 1 == 0)  # this spells -1, which an unsigned dtype lacks
    return _filled(name, y, is_empty, empty_value)


@operator(arrays=3)
def fill(name: str, x: Array, mask: Array, value: Array) -> Array:
    return _filled(name, x, mask, value)


@operator(arrays=1)
def without_pooled_axes(name: str, results: Array | WithIndices, plan: Plan) -> Array | WithIndices:
    axes = [window.axis for window in plan]
    return cast(Array | WithIndices, jax.tree.map(lambda array: lax.squeeze(array, axes), results))
