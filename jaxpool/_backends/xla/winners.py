"""The kernels of `Winners` and `Collect`, for every kind of window."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxpool._backends.xla import argmax
from jaxpool._backends.xla.offsets import follow, send_back, to_indices
from jaxpool._backends.xla.pipelines import pipeline_for
from jaxpool._backends.xla.repeats import condensed, restored
from jaxpool._backends.xla.stage import walk
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import barrier
from jaxpool._dtypes import accumulator, from_comparable, to_comparable
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.limits import offset_dtype
from jaxpool._geometry.repeats import without_repeats
from jaxpool._geometry.windows import pooled_shape, unpooled_shape
from jaxpool._jobs import Collect, Winners
from jaxpool._reductions import Reduction


def comparable_cells(x: Array, mask: Array | None, job: Winners | Collect) -> Array:
    """Returns `x` in a dtype that XLA can compare, with the worst value in the masked cells."""
    x = to_comparable(x.astype(x.dtype))  # the cast drops a weak type
    return x if mask is None else jnp.where(mask, x, job.reduction.identity(x.dtype))


def find(
    tuning: Tuning, job: Winners, x: Array, mask: Array | None = None, samples: Array | None = None
) -> list[Array]:
    plan, repeats = without_repeats(job.plan)
    geometry, reduction, cells = (
        resolve(plan, samples),
        job.reduction,
        comparable_cells(x, mask, job),
    )
    others = []
    if job.searches:
        dtype = offset_dtype(job.plan)
        mask = None if mask is None else jnp.broadcast_to(mask, x.shape)
        values, fused = argmax.search(tuning, geometry, reduction, cells, mask, dtype)
        offsets = barrier(fused)
        if job.index_axes:
            # With the fused offsets, one kernel gives both values and indices, if XLA allows it.
            source = offsets if tuning.loops_for_each_result else fused
            indices = to_indices(geometry, x.shape, job.index_axes, source)
            others.append(restored(indices, repeats, -1))
        if job.with_offsets:
            others.append(restored(offsets, repeats, argmax.no_winner(dtype)))
    else:
        pipeline = pipeline_for(Task.VALUES, tuning, geometry, x.shape)
        values = walk(
            pipeline,
            cells,
            lambda stage, x: tuning.best_values(stage, reduction, x),
            reduction.combine,
            functools.partial(tuning.between_stages, pipeline),
        )
    values = restored(values, repeats, reduction.identity(values.dtype))
    return [from_comparable(values, x.dtype), *others]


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
        cotangent = condensed(x.astype(wide), repeats, Reduction.SUM)
        shape = unpooled_shape(x.shape, plan)
        return send_back(tuning, geometry, shape, offsets, cotangent, x.dtype)
    collected = follow(tuning, geometry, offsets, x.astype(wide))
    return restored(collected, repeats, 0).astype(x.dtype)
