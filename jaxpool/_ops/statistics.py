"""Norms, and the other statistics that are not linear."""

import dataclasses
import math
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._geometry import limits
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._jobs import (
    LogSumExp,
    MaxNorm,
    Norm,
    PowerMean,
    Quantile,
    Softmax,
    Statistic,
    Variance,
)
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import chosen, operator
from jaxpool._ops.selections import EVERY_CELL, Selection, filled_windows, or_empty, without_windows
from jaxpool._ops.winners import best
from jaxpool._primitives import pools
from jaxpool._reductions import Reduction
from jaxpool._sharding import keeping_sharding


def max_norm_steps(job: MaxNorm, x: Array, mask: Array | None = None) -> Array:
    """The kernel of `MaxNorm`. It is a maximum, and so has the gradient of one."""

    def run(x: Array, mask: Array | None) -> Array:
        dtype = _dtypes.mean_dtype(x.dtype)
        x = _dtypes.summands(_dtypes.rounded(x), mask, dtype)
        sizes = jnp.where(x == 0, 0, abs(x))  # unlike `abs`, this has a gradient of 0 at 0
        peaks = cast(Array, best(job.name, sizes, EVERY_CELL, None, job.plan, Reduction.MAX, ()))
        return jnp.where(peaks < 0, 0, peaks).astype(dtype)

    return keeping_sharding(run, pooled_shape(x.shape, job.plan), x, mask)


def _filled(name: str, x: Array, selection: Selection, job: Statistic) -> Array | None:
    """Returns `filled_windows`. A variance also needs more cells, or more weight, than `ddof`."""
    if not isinstance(job, Variance) or not selection.replaces_empties:
        return filled_windows(name, x, selection, job.plan)
    if selection.weights is None:
        return filled_windows(name, x, selection, job.plan, math.floor(job.ddof) + 1)
    weights, most = lax.stop_gradient(selection.weights), np.finfo(selection.weights.dtype).max
    weights = chosen(name, weights >= 0, weights, most)  # a negative one must give NaN, not empty
    totals = selection.replace(weights=weights).totals(name, x, job.plan)
    are_light = totals <= min(job.ddof, float(most))
    return without_windows(name, filled_windows(name, x, selection, job.plan), are_light)


def _statistic(
    job: Statistic, x: Array, selection: Selection, p: Array | None, filled: Array | None
) -> Array:
    if isinstance(job, Norm) and job.p == math.inf:
        return pools.run(MaxNorm(job.name, job.plan), x, mask=selection.mask)[0]
    if job.counts_cells:
        limits.check_counts(job.plan)
    wide = _dtypes.accumulator(_dtypes.mean_dtype(x.dtype))
    if isinstance(job, PowerMean) and job.p is not None and job.p < PowerMean.NEAR_ZERO:
        p, job = lax.full((), job.p, wide), dataclasses.replace(job, p=None)
    if p is not None:
        p = lax.broadcast_to_rank(p.astype(wide), x.ndim)
    return pools.run(job, x, p=p, filled=filled, **selection.operands)[0]


@operator(arrays=3)
def statistic(name: str, x: Array, selection: Selection, p: Array | None, job: Statistic) -> Array:
    dtype, x = _dtypes.mean_dtype(x.dtype), selection.widened(x)
    like = Reduction.MAX if isinstance(job, LogSumExp) else Reduction.SUM  # if a window is empty
    lacks_infinity = like is Reduction.MAX and not _dtypes.has_infinity(dtype)
    x = x.astype(np.float32 if lacks_infinity else x.dtype)  # the cast drops a weak type
    wide = _dtypes.accumulator(_dtypes.mean_dtype(x.dtype))
    selection = selection.lined_up(x, job.plan).weighed_in(wide)
    x, selection, plan = extended(name, x, selection, job.plan)
    job = dataclasses.replace(job, plan=plan)
    filled = _filled(name, x, selection, job)
    y = _statistic(job, x, selection, p, filled)
    y = _dtypes.from_comparable(y, dtype) if lacks_infinity else y.astype(dtype)
    return or_empty(name, y, filled, selection, like)


@operator(arrays=2)
def quantile(name: str, x: Array, selection: Selection, job: Quantile, has_q_axis: bool) -> Array:
    """Binds `job`, whose plan is for `x` with a new first axis. That stays if it `has_q_axis`."""
    dtype, x = job.value_dtype(x.dtype), lax.expand_dims(x.astype(x.dtype), [0])  # not weakly typed
    x, selection, plan = extended(name, x, selection.lined_up(x, job.plan), job.plan)
    filled, job = filled_windows(name, x, selection, plan), dataclasses.replace(job, plan=plan)
    y = pools.run(job, x, mask=selection.mask, filled=filled)[0].astype(dtype)
    y = or_empty(name, y, filled, selection)
    return y if has_q_axis else lax.squeeze(y, [0])


@operator(arrays=2)
def softmax(name: str, x: Array, selection: Selection, plan: Plan) -> Array:
    dtype, operands = _dtypes.mean_dtype(x.dtype), selection.lined_up(x, plan).operands
    wide = x.astype(_dtypes.accumulator(dtype))
    return pools.run(Softmax(name, plan), wide, **operands)[0].astype(dtype)
