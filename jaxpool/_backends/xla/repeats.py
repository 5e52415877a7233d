"""Converts between the results of all the windows and of those that `without_repeats` keeps."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import constant
from jaxpool._geometry.repeats import Repeats
from jaxpool._geometry.windows import resized
from jaxpool._reductions import Reduction
from jaxpool._types import Fill


def restored(y: Array, repeats: Sequence[Repeats], empty: Fill) -> Array:
    """Puts back the copies of each result, and `empty` for each empty window."""
    for axis, empty_before, empty_after, start, period, copies in repeats:
        before, after = (
            lax.full_like(y, constant(empty, y.dtype), shape=resized(y.shape, {axis: count}))
            for count in (empty_before, empty_after)
        )
        head, cycle, tail = lax.split(y, (start, period, y.shape[axis] - start - period), axis)
        cycle = lax.expand_dims(cycle, [axis])
        cycles = jnp.broadcast_to(cycle, resized(cycle.shape, {axis: copies}))
        parts = before, head, cycles.reshape(resized(y.shape, {axis: copies * period})), tail, after
        y = lax.concatenate([part for part in parts if part.shape[axis]], axis)
    return y


def condensed(y: Array, repeats: Sequence[Repeats], reduction: Reduction) -> Array:
    """Combines the copies of each result. With a sum, it is the transpose of `restored`."""
    for axis, empty_before, empty_after, start, period, copies in repeats:
        rest = y.shape[axis] - empty_before - start - copies * period - empty_after
        sizes = empty_before, start, copies * period, rest, empty_after
        _, head, cycles, tail, _ = lax.split(y, sizes, axis)
        cycles = cycles.reshape(*y.shape[:axis], copies, period, *y.shape[axis + 1 :])
        parts = head, reduction.fold([cycles], (axis,)), tail
        y = lax.concatenate([part for part in parts if part.shape[axis]], axis)
    return y
