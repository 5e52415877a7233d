"""The kernels of `Winners` and `Collect`, for every kind of window."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.argmax import no_winner, search
from jaxpool._backends.xla.pipelines import stages_for
from jaxpool._backends.xla.stage import OffsetRange, Stage, as_offsets, or_zero
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import barrier
from jaxpool._dtypes import accumulator, cast_count, from_comparable, to_comparable
from jaxpool._geometry.bins import Geometry, offset_strides, resolve, starts_of
from jaxpool._geometry.positions import wrapped
from jaxpool._geometry.repeats import condensed, restored, without_repeats
from jaxpool._geometry.windows import pooled_shape, unpooled_shape
from jaxpool._jobs import Collect, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape


def to_indices(geometry: Geometry, shape: Shape, index_axes: Axes, offsets: Array) -> Array:
    """Returns row-major positions over `index_axes` of an input of `shape`, or -1 for no winner."""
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


def comparable_cells(x: Array, mask: Array | None, job: Winners | Collect) -> Array:
    """Returns `x` in a dtype that XLA can compare, with the worst value in the masked cells."""
    x = to_comparable(x.astype(x.dtype))  # the cast drops a weak type
    return x if mask is None else jnp.where(mask, x, job.reduction.identity(x.dtype))


def find(
    tuning: Tuning, job: Winners, x: Array, mask: Array | None = None, samples: Array | None = None
) -> list[Array]:
    plan, repeats = without_repeats(job.plan)
    geometry, cells = resolve(plan, samples), comparable_cells(x, mask, job)
    others = []
    if job.searches:
        mask = None if mask is None else jnp.broadcast_to(mask, x.shape)
        values, fused = search(tuning, job, geometry, cells, mask)
        offsets = barrier(fused)
        if job.index_axes:
            # With the fused offsets, one kernel gives both values and indices, if XLA allows it.
            source = offsets if tuning.loops_for_each_result else fused
            indices = to_indices(geometry, x.shape, job.index_axes, source)
            others.append(restored(indices, repeats, -1))
        if job.with_offsets:
            others.append(restored(offsets, repeats, no_winner(offsets.dtype)))
    else:
        stages = stages_for(Task.VALUES, tuning, geometry, x.shape)
        values = tuning.best_values(stages[0], job.reduction, cells)
        for stage in stages[1:]:
            values = tuning.best_values(stage, job.reduction, tuning.between_stages(stages, values))
    values = restored(values, repeats, job.reduction.identity(values.dtype))
    return [from_comparable(values, x.dtype), *others]


# These are jitted, so that the program holds one copy of each for all the taps or covers.
@jax.jit
def _value_contribution(span: OffsetRange, offsets: Array, values: Array) -> tuple[Array, Array]:
    return span.holds(offsets), values.astype(accumulator(values.dtype))


@jax.jit
def _offset_contribution(span: OffsetRange, offsets: Array) -> tuple[Array, Array]:
    return span.holds(offsets), span.rest(offsets)


def _offsets_before(stage: Stage, offsets: Array) -> Array:
    """Returns the offsets that earlier stages found. All windows that chose a cell agree on it."""
    return stage.spread(_offset_contribution, (offsets,), Reduction.MAX, offsets.dtype)


def _follow(tuning: Tuning, geometry: Geometry, offsets: Array, x: Array) -> Array:
    """Returns the cell of `x` that each offset names, or zero for an empty window."""
    stages = stages_for(Task.COLLECT, tuning, geometry, x.shape)
    by_stage = [offsets]
    for stage in reversed(stages[1:]):
        by_stage.insert(0, barrier(_offsets_before(stage, by_stage[0])))
    for stage, own in zip(stages, by_stage, strict=True):
        taps = stage.taps(x if stage is stages[0] else tuning.materialize(x), 0)
        own = jnp.broadcast_to(lax.expand_dims(own, stage.tap_axes), taps[0].shape)
        terms = map(_value_contribution, stage.tap_ranges(), [own] * len(taps), taps)
        x = Reduction.SUM.fold(itertools.starmap(or_zero, terms), stage.tap_axes)
    return x


def _send_back(
    tuning: Tuning, geometry: Geometry, shape: Shape, offsets: Array, y: Array, dtype: DType
) -> Array:
    """Adds each entry of `y` to the cell that its offset names, in zeros of `shape` and `dtype`."""
    stages = first, *later = stages_for(Task.COLLECT_BACK, tuning, geometry, shape)
    offsets, wide = tuning.offsets_for_covers(stages, shape, offsets), accumulator(y.dtype)
    y = y if stages[-1].widens_each_cover else y.astype(wide)
    for stage in reversed(later):
        y = stage.spread(_value_contribution, (offsets, y), Reduction.SUM, wide)
        y, offsets = barrier((y, _offsets_before(stage, offsets)))
    return first.spread(_value_contribution, (offsets, y), Reduction.SUM, dtype)


def collect(
    tuning: Tuning,
    job: Collect,
    x: Array,
    offsets: Array,
    samples: Array | None = None,
    **unread: Array,
) -> Array:
    plan, repeats = without_repeats(job.plan)
    geometry, wide = resolve(plan, samples), accumulator(x.dtype)
    if repeats:  # the copies of a window have the same offset
        offsets = barrier(condensed(offsets, repeats, Reduction.MAX))
    offsets = jnp.broadcast_to(offsets, pooled_shape(x.shape, plan))
    if job.transposed:
        cotangent = condensed(x.astype(wide), repeats, Reduction.SUM) if repeats else x
        shape = unpooled_shape(x.shape, plan)
        return _send_back(tuning, geometry, shape, offsets, cotangent, x.dtype)
    collected = _follow(tuning, geometry, offsets, x.astype(wide))
    return restored(collected, repeats, 0).astype(x.dtype)
