"""Lp pooling. Above a power of 1 it has no primitive: JAX differentiates its stages."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._backends.xla.fusion import unfolded
from jaxpool._backends.xla.pipelines import pipeline_for
from jaxpool._backends.xla.repeats import restored
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Stage, walk
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._geometry import limits
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.counts import as_real, real_cells
from jaxpool._geometry.repeats import without_repeats
from jaxpool._geometry.windows import Plan, Window, pooled_shape
from jaxpool._ops.entry import operator
from jaxpool._ops.sums import window_sums
from jaxpool._ops.winners import best
from jaxpool._reductions import Reduction
from jaxpool._sharding import keeping_sharding
from jaxpool._types import Axes, Table

# Only a part that holds zeros alone has a weight over 1. Its sum is 0, so the cap changes no
# value; it keeps 0 * inf out of the derivatives.
_LARGEST_WEIGHT = 2.0**60


def _like(x: Array, number: float) -> float | Table:
    """With x64 off, `shard_map` would round a Python float to float32 even beside a float64."""
    return number if _dtypes.is_canonical(x.dtype) else _dtypes.constant(number, x.dtype)


def _except_at_zero(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)`, but 0 with a derivative of 0 where `x` is 0."""
    return jnp.where(x == 0, 0, function(jnp.where(x == 0, 1, x)))


def _power(x: Array, p: float, signed: bool) -> Array:
    if p.is_integer() and p <= 1024 and (signed or p % 2 == 0):
        return lax.integer_pow(x, int(p))
    return _except_at_zero(lambda x: (x if signed else jnp.abs(x)) ** _like(x, p), x)


class _PowerSum(NamedTuple):
    """A sum of powers, in units near its largest cell, so that it cannot overflow or vanish."""

    peak: Array
    total: Array


def _unit(peak: Array, p: float) -> Array:
    is_normal = peak >= _like(peak, float(np.finfo(peak.dtype).tiny))
    peak = jnp.where(jnp.isfinite(peak) & is_normal, peak, 1)
    if p > 16:
        return peak
    # A power of two divides exactly, so sums that should cancel do.
    exponent = np.asarray(np.inf, peak.dtype).view(f"u{peak.dtype.itemsize}")
    bits = lax.bitcast_convert_type(peak, exponent.dtype) & _dtypes.constant(
        exponent, exponent.dtype
    )
    return lax.bitcast_convert_type(bits, peak.dtype)


def _scaled_power_sums(x: Array, plan: Plan, p: float, signed: bool) -> _PowerSum:
    def combine(parts: list[_PowerSum], stacked: Axes = ()) -> _PowerSum:
        peak = Reduction.MAX.fold([part.peak for part in parts], stacked)
        unit = jnp.expand_dims(_unit(peak, p), stacked)
        weights = [_power(_unit(part.peak, p) / unit, p, signed=True) for part in parts]
        terms = [
            part.total * jnp.minimum(weight, _LARGEST_WEIGHT)
            for part, weight in zip(parts, weights, strict=True)
        ]
        return _PowerSum(peak, Reduction.SUM.fold(terms, stacked))

    def apply(stage: Stage, state: _PowerSum) -> _PowerSum:
        if isinstance(stage, Sliding):
            stage = dataclasses.replace(stage, transposable=True)
        taps = map(_PowerSum, stage.taps(state.peak, 0), stage.taps(state.total, 0))
        return combine(list(taps), stage.tap_axes)

    peak = jnp.abs(unfolded(lax.stop_gradient(x)))  # `_unit` reads its bits
    cells = _PowerSum(peak, _power(x / _unit(peak, p), p, signed))
    plan, repeats = without_repeats(plan)
    pipeline = pipeline_for(Task.SUM, Tuning(), resolve(plan), x.shape)  # for every platform
    sums = walk(pipeline, cells, apply, lambda *parts: combine(list(parts)))
    return _PowerSum(*(restored(part, repeats, 0) for part in sums))


def _finite_norms(name: str, x: Array, plan: Plan, p: float, like_torch: bool) -> Array:
    unit: Array | int = 1
    if p > 1:
        peak, sums = _scaled_power_sums(x, plan, p, like_torch)
        unit = _unit(peak, p)
    else:  # the sum is no further from 1 than the norm is
        sums = window_sums(name, _power(x, p, like_torch), None, plan)
    if like_torch:
        limits.check_counts(plan)
        taps = math.prod(window.size for window in plan if isinstance(window, Window))
        sums *= as_real(taps, x.dtype) / as_real(real_cells(plan, x.ndim, x.dtype), x.dtype)
    if p != 1:
        roots = _except_at_zero(lambda sums: sums ** _like(sums, 1 / p), sums)
        return unit * roots
    if not like_torch:
        return sums
    # A signed sum that merely cancels keeps its gradient; a window of zeros has none.
    return jnp.where(window_sums(name, jnp.abs(lax.stop_gradient(x)), None, plan) == 0, 0, sums)


@operator(arrays=2)
def norm(name: str, x: Array, mask: Array | None, plan: Plan, p: float, like_torch: bool) -> Array:
    """`like_torch` takes no absolute value, and scales a partial window up to a full one."""
    limits.check_positions(plan)

    def run(x: Array, mask: Array | None) -> Array:
        dtype = _dtypes.mean_dtype(x.dtype)
        x = _dtypes.summands(x, mask, dtype)
        if math.isfinite(p):
            return _finite_norms(name, x, plan, p, like_torch).astype(dtype)
        peaks = cast(
            Array, best(name, _except_at_zero(jnp.abs, x), None, None, plan, Reduction.MAX, ())
        )
        return jnp.where(peaks < 0, 0, peaks).astype(dtype)

    return keeping_sharding(run, pooled_shape(x.shape, plan), x, mask, counts_cells=like_torch)
