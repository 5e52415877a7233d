"""Log-sum-exp, with one `exp` for each cell in either direction.

A sum that holds a term near 1 rounds away the digits of a logarithm near 0. So both formulas leave
that 1 out of the sum, and take its logarithm as `log1p` does. Infinite cells count as equal.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import at_most, expm1_over_x
from jaxpool._backends.xla.statistics.formula import Formula, Weighted, times
from jaxpool._backends.xla.statistics.merging import Merger, highest
from jaxpool._backends.xla.statistics.scales import Scale, Stepped
from jaxpool._geometry.windows import is_whole_axis
from jaxpool._jobs import LogSumExp
from jaxpool._reductions import Reduction
from jaxpool._types import Axes


class _LogSumExps(Formula[LogSumExp]):
    def cells(self) -> Array:
        return self.masked(self.x.astype(self.wide), -np.inf)


def _inverse(total: Array) -> Array:
    return jnp.where(total == 0, 0, 1 / total)


class _OfWholeAxes(_LogSumExps):
    """Divides every term by the peak's. The residuals are the peak, and the inverse of the sum."""

    def _sum(self, terms: Array) -> Array:
        return self.merger.reduced(terms, Reduction.SUM)

    def _terms(self, peak: Array) -> Array:
        x = self.cells()
        return jnp.where(x == np.inf, 1, jnp.exp(at_most(x, peak) - peak))

    def values(self) -> tuple[Array, list[Array]]:
        peak = self.merger.reduced(self.cells(), Reduction.MAX)
        reference = jnp.where(peak == -np.inf, 0, peak)
        ones = (self.cells() == reference).astype(self.wide)
        excess = self._sum(self._terms(reference) - ones) + (self._sum(ones) - 1)
        return peak + jnp.log1p(excess), [reference, _inverse(excess + 1)]

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        peak, factor = residuals
        return jnp.where(factor == 0, 0, factor * self._sum(self._terms(peak) * tangent))

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        peak, factor = residuals
        factor = jnp.where(factor == 0, 0, factor * cotangent)
        peak, factor = self.merger.tuning.materialize((peak, factor))
        return self._terms(peak) * factor


class _Terms(NamedTuple):
    peak: Array
    excess: Array  # `sum(exp(x - s)) - _left_out(peak)`, where `s` is the peak in whole steps


def _steps(x: Array) -> Array:
    """Returns a key whose floor is the number of whole steps that is nearest to `x`."""
    return lax.stop_gradient(x) / Stepped.STEP + 0.5


def _below_infinity(x: Array) -> Array:
    return at_most(x, np.finfo(x.dtype).max)


def _rest(x: Array) -> Array:
    """Returns `exp(x - s)`, where `s` is `x` rounded to a whole number of steps."""
    x, lowest = _below_infinity(x), np.finfo(x.dtype).min
    base = jnp.floor(_steps(x)) * Stepped.STEP
    return jnp.exp(x - jnp.where(base < lowest, lowest, base))


def _left_out(peak: Array) -> Array:
    """Returns what a sum with this peak leaves out: 1 if the peak is near 0, or else nothing."""
    return (abs(peak) < 0.5).astype(peak.dtype)


def _merge(merger: Merger, parts: Sequence[_Terms], stacked: Axes) -> _Terms:
    peak = highest((part.peak for part in parts), stacked)
    steps = jnp.floor(_steps(peak))
    reference = lax.expand_dims(steps, stacked)
    terms = (Stepped().weight(_steps(part.peak), reference) * part.excess for part in parts)
    ones = merger.summed((_left_out(part.peak) for part in parts), stacked)
    ones = ones * Stepped().weight(jnp.zeros_like(steps), steps) - _left_out(peak)
    return _Terms(peak, merger.summed(terms, stacked) + ones)


class _InSteps(_LogSumExps, Weighted[LogSumExp]):
    """Scales terms by whole steps of `Stepped.STEP`, so that all its windows share a cell's `exp`.

    The residuals are the peak's steps, and the inverse of the sum.
    """

    def values(self) -> tuple[Array, list[Array]]:
        x = self.cells()
        excess = jnp.where(_left_out(x) > 0, x * expm1_over_x(x), _rest(x))
        cells = _Terms(x, self.merger.computed_once(excess))
        merge = functools.partial(_merge, self.merger)
        peak, excess = self.merger.merged(cells, (-np.inf, 0), merge)
        steps, total = jnp.floor(_steps(peak)), excess + _left_out(peak)
        rounded_off, inverse = excess - (total - _left_out(peak)), _inverse(total)
        values = steps * Stepped.STEP + (jnp.log(total) + rounded_off * inverse)
        return jnp.where(values < peak, peak, values), [_below_infinity(steps), inverse]

    def slope_keys(self) -> tuple[Scale, Array]:
        return Stepped(), _below_infinity(jnp.floor(_steps(self.cells())))

    def slopes(self, steps: Array, inverse: Array, /) -> tuple[Array, Array]:
        return steps, inverse

    def chained(self, derivative: Array) -> Array:
        return times(derivative, _rest(self.cells()))


def formula(job: LogSumExp, *operands: Any) -> Formula[LogSumExp]:
    return (_OfWholeAxes if all(map(is_whole_axis, job.plan)) else _InSteps)(job, *operands)
