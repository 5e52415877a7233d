"""The kernel of `Sum`, in both directions."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.pipelines import pipeline_for
from jaxpool._backends.xla.reduce_window import reduce_window
from jaxpool._backends.xla.stage import Stage, backwards, walk
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import shardable
from jaxpool._dtypes import summands
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.repeats import condensed, restored, without_repeats
from jaxpool._geometry.windows import Plan, Window, unpooled_shape
from jaxpool._jobs import Sum
from jaxpool._reductions import Reduction
from jaxpool._types import DType

_Term: TypeAlias = Callable[[Array], Array]


def _itself(y: Array) -> Array:
    return y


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


def cover_sums(tuning: Tuning, y: Array, plan: Plan, term: _Term = _itself) -> Array:
    """Gives each cell the sum of `term(y)` over the windows that hold it.

    `term` must treat all windows alike, and keep 0 as it is.
    """
    plan, repeats = without_repeats(plan)
    if repeats or not tuning.widens_after_reading:
        y, term = condensed(term(y), repeats, Reduction.SUM), _itself
    geometry, shape = resolve(plan), unpooled_shape(y.shape, plan)
    if tuning.sums_back_by_reduce_window(geometry):
        # The stride of a lone window changes no result, and 1 transposes to no interior pad.
        windows = [w for w in geometry if isinstance(w, Window)]
        windows = [w._replace(stride=1) if w.outputs == 1 else w for w in windows]
        transposed = jax.linear_transpose(
            lambda x: reduce_window(x, windows, Reduction.SUM), jax.typeof(y).update(shape)
        )
        return transposed(shardable(y))[0]  # type: ignore[no-any-return]

    def spread(stage: Stage, sums: Array) -> Array:
        each = term if sums is y else _itself
        dtype = jax.eval_shape(each, sums).dtype
        return stage.spread(lambda span, z: (span.lands, each(z)), [sums], Reduction.SUM, dtype)

    pipeline = backwards(pipeline_for(Task.SUM_BACK, tuning, geometry, shape))
    return walk(pipeline, y, spread, lax.add, tuning.materialize)


def total(
    tuning: Tuning, job: Sum, x: Array, mask: Array | None = None, term: _Term = _itself
) -> Array:
    if job.transposed:
        cells = cover_sums(tuning, x, job.plan, lambda y: term(summands(y, None, job.dtype)))
        return summands(cells, mask, job.dtype).astype(job.dtype)
    return window_sums(tuning, summands(x, mask, job.dtype), job.plan).astype(job.dtype)
