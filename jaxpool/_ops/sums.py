"""Sums and averages. They are linear, so each is its own derivative.

Over whole axes, one reduction suits every platform, so those are written in plain JAX.
"""

from jax import Array

from jaxpool import _dtypes
from jaxpool._division import exact_quotients
from jaxpool._geometry import counts, limits
from jaxpool._geometry.bins import is_global, resolve
from jaxpool._geometry.boundaries import has_boundary
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._jobs import Average, Blur, SegmentAverage, Sum
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import in_plain_jax, lined_up, lined_up_ids, operator
from jaxpool._primitives import pools
from jaxpool._primitives.interpreters import teach_sparsify
from jaxpool._reductions import whole_sums
from jaxpool._types import Axes
from jaxpool._versions import BROADCAST_DIVISOR_IS_INVERTED


def _axes(plan: Plan) -> Axes:
    return tuple(entry.axis for entry in plan)


@operator(arrays=2)
def total(name: str, x: Array, mask: Array | None, plan: Plan) -> Array:
    dtype = _dtypes.sum_dtype(x.dtype)
    if has_boundary(plan):
        return total(name, *extended(name, x, mask, plan)).astype(dtype)
    if not is_global(resolve(plan)):
        return pools.linear(Sum(name, plan, dtype), x, mask=lined_up(mask, x))

    def run(x: Array, mask: Array | None) -> Array:
        return whole_sums(_dtypes.summands(x, mask, dtype), _axes(plan)).astype(dtype)

    return in_plain_jax(name, run, pooled_shape(x.shape, plan), x, mask)


@operator(arrays=1)
def blur(name: str, x: Array, plan: Plan) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    if has_boundary(plan):
        x, _, plan = extended(name, x, None, plan)
    return pools.linear(Blur(name, plan, _dtypes.mean_dtype(x.dtype)), x).astype(dtype)


@operator(arrays=3)
def segment_average(name: str, x: Array, mask: Array | None, ids: Array, plan: Plan) -> Array:
    job = SegmentAverage(name, plan, _dtypes.mean_dtype(x.dtype), False, None)
    return pools.linear(job, x, mask=lined_up(mask, x), ids=lined_up_ids(ids, x, plan))


@operator(arrays=2)
def average(
    name: str,
    x: Array,
    mask: Array | None,
    plan: Plan,
    count_include_pad: bool,
    divisor: int | None,
) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    if has_boundary(plan):
        means = average(name, *extended(name, x, mask, plan), count_include_pad, divisor)
        return means.astype(dtype)
    # Real cells are counted if padding is excluded with no mask, or included with one.
    if divisor is None and count_include_pad == (mask is not None):
        limits.check_counts(plan)
    job = Average(name, plan, dtype, count_include_pad, divisor)
    is_exact = _dtypes.is_float(dtype) and not counts.rounds_sums(x.dtype, dtype, plan)
    if mask is None and is_exact and is_global(resolve(plan)):
        return _whole_average(job, x)
    return pools.linear(job, x, mask=lined_up(mask, x))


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
