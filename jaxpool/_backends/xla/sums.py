"""The kernel of `Sum`, in both directions."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.pipelines import pipeline_for
from jaxpool._backends.xla.reduce_window import reduce_window
from jaxpool._backends.xla.stage import OffsetRange, Stage, backwards, walk
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import shardable
from jaxpool._dtypes import accumulator, summands
from jaxpool._geometry.bins import is_global, resolve
from jaxpool._geometry.repeats import condensed, restored, without_repeats
from jaxpool._geometry.windows import Plan, Window, unpooled_shape
from jaxpool._jobs import Sum
from jaxpool._reductions import Reduction
from jaxpool._types import DType, Table


def window_sums(tuning: Tuning, x: Array, plan: Plan) -> Array:
    plan, repeats = without_repeats(plan)
    pipeline = pipeline_for(Task.SUM, tuning, resolve(plan), x.shape)
    between = functools.partial(tuning.between_stages, pipeline)
    sums = walk(pipeline, x, lambda stage, x: stage.reduce(x, Reduction.SUM), lax.add, between)
    return restored(sums, repeats, 0)


def present_cells(mask: Array, plan: Plan, dtype: DType) -> Array:
    """Returns 1 for each unmasked cell. Axes that are not pooled keep the mask's lengths."""
    # The barrier keeps XLA from pooling a constant mask, very slowly, while it compiles.
    return jnp.broadcast_to(plain_barrier(mask), unpooled_shape(mask.shape, plan)).astype(dtype)


def cover_sums(tuning: Tuning, y: Array, plan: Plan, divisors: Table | None = None) -> Array:
    """Gives each cell the sum of `y / divisors` over its windows. Narrow floats are widened."""
    plan, repeats = without_repeats(plan)
    geometry, shape = resolve(plan), unpooled_shape(y.shape, plan)
    terms = y.astype(accumulator(y.dtype))
    terms = condensed(terms if divisors is None else terms / divisors, repeats, Reduction.SUM)
    if divisors is not None and is_global(geometry):
        # The divisors may be a sum of the mask. XLA could fuse that sum with the broadcast of
        # `terms` to every cell, and would then store an array of the input's size.
        terms = tuning.materialize(terms)
    if tuning.mirrors_sums(geometry, shape):
        return window_sums(tuning, terms, tuple(cast(Window, w).mirrored() for w in geometry))
    if tuning.sums_back_by_reduce_window(geometry):
        # The stride of a lone window changes no result, and 1 transposes to no interior pad.
        windows = [w for w in geometry if isinstance(w, Window)]
        windows = [w._replace(stride=1) if w.outputs == 1 else w for w in windows]
        transposed = jax.linear_transpose(
            lambda x: reduce_window(x, windows, Reduction.SUM), jax.typeof(terms).update(shape)
        )
        return transposed(shardable(terms))[0]  # type: ignore[no-any-return]

    def spread(stage: Stage, sums: Array) -> Array:
        # The first stage may read `y` itself. XLA then drops `terms`, which is unused.
        if sums is terms and not repeats and stage.widens_each_cover:
            return _spread(stage, y, None if divisors is None else 1 / divisors)
        return _spread(stage, sums, None)

    pipeline = backwards(pipeline_for(Task.SUM_BACK, tuning, geometry, shape))
    return walk(pipeline, terms, spread, lax.add, tuning.materialize)


def _spread(stage: Stage, y: Array, scale: Table | None) -> Array:
    """Gives each cell the sum of `y * scale` over its windows. It widens and scales each cover."""
    wide, ys = accumulator(y.dtype), [y]
    if scale is not None and scale.ndim:  # `contribution` then gets a cover of it too
        ys.append(jnp.broadcast_to(scale, y.shape))

    def contribution(
        span: OffsetRange, y: Array, scale: Table | None = scale
    ) -> tuple[bool | Table, Array]:
        return span.lands, y.astype(wide) if scale is None else y.astype(wide) * scale

    return stage.spread(contribution, ys, Reduction.SUM, wide)


def weighed(job: Sum, x: Array, mask: Array | None, weights: Array | None, dtype: DType) -> Array:
    """Returns the `summands` of `x * weights`, where `x` holds cells or their gradients."""
    if weights is not None and job.transposed:  # a NaN in no window must not give a gradient
        x = jnp.where(x == 0, 0, x * weights)
    elif weights is not None:  # the barrier keeps XLA from pooling constant weights, very slowly
        x = x * plain_barrier(weights)
    return summands(x, mask, dtype)


def total(
    tuning: Tuning,
    job: Sum,
    x: Array,
    mask: Array | None = None,
    weights: Array | None = None,
    divisors: Table | None = None,
) -> Array:
    """Runs `job`. Only a transposed one takes `divisors`, by which it first divides `x`."""
    if job.transposed:
        cells = cover_sums(tuning, x, job.plan, divisors)
        return weighed(job, cells, mask, weights, job.dtype).astype(job.dtype)
    cells = weighed(job, x, mask, weights, job.dtype)
    return window_sums(tuning, cells, job.plan).astype(job.dtype)
