"""The kernel of `Extend`. It copies runs of cells where it can, so its transpose has no scatter."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._geometry.boundaries import sources
from jaxpool._geometry.positions import LARGEST_TABLE
from jaxpool._geometry.windows import Extension, ceil_div, resized
from jaxpool._jobs import Extend

_Ends: TypeAlias = tuple[Array, Array]


def _tiled(cycle: Array, axis: int, start: int, cells: int) -> Array:
    """Returns `cells` cells from `start` on, as if `cycle` repeated for ever along `axis`."""
    period = cycle.shape[axis]
    start %= period
    copies = ceil_div(start + cells, period)
    cycles = jnp.tile(cycle, resized((1,) * cycle.ndim, {axis: copies}))
    return lax.slice_in_dim(cycles, start, start + cells, axis=axis)


def _extended(at_ends: Callable[[_Ends], _Ends], x: Array, extension: Extension) -> Array:
    axis, length, outputs, low, boundary = extension
    high, skipped = outputs - length - low, int(boundary == "reflect" and length != 1)

    def run(start: int, stop: int) -> Array:
        return lax.slice_in_dim(x, start, stop, axis=axis)

    def repeated(cell: Array, count: int) -> Array:
        return jnp.broadcast_to(cell, resized(x.shape, {axis: count}))

    if boundary == "constant":
        before, after = (repeated(lax.full_like(x, 0, shape=()), n) for n in (low, high))
    elif boundary == "edge":
        before, after = repeated(run(0, 1), low), repeated(run(length - 1, length), high)
    elif is_symbolic_dim(length):  # the padding may or may not be longer than the axis
        return jnp.take(x, sources(extension, lax.iota(np.int32, outputs)), axis, mode="clip")
    elif max(low, high) > length - skipped:
        mirrored = [lax.rev(run(skipped, length - skipped), [axis])] * (boundary != "wrap")
        return _tiled(lax.concatenate([x, *mirrored], axis), axis, -low, outputs)
    elif boundary == "wrap":
        before, after = run(length - low, length), run(0, high)
    else:
        before = lax.rev(run(skipped, skipped + low), [axis])
        after = lax.rev(run(length - skipped - high, length - skipped), [axis])
    before, after = at_ends((before, after))
    return lax.concatenate([part for part in (before, x, after) if part.shape[axis] != 0], axis)


def _gathered(x: Array, extension: Extension) -> Array:
    """Extends `x` by a gather, which XLA fuses into the taps of a pool, unlike a concatenation."""
    axis, length, outputs, low, boundary = extension
    high = outputs - length - low
    if boundary == "constant":
        return take(x, [Cut(axis, -low, outputs)], 0)
    cells = np.pad(np.arange(length, dtype=np.int32), (low, high), cast(Any, boundary))
    return jnp.take(x, cells, axis, mode="clip")


def extend(tuning: Tuning, job: Extend, x: Array) -> Array:
    plan = cast(tuple[Extension, ...], job.plan)

    def forward(x: Array, at_ends: Callable[[_Ends], _Ends] = lambda ends: ends) -> Array:
        return functools.reduce(functools.partial(_extended, at_ends), plan, x)

    if not job.transposed:
        if tuning.gathers_freely() and all(each.outputs <= LARGEST_TABLE for each in plan):
            return functools.reduce(_gathered, plan, x)
        return forward(x)
    like = jax.typeof(x).update(job.result_shape(x.shape))
    (cells,) = jax.linear_transpose(lambda x: forward(x, tuning.boundary_ends), like)(x)
    return cast(Array, cells)
