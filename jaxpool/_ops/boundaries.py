"""A pool with a boundary is the same pool, without padding, of an extended array."""

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import accumulator, cast_count, rounded
from jaxpool._geometry.boundaries import separated, sources
from jaxpool._geometry.windows import Extension, Plan, pooled_shape, resized
from jaxpool._jobs import Extend
from jaxpool._ops.entry import lined_up
from jaxpool._primitives import pools
from jaxpool._sharding import keeping_sharding
from jaxpool._types import Axes, Shape


def extended_mask(name: str, mask: Array, extensions: tuple[Extension, ...]) -> Array:
    plan = tuple(e for e in extensions if e.boundary == "constant" or mask.shape[e.axis] != 1)
    if not plan:
        return mask
    mask = jnp.broadcast_to(mask, resized(mask.shape, {each.axis: each.length for each in plan}))
    return ~pools.linear(Extend(name, plan), ~mask)  # constant padding counts as present


def extended(
    name: str, x: Array, mask: Array | None, plan: Plan
) -> tuple[Array, Array | None, Plan]:
    """Returns `x` and `mask` padded with their boundary, and the plan for those arrays.

    Floats are widened, so that the gradients of a cell and of its copies are rounded only once.
    """
    (extensions, windows), mask = separated(plan), lined_up(mask, x)
    wide = x if accumulator(x.dtype) == x.dtype else rounded(x).astype(accumulator(x.dtype))
    mask = None if mask is None else extended_mask(name, mask, extensions)
    return pools.linear(Extend(name, extensions), wide), mask, windows


def source_indices(indices: Array, shape: Shape, plan: Plan, index_axes: Axes) -> Array:
    """Turns indices into the extended array into those of the cells that were copied."""
    extensions, _ = separated(plan)
    by_axis, extended_shape = {e.axis: e for e in extensions}, pooled_shape(shape, extensions)

    def run(indices: Array) -> Array:
        rest, is_cell, result, spacing = indices, indices >= 0, jnp.zeros_like(indices), 1
        for axis in reversed(index_axes):
            places = rest
            if axis != index_axes[0]:
                length = cast_count(extended_shape[axis], places.dtype)
                rest = lax.div(places, length)
                places -= rest * length
            cells = sources(by_axis[axis], places) if axis in by_axis else places
            is_cell &= cells >= 0
            result += cells * cast_count(spacing, cells.dtype)
            spacing *= shape[axis]
        return jnp.where(is_cell, result, -1)

    return keeping_sharding(run, indices.shape, indices)
