"""Sums and averages. They are linear in `x`, so each is its own derivative there.

Over whole axes, one reduction suits every platform, so those are written in plain JAX.
"""

import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._division import exact_quotients
from jaxpool._geometry import counts, limits
from jaxpool._geometry.bins import is_global, resolve
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._jobs import Average, Blur, SegmentAverage
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import chosen, in_plain_jax, operator
from jaxpool._ops.selections import EVERY_CELL, Selection, filled_windows, or_empty, without_windows
from jaxpool._primitives import pools
from jaxpool._primitives.interpreters import teach_sparsify
from jaxpool._reductions import whole_sums
from jaxpool._types import Axes
from jaxpool._versions import BROADCAST_DIVISOR_IS_INVERTED


def _axes(plan: Plan) -> Axes:
    return tuple(entry.axis for entry in plan)


@operator(arrays=2)
def total(name: str, x: Array, selection: Selection, plan: Plan) -> Array:
    dtype, x = selection.sum_dtype(x.dtype), selection.widened(x)
    wide = _dtypes.accumulator(selection.sum_dtype(x.dtype))
    x, selection, plan = extended(name, x, selection.lined_up(x, plan).weighed_in(wide), plan)

    def run(x: Array, mask: Array | None) -> Array:
        return whole_sums(_dtypes.summands(x, mask, dtype), _axes(plan)).astype(dtype)

    if selection.weights is not None:
        sums = selection.sums(name, x.astype(wide), plan, wide)
    elif is_global(resolve(plan)):
        sums = in_plain_jax(name, run, pooled_shape(x.shape, plan), x, selection.mask)
    else:
        sums = selection.sums(name, x, plan, _dtypes.sum_dtype(x.dtype))
    filled = filled_windows(name, x, selection, plan)
    return or_empty(name, sums.astype(dtype), filled, selection)


@operator(arrays=1)
def blur(name: str, x: Array, plan: Plan, sigmas: tuple[float | None, ...]) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    x, _, plan = extended(name, x, EVERY_CELL, plan)
    return pools.linear(Blur(name, plan, _dtypes.mean_dtype(x.dtype), sigmas), x).astype(dtype)


@operator(arrays=2)
def average(
    name: str,
    x: Array,
    selection: Selection,
    plan: Plan,
    count_include_pad: bool,
    divisor: int | None,
) -> Array:
    dtype, x = _dtypes.mean_dtype(x.dtype), selection.widened(x)
    wide = _dtypes.accumulator(_dtypes.mean_dtype(x.dtype))
    real = np.finfo(wide).dtype
    x, selection, plan = extended(name, x, selection.lined_up(x, plan).weighed_in(real), plan)
    filled = filled_windows(name, x, selection, plan)
    x = x if selection.weights is None else x.astype(wide)
    kind = Average if selection.ids is None else SegmentAverage
    job = kind(name, plan, _dtypes.mean_dtype(x.dtype), count_include_pad, divisor)
    if selection.weights is None:
        means = _unweighted_average(job, x, selection)
    else:
        totals = selection.totals(name, x, plan)
        filled = without_windows(name, filled, totals == 0)
        means = _weighted_average(job, x, selection, chosen(name, filled, totals, 1), filled)
    return or_empty(name, means.astype(dtype), filled, selection)


def _weighted_average(
    job: Average, x: Array, selection: Selection, totals: Array, filled: Array
) -> Array:
    """Divides by the `totals` of the weights in two steps, as `S / W = (S / C) / (W / C)`.

    `C` is `W` held constant, so the job is linear in both `x` and the weights. The second step
    divides by exactly 1, and gives the derivative through `W`. That of `S / W` itself would square
    `W`, and overflow.
    """
    operands = selection.weighed_in(x.dtype).operands
    means = pools.linear(job, x, divisors=lax.stop_gradient(totals), **operands)

    def divided(means: Array, totals: Array) -> Array:
        constant = lax.stop_gradient(totals)
        return means / ((totals - constant) / constant + 1).astype(means.dtype)

    return in_plain_jax(job.name, divided, means.shape, chosen(job.name, filled, means, 0), totals)


def _unweighted_average(job: Average, x: Array, selection: Selection) -> Array:
    # Real cells are counted if padding is excluded with no mask, or included with one.
    if job.divisor is None and job.count_include_pad == (selection.mask is not None):
        limits.check_counts(job.plan)
    is_exact = _dtypes.is_float(job.dtype) and not counts.rounds_sums(x.dtype, job.dtype, job.plan)
    if selection.mask is None and is_exact and is_global(resolve(job.plan)):
        return _whole_average(job, x)
    return pools.linear(job, x, **selection.operands)


def _whole_average(job: Average, x: Array) -> Array:
    real = _dtypes.accumulator(job.dtype)
    cells = job.divisor or counts.unmasked_divisors(job.plan, x.ndim, job.count_include_pad, real)
    is_power_of_two = counts.has_exact_reciprocal(cells)
    if BROADCAST_DIVISOR_IS_INVERTED and not is_power_of_two:
        # Here `exact_quotients` tests for NaN, so JAX cannot transpose it. A job hides that.
        teach_sparsify()
        return pools.linear(job, x)

    def divided(sums: Array) -> Array:
        divisor = counts.as_real(cells, real).reshape(())
        return sums / divisor if is_power_of_two else exact_quotients(sums, divisor)

    def run(x: Array) -> Array:
        return whole_sums(x.astype(real), _axes(job.plan), divided).astype(job.dtype)

    return in_plain_jax(job.name, run, pooled_shape(x.shape, job.plan), x)
