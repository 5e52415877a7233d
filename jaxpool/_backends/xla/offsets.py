"""Follows winners' offsets: to the cells that they name, back from those, or to their indices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.argmax import no_winner
from jaxpool._backends.xla.pipelines import stages_for
from jaxpool._backends.xla.stage import OffsetRange, Stage, as_offsets
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import barrier
from jaxpool._dtypes import cast_count
from jaxpool._geometry.bins import Geometry, offset_strides, starts_of
from jaxpool._geometry.positions import wrapped
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape


# The shares are jitted so that all the taps or covers of a stage call one copy of their text.
@jax.jit
def _value_share(span: OffsetRange, offsets: Array, values: Array) -> Array:
    # Selecting, not multiplying, keeps a NaN away from the cells that lost.
    return lax.select(span.holds(offsets), values, lax.full_like(values, 0))


@jax.jit
def _offset_share(span: OffsetRange, offsets: Array) -> Array:
    return lax.select(span.holds(offsets), span.rest(offsets), lax.full_like(offsets, 0))


def _offsets_before(stage: Stage, offsets: Array) -> Array:
    """All the windows that chose a cell of a stage's input agree on the rest of the way."""
    return stage.spread(_offset_share, (offsets,), Reduction.MAX, offsets.dtype)


def follow(tuning: Tuning, geometry: Geometry, offsets: Array, x: Array) -> Array:
    """The cell of `x` that each offset names, or zero."""
    stages = stages_for(Task.COLLECT, tuning, geometry, x.shape)
    ways = [offsets]
    for stage in reversed(stages[1:]):
        ways.insert(0, barrier(_offsets_before(stage, ways[0])))
    for stage, way in zip(stages, ways, strict=True):
        taps = stage.taps(x if stage is stages[0] else tuning.materialize(x), 0)
        way = jnp.broadcast_to(lax.expand_dims(way, stage.tap_axes), taps[0].shape)
        shares = map(_value_share, stage.tap_ranges(), [way] * len(taps), taps)
        x = Reduction.SUM.fold(shares, stage.tap_axes)
    return x


def send_back(
    tuning: Tuning, geometry: Geometry, shape: Shape, offsets: Array, y: Array, dtype: DType
) -> Array:
    """Adds each entry of `y` to the cell that its offset names, in zeros of `shape` and `dtype`."""
    first, *later = stages_for(Task.COLLECT_BACK, tuning, geometry, shape)
    offsets = tuning.offsets_for_covers([first, *later], shape, offsets)
    for stage in reversed(later):
        y = stage.spread(_value_share, (offsets, y), Reduction.SUM, y.dtype)
        y, offsets = barrier((y, _offsets_before(stage, offsets)))
    return first.spread(_value_share, (offsets, y), Reduction.SUM, dtype)


def to_indices(geometry: Geometry, shape: Shape, index_axes: Axes, offsets: Array) -> Array:
    """Row-major positions over `index_axes` of an input of `shape`, or -1."""
    cells = {axis: lax.broadcasted_iota(np.int32, offsets.shape, axis) for axis in index_axes}
    rest = offsets.astype(np.uint32)
    for window, stride in zip(geometry, map(as_offsets, offset_strides(geometry)), strict=True):
        tap = lax.div(rest, stride)
        rest -= tap * stride
        distance = tap.astype(np.int32) * wrapped(window.dilation)
        cells[window.axis] = distance + starts_of(window, rest.ndim)
    indices = functools.reduce(
        lambda outer, axis: outer * cast_count(shape[axis], outer.dtype) + cells[axis],
        index_axes[1:],
        cells[index_axes[0]],
    )
    return jnp.where(offsets == no_winner(offsets.dtype), np.int32(-1), indices)
