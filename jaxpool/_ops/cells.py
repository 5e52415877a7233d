"""The operators that have no windows. They only move, fill or reshape cells."""

from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._exporting import check_dtype, for_onnx, movable_dtype
from jaxpool._geometry.windows import Plan, pooled_shape, resized
from jaxpool._jobs import Unpool
from jaxpool._ops.entry import operator
from jaxpool._primitives import pools
from jaxpool._sharding import keeping_sharding
from jaxpool._types import Axes, Shape, WithIndices


def _lined_up(indices: Array, shape: Shape, index_axes: Axes) -> Array:
    """Kernels let indices broadcast only from one plane to another."""
    indices = lax.broadcast_to_rank(indices, len(shape))
    return jnp.broadcast_to(indices, resized(indices.shape, {a: shape[a] for a in index_axes}))


def _replaced(name: str, x: Array, mask: Array, value: Array) -> Array:
    value = value.astype(x.dtype)
    if not for_onnx.value:
        return jnp.where(mask, value, x)
    check_dtype(name, x.dtype)
    wide = movable_dtype(x.dtype)
    return jnp.where(mask, value.astype(wide), x.astype(wide)).astype(x.dtype)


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
    """`shape` is that of the result."""
    job = Unpool(name, plan, index_axes, keeps_all=True, transposed=True)
    indices = _lined_up(indices, shape, index_axes)
    y = pools.linear(job, jnp.broadcast_to(x, pooled_shape(shape, plan)), indices=indices)

    def run(y: Array, indices: Array, empty_value: Array) -> Array:
        is_empty = (indices < 0) & (indices + 1 == 0)  # -1, which an unsigned dtype lacks
        return _replaced(name, y, is_empty, empty_value)

    return keeping_sharding(run, shape, y, indices, empty_value)


@operator(arrays=3)
def fill(name: str, x: Array, mask: Array, value: Array) -> Array:
    shape = jnp.broadcast_shapes(x.shape, mask.shape)

    def run(x: Array, mask: Array, value: Array) -> Array:
        mask, x = (lax.broadcast_to_rank(array, len(shape)) for array in (mask, x))
        return _replaced(name, x, mask, value)

    return keeping_sharding(run, shape, x, mask, value)


@operator(arrays=1)
def without_pooled_axes(name: str, results: Array | WithIndices, plan: Plan) -> Array | WithIndices:
    axes = [window.axis for window in plan]
    return cast(Array | WithIndices, jax.tree.map(lambda array: lax.squeeze(array, axes), results))
