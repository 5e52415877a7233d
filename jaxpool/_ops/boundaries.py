"""A pool with a boundary is the same pool, without padding, of an extended array."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import accumulator, cast_count, rounded
from jaxpool._geometry.boundaries import separated, sources
from jaxpool._geometry.windows import Extension, Plan, pooled_shape, unpooled_shape
from jaxpool._jobs import Extend
from jaxpool._ops.entry import in_plain_jax
from jaxpool._ops.selections import Selection
from jaxpool._primitives import pools
from jaxpool._sharding import keeping_sharding
from jaxpool._types import Axes, Shape


def _extended_operand(name: str, array: Array, extensions: tuple[Extension, ...]) -> Array:
    """Extends an array that broadcasts to the input, along the axes where that changes it."""
    plan = tuple(e for e in extensions if e.boundary == "constant" or array.shape[e.axis] != 1)
    if not plan:
        return array
    array = jnp.broadcast_to(array, unpooled_shape(array.shape, plan))
    if array.dtype == bool:  # a mask, for which constant padding counts as present
        return ~pools.linear(Extend(name, plan), ~array)
    return pools.linear(Extend(name, plan), array)


def extended_selection(name: str, selection: Selection, plan: Plan) -> tuple[Selection, Plan]:
    """Returns `selection` with its arrays padded by the boundary, and the plan for those arrays."""
    extensions, windows = separated(plan)
    extend = functools.partial(_extended_operand, name, extensions=extensions)
    mask, weights = jax.tree.map(extend, (selection.mask, selection.weights))
    return selection.replace(mask=mask, weights=weights), windows


def extended(
    name: str, x: Array, selection: Selection, plan: Plan
) -> tuple[Array, Selection, Plan]:
    """Returns `x` and `selection` padded with any boundary, and the plan for those arrays.

    Floats are widened, so that the gradients of a cell and of its copies are rounded only once.
    """
    if not (extensions := separated(plan)[0]):
        return x, selection, plan
    if (wide := accumulator(x.dtype)) != x.dtype:
        x = in_plain_jax(name, lambda x: rounded(x).astype(wide), x.shape, x)
    selection, windows = extended_selection(name, selection, plan)
    return pools.linear(Extend(name, extensions), x), selection, windows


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
