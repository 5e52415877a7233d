"""Checks `index_axes`, and makes the plans of `max_unpool` and `take_winners`."""

import math

import jax.numpy as jnp

from jaxpool._arguments import checks
from jaxpool._arguments.plans import cached_plan, pooled_axes
from jaxpool._arguments.shown import shown
from jaxpool._geometry.boundaries import has_boundary, separated
from jaxpool._geometry.windows import Plan, Resize, pooled_shape, resized
from jaxpool._types import Axes, Shape


def unpooling(shape: Shape, output_size: object, axes: Axes) -> Plan:
    entries = checks.per_axis("output_size", output_size, len(axes))
    lengths = [checks.length("output_size", entry, least=1) for entry in entries]
    for length in lengths:
        checks.fits_int32("an entry of output_size", length)
    return tuple(Resize(axis, shape[axis], n) for axis, n in zip(axes, lengths, strict=True))


def taking(x: Shape, indices: Shape, axes: object) -> tuple[Shape, Plan]:
    """Returns the shape of the result of `take_winners`, and the plan that would unpool it."""
    rank = max(len(x), len(indices))
    source, target = ((1,) * (rank - len(shape)) + shape for shape in (x, indices))
    axes = pooled_axes(source, axes, "x")
    if indices and indices == tuple(n for axis, n in enumerate(x) if axis not in axes):
        raise ValueError(
            f"indices have shape {indices}, which is that of x, {x}, without axes={axes}. If they "
            "are from global_max_pool, pass keepdims=True to it; to broadcast them, "
            "give them leading axes of length 1"
        )
    try:
        shape = jnp.broadcast_shapes(resized(source, dict.fromkeys(axes, 1)), target)
    except (TypeError, ValueError):
        raise ValueError(
            f"indices have shape {indices}, which does not broadcast against x, of shape {x}, "
            f"outside the pooled axes {axes}; shapes line up from the right"
        ) from None
    return shape, tuple(Resize(axis, shape[axis], source[axis]) for axis in axes)


@cached_plan
def index_axes(shape: Shape, axes: Axes, given: object) -> Axes:
    """Returns the axes that an index runs over, in an array of `shape` pooled over `axes`."""
    result = axes if given is None else checks.axes("index_axes", given, shape, "the input")
    if not set(axes) <= set(result):
        raise ValueError(f"index_axes={shown(given)} must contain all the pooled axes, {axes}")
    checks.fits_int32(
        f"the largest of the indices over index_axes={result} of shape {shown(shape)}",
        math.prod(shape[axis] for axis in result) - 1,
    )
    return result


def check_boundary(shape: Shape, plan: Plan, index_axes: Axes) -> None:
    """Raises if an index overflows in the padded array, where winners are first numbered."""
    if has_boundary(plan):
        extended = pooled_shape(shape, separated(plan)[0])
        checks.fits_int32(
            f"with its boundary, the largest of the indices over index_axes={index_axes}",
            math.prod(extended[axis] for axis in index_axes) - 1,
        )
