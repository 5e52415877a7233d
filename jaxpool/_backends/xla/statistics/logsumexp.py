"""Log-sum-exp, with one `exp` for each cell in either direction.

For any shift `s`, and with `T = sum(exp(x - s))`:

    y = log(sum(exp(x))) = s + log(T)        dy / dx_i = exp(x_i - y) = exp(x_i - s) / T

An `s` near the peak keeps `T` in range. If `T` is near 1, rounding it would lose the digits of its
logarithm, so both formulas add up the *excess* `T - 1` instead. Infinite cells count as equal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import at_most, expm1_over_x
from jaxpool._backends.xla.statistics.formula import Formula, statistic
from jaxpool._backends.xla.statistics.merging import highest, summed
from jaxpool._backends.xla.statistics.scales import Scale, Stepped, Weighted, times
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._geometry.windows import Segments, is_whole_axis
from jaxpool._jobs import LogSumExp, Softmax
from jaxpool._reductions import Reduction
from jaxpool._types import Axes


class _LogSumExps(Formula[LogSumExp]):
    def cells(self) -> Array:
        return self.masked(self.x.astype(self.wide), -np.inf)


def _inverse(total: Array) -> Array:
    return jnp.where(total == 0, 0, 1 / total)


class _InOnePiece(_LogSumExps):
    """Takes the peak for `s`, so that its term is exactly 1. The residuals are `s` and `1 / T`.

    It serves whole axes and segments, where each cell has one window.
    """

    def _sum(self, terms: Array) -> Array:
        return self.merger.reduced(terms, Reduction.SUM)

    def _terms(self, peak: Array) -> Array:
        x, peak = self.cells(), self.merger.broadcast(peak)
        return jnp.where(x == np.inf, 1, jnp.exp(at_most(x, peak) - peak))

    def _ones(self, peak: Array) -> Array:
        return (self.cells() == self.merger.broadcast(peak)).astype(self.wide)

    def values(self) -> tuple[Array, list[Array]]:
        peak = self.merger.reduced(self.cells(), Reduction.MAX)
        reference = jnp.where(peak == -np.inf, 0, peak)
        reference, ties = self.merger.in_turn((reference, self._sum(self._ones(reference)) - 1))
        excess = self._sum(self._terms(reference) - self._ones(reference)) + ties
        reference, excess = self.merger.in_turn((reference, excess))
        return peak + jnp.log1p(excess), [reference, _inverse(excess + 1)]

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        peak, factor = residuals
        return jnp.where(factor == 0, 0, factor * self._sum(self._terms(peak) * tangent))

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        peak, factor = residuals
        factor = jnp.where(factor == 0, 0, factor * cotangent)
        peak, factor = self.merger.tuning.materialize((peak, factor))
        gradient = self._terms(peak) * self.merger.broadcast(factor)
        if self.filled is None:
            return gradient
        return jnp.where(self.merger.broadcast(self.filled), gradient, 0)


class _Terms(NamedTuple):
    peak: Array
    excess: Array  # `T - _left_out(peak)`


def _steps(x: Array) -> Array:
    """Returns a height whose floor is `k(x)`, the nearest whole number of steps to `x`."""
    return lax.stop_gradient(x) / Stepped.STEP + 0.5


def _below_infinity(x: Array) -> Array:
    return at_most(x, np.finfo(x.dtype).max)


def _rest(x: Array) -> Array:
    """Returns `exp(x - STEP * k(x))`, which is within a factor `exp(STEP / 2)` of 1."""
    x, lowest = _below_infinity(x), np.finfo(x.dtype).min
    base = jnp.floor(_steps(x)) * Stepped.STEP
    return jnp.exp(x - jnp.where(base < lowest, lowest, base))


def _left_out(peak: Array) -> Array:
    """Returns what a sum with this peak leaves out: 1 if the peak is near 0, or else nothing."""
    return (abs(peak) < 0.5).astype(peak.dtype)


def _merge(parts: Sequence[_Terms], stacked: Axes) -> _Terms:
    """Adds up the parts. Those that left a 1 out all have `k = 0`, so those ones weigh the same."""
    peak = highest((part.peak for part in parts), stacked)
    steps = jnp.floor(_steps(peak))
    reference = lax.expand_dims(steps, stacked)
    terms = (Stepped().weight(_steps(part.peak), reference) * part.excess for part in parts)
    ones = summed((_left_out(part.peak) for part in parts), stacked)
    ones = ones * Stepped().weight(jnp.zeros_like(steps), steps) - _left_out(peak)
    return _Terms(peak, summed(terms, stacked) + ones)


class _InSteps(_LogSumExps, Weighted[LogSumExp]):
    """Takes `s = STEP * k(peak)`, so that all the windows that hold a cell share its `exp`:

        exp(x - s) = exp(STEP * (k(x) - k(peak))) * _rest(x)

    The first factor is a weight of `Stepped`. The residuals are `k(peak)` and `1 / T`.
    """

    def values(self) -> tuple[Array, list[Array]]:
        x = self.cells()
        excess = jnp.where(_left_out(x) > 0, x * expm1_over_x(x), _rest(x))
        cells = _Terms(x, self.merger.computed_once(excess))
        peak, excess = self.merger.merged(cells, (-np.inf, 0), _merge)
        steps, total = jnp.floor(_steps(peak)), excess + _left_out(peak)
        rounded_off, inverse = excess - (total - _left_out(peak)), _inverse(total)
        # To first order, `log(total + rounded_off) = log(total) + rounded_off / total`.
        values = steps * Stepped.STEP + (jnp.log(total) + rounded_off * inverse)
        return jnp.where(values < peak, peak, values), [_below_infinity(steps), inverse]

    def cell_heights(self) -> tuple[Scale, Array]:
        return Stepped(), _below_infinity(jnp.floor(_steps(self.cells())))

    def window_factors(self, steps: Array, inverse: Array, /) -> tuple[Array, Array]:
        return steps, inverse

    def times_cell_factors(self, derivative: Array) -> Array:
        return times(derivative, _rest(self.cells()))


def formula(job: LogSumExp, *operands: Any) -> Formula[LogSumExp]:
    is_whole = isinstance(job.plan[0], Segments) or all(map(is_whole_axis, job.plan))
    return (_InOnePiece if is_whole else _InSteps)(job, *operands)


def softmax(tuning: Tuning, job: Softmax, x: Array, **operands: Array) -> list[Array]:
    """The kernel of `Softmax`, which is the gradient of the sum of all the log-sum-exps."""
    gradient = LogSumExp(job.name, job.plan, along=("x",), transposed=True)
    ones = lax.full((1,) * x.ndim, 1, x.dtype)
    y = statistic(formula, tuning, gradient, x, directions=[ones], **operands)
    return tuning.materialize(y)  # or its derivative would compute it again, several times
