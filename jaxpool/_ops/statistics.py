"""Norms, and the other statistics that are not linear."""

import dataclasses
import math
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._geometry import limits
from jaxpool._geometry.boundaries import has_boundary
from jaxpool._geometry.windows import pooled_shape
from jaxpool._jobs import LogSumExp, MaxNorm, Norm, PowerMean, Statistic
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import lined_up, operator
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
        peaks = cast(Array, best(job.name, sizes, None, None, None, job.plan, Reduction.MAX, ()))
        return jnp.where(peaks < 0, 0, peaks).astype(dtype)

    return keeping_sharding(run, pooled_shape(x.shape, job.plan), x, mask)


@operator(arrays=3)
def statistic(name: str, x: Array, mask: Array | None, p: Array | None, job: Statistic) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    if isinstance(job, LogSumExp) and not _dtypes.has_infinity(dtype):  # an empty window is -inf
        return _dtypes.from_comparable(statistic(name, x.astype(np.float32), mask, p, job), dtype)
    if has_boundary(job.plan):
        x, mask, plan = extended(name, x, mask, job.plan)
        job = dataclasses.replace(job, plan=plan)
    x, mask = x.astype(x.dtype), lined_up(mask, x)  # the cast drops a weak type
    if isinstance(job, Norm) and job.p == math.inf:
        return pools.run(MaxNorm(name, job.plan), x, mask=mask)[0].astype(dtype)
    if job.counts_cells:
        limits.check_counts(job.plan)
    if isinstance(job, PowerMean) and job.p is not None and job.p < PowerMean.NEAR_ZERO:
        p, job = lax.full((), job.p, _dtypes.accumulator(dtype)), dataclasses.replace(job, p=None)
    if p is not None:
        p = lax.broadcast_to_rank(p.astype(_dtypes.accumulator(dtype)), x.ndim)
    return pools.run(job, x, mask=mask, p=p)[0].astype(dtype)
