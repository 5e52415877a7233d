"""Norms and power means (GeM): `y = (S / n) ** (1 / p)`, where `S = sum(x ** p)`.

For a norm `n` is 1, and for a mean it counts the cells. For PyTorch's norm it is the fraction of
the taps that have a cell. Differentiating `log(y) = log(S / n) / p` gives

    dy / dx_i = (y / x_i) * x_i ** p / S = (x_i / y) ** (p - 1) / n
    dy / dp = (y / p) * (sum(x ** p * log(x)) / S - log(y))

Here `x` is a cell after `abs`, or after a mean's lower bound `eps`.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics import floats, scales
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.scales import Binary, Scale, Scaled, Weighted
from jaxpool._geometry.counts import as_real, real_cells
from jaxpool._geometry.windows import Window
from jaxpool._jobs import Norm, Power, PowerMean
from jaxpool._types import Table

_MOST_MULTIPLIED = 16  # the highest whole power that is taken by multiplication
_LEAST_STEEP = 1024  # the lowest power that `SteepPower` takes
_MOST_POWER = 2.0**16  # for an array `p`. Past this, float32 cannot hold a term's exponent
_LEAST_POWER = 1e-20  # at this power, the norm of two cells already overflows
_LOG_INFINITY = 1e25  # finite, so that 0 times it is 0


def _is_multiplied(p: float | None) -> bool:
    return p is not None and p.is_integer() and p <= _MOST_MULTIPLIED


class _Powers(Weighted[Power]):
    """Holds what both formulas do to the cells before the power, and to the sum after it."""

    @property
    def _is_odd(self) -> bool:
        """Whether a negative cell has a negative term."""
        job = self.job
        return isinstance(job, Norm) and job.like_torch and cast(float, job.p) % 2 == 1

    @property
    def _keeps_signs(self) -> bool:
        """Whether `abs` can be skipped, which would lose the higher derivatives at 0."""
        p = self.job.p
        return _is_multiplied(p) and (self._is_odd or cast(float, p) % 2 == 0)

    @property
    def _floor(self) -> Array:
        eps = min(cast(PowerMean, self.job).eps, float(np.finfo(self.wide).max))
        return lax.full((), eps, self.wide)

    def cells(self) -> Array:
        job, x = self.job, self.x.astype(self.wide)
        if not isinstance(job, Norm):
            return jnp.maximum(x, self._floor)
        if job.like_torch and not cast(float, job.p).is_integer():
            return jnp.where(x == -np.inf, np.inf, jnp.where(x < 0, np.nan, x))  # as C's `pow`
        return x if self._keeps_signs else abs(x)

    def signed(self, terms: Array | None) -> Array | None:
        """Restores the signs that `cells` dropped from an odd power. None stands for 1."""
        if self._keeps_signs or not self._is_odd:
            return terms
        x = self.x.astype(self.wide)
        signs = jnp.where(jnp.isinf(x), x, jnp.sign(x))  # infinities must not cancel
        return self.masked(signs if terms is None else signs * terms, 0)

    def mean(self, total: Array) -> Array:
        """Returns `total / n`."""
        mean = _over(total, self.counts())
        has_root = self._is_odd and self.job.p != 1
        return jnp.where(mean == -np.inf, np.inf, mean) if has_root else mean  # as C's `pow`

    def times_cell_factors(self, derivative: Array) -> Array:
        if isinstance(self.job, PowerMean):
            return jnp.where(self.x.astype(self.wide) < self._floor, 0, derivative)
        if self._keeps_signs or self._is_odd:
            return derivative
        x = self.x.astype(self.wide)
        return jnp.where(x == 0, 0, jnp.where(x < 0, -derivative, derivative))

    def counts(self) -> Table | None:
        """Returns `n`, or None for 1."""
        job, real = self.job, self.wide
        if not isinstance(job, Norm):
            return jnp.maximum(self.merger.counts(self.mask, real), 1)
        if not job.like_torch:
            return None
        taps = math.prod(w.size if isinstance(w, Window) else w.length for w in job.plan)
        return as_real(real_cells(job.plan, self.x.ndim, real), real) / as_real(taps, real)


def _over(total: Array, counts: Table | None) -> Array:
    return total if counts is None else total / counts


class _OfRatios(_Powers):
    """Raises `x / u` to the power, where `u` is the reference of the window's peak.

    With `m = sum((x / u) ** p) / n`, the result is `y = u * m ** (1 / p)`, and so
    `dy / dx_i = (m ** (1 / p - 1) / n) * (x_i / u) ** (p - 1)`.
    """

    @property
    def _power(self) -> float:
        return min(cast(float, self.job.p), float(np.finfo(self.wide).max))

    def _scale(self, power: float) -> Scale:
        if _is_multiplied(self.job.p):
            return scales.WholePower(int(power), may_cancel=self._is_odd and power % 2 == 1)
        return scales.SteepPower(power)

    def _is_flat(self, peak: Array, total: Array) -> Array:
        """Returns where the result and its slope are 0. With `p = 1`, only zeros are flat."""
        return (total == 0) & (peak == 0) if self._power == 1 else total == 0

    def values(self) -> tuple[Array, list[Array]]:
        p, scale = self._power, self._scale(self._power)
        peak, total = scale.sums(self.merger, self.masked(self.cells(), 0), self.signed(None))
        unit, mean = scale.reference(peak), self.mean(total)
        if p <= 2:
            values = unit * (mean if p == 1 else jnp.sqrt(mean))
        else:  # relative to the peak itself, so that the norm of one cell is exactly that cell
            top = floats.finite(peak)
            values = top * jnp.exp(jnp.log(mean / scale.weight(top, unit)) / p)
        if isinstance(self.job, PowerMean):  # rounding must not take a mean past the largest float
            values = jnp.where((values == np.inf) & (total < np.inf), peak, values)
        return jnp.where(self._is_flat(peak, total), 0, values), [peak, total]

    def cell_heights(self) -> tuple[Scale, Array]:
        return self._scale(self._power - 1), self.masked(self.cells(), 0)

    def window_factors(self, peak: Array, total: Array) -> tuple[Array, Array]:
        counts = self.counts()
        p, factor = self._power, _over(jnp.ones_like(total), counts)
        unit, mean = self._scale(p).reference(peak), _over(total, counts)
        if p != 1:
            factor *= lax.rsqrt(mean) if p == 2 else jnp.exp(jnp.log(mean) * (1 / p - 1))
        return unit, jnp.where(self._is_flat(peak, total), 0, factor)


class _OfLogarithms(_Powers):
    """Takes each cell's power once, in a form that has a float's digits and cannot overflow.

    Write `x = 2 ** e * f`, and let `k` be the whole number nearest to `p * e + p * log2(f)`. Then
    `x ** p = 2 ** k * rest` with `rest` near 1, and a `Binary` sum is `S = 2 ** peak * total`.
    With `E` the whole number nearest to `peak / p`, the root is

        y = 2 ** E * exp(L),  where  L = ((peak - p * E) * log(2) + log(total / n)) / p

    Write `exp(L) = 2 ** F * g`. The slope `(y / x) * x ** p / S` then has `Weighted`'s form:

        dy / dx = (g / total) * 2 ** ((k - e) - (peak - E - F)) * (rest / f)

    Near `p = 0` every term is near 1, so a mean adds up `(x ** p - 1) / p`, which tends to
    `log(x)`. If `m` is the mean of those, `S = n * (1 + p * m)` and `L = log1p(p * m) / p`.
    """

    @property
    def _power(self) -> Array:
        if self.p is None:
            return lax.full((), max(cast(float, self.job.p), _LEAST_POWER), self.wide)
        return jnp.clip(self.p, -_MOST_POWER, _MOST_POWER)

    def _near_zero(self, then: Array, otherwise: Array) -> Array:
        if self.p is None:
            return otherwise
        return jnp.where(abs(self.p) < PowerMean.NEAR_ZERO, then, otherwise)

    def _times_power(self, exponent: Array) -> tuple[Array, Array]:
        """Returns `p * exponent` as a large part, which is exact, and a small one."""
        leading = floats.leading(self._power)
        return leading * exponent, (self._power - leading) * exponent

    def _parts(self) -> tuple[Array, Array, Array]:
        """Returns `e`, `f` and `log(f)` for each cell."""
        x = self.cells()
        mantissa = x * floats.reciprocal(floats.binary_unit(x))
        logs = jnp.where(mantissa == np.inf, _LOG_INFINITY, jnp.log(mantissa))
        return floats.exponent(x), mantissa, jnp.where(mantissa == 0, -_LOG_INFINITY, logs)

    def _split(self, exponent: Array, logs: Array) -> tuple[Array, Array]:
        """Returns `k` and `log(rest)`, from `e` and `log(f)`."""
        large, small = self._times_power(exponent)
        fraction = large - floats.nearest(large) + small + self._power * (logs / math.log(2))
        carry = floats.nearest(fraction)
        return floats.nearest(large) + carry, (fraction - carry) * math.log(2)

    def _root_in_parts(self, peak: Array, mean: Array) -> tuple[Array, Array]:
        """Returns `E` and `L`."""
        p, info = self._power, np.finfo(self.wide)
        quotient = self._near_zero(peak, peak / p)
        exponent = jnp.clip(floats.nearest(quotient), info.minexp, -info.minexp)
        large, small = self._times_power(exponent)
        logs = ((peak - large - small) * math.log(2) + jnp.log(mean)) / p
        excess = p * mean
        near = mean * floats.log1p_over_x(excess)
        far = jnp.log1p(jnp.where(excess < -1, -1, excess)) / p
        return exponent, self._near_zero(jnp.where(abs(excess) < 1 / 8, near, far), logs)

    def _root(self, peak: Array, mean: Array) -> Array:
        (exponent, logs), info = self._root_in_parts(peak, mean), np.finfo(self.wide)
        half = jnp.exp(logs / 2)  # `exp(logs)` may be out of range where `y` is not
        values = floats.power_of_two(exponent) * half * half
        if isinstance(self.job, PowerMean):  # rounding must not take a mean past the largest float
            values = jnp.where((values == np.inf) & (logs < info.maxexp), info.max, values)
        return jnp.where((peak == info.min) & (mean == 0) | (values == 0), 0, values)

    def _terms(self) -> tuple[Array, Array]:
        """Returns `k` and `rest` for each cell, or near `p = 0` zeros and `(x ** p - 1) / p`."""
        p, (exponent, _, logs) = self._power, self._parts()
        heights, log_rests = self._split(exponent, logs)
        logs += exponent * math.log(2)
        rests = jnp.exp(self._near_zero(p * logs, log_rests))
        is_short = abs(p * logs) < 0.5
        growth = jnp.where(is_short, logs * floats.expm1_over_x(p * logs), (rests - 1) * (1 / p))
        heights = self.masked(self._near_zero(jnp.zeros_like(heights), heights), -np.inf)
        return heights, cast(Array, self.signed(self.masked(self._near_zero(growth, rests), 0)))

    def values(self) -> tuple[Array, list[Array]]:
        peak, total = Binary().sums(self.merger, *self.merger.tuning.materialize(self._terms()))
        peak = floats.finite(peak)
        return self._root(peak, self.mean(total)), [peak, total]

    def along_p(self, residuals: Sequence[Array]) -> Array:
        """Returns `dy / dp`, by the chain rule through `total`, with `k` and `peak` held fixed.

        The derivative of `rest` is `rest * log(x)`, so that of `total` is one more `Binary` sum.
        Forward mode through the code for `p` near 0 avoids the cancellation in the closed form.
        """

        def terms(p: Array) -> tuple[Array, Array]:
            return dataclasses.replace(self, p=p)._terms()

        def root(p: Array, total: Array) -> Array:
            return dataclasses.replace(self, p=p)._root(peak, self.mean(total))

        (peak, total), p = residuals, cast(Array, self.p)
        (heights, _), (_, slopes) = jax.jvp(terms, (p,), (lax.full_like(p, 1),))
        _, growth = Binary().sums(self.merger, *self.merger.tuning.materialize((heights, slopes)))
        return cast(Array, jax.jvp(root, (p, total), (lax.full_like(p, 1), growth))[1])

    def before_vjp(self, state: Scaled) -> tuple[Scaled, Self]:
        """Adds an opaque 0 to `x`, or XLA would keep four arrays from the forward pass."""
        state, zero = self.merger.tuning.materialize((state, lax.full((), 0, self.wide)))
        return state, dataclasses.replace(self, x=self.x.astype(self.wide) + zero)

    def cell_heights(self) -> tuple[Scale, Array]:
        exponent, _, logs = self._parts()
        return Binary(), self.masked(self._split(exponent, logs)[0] - exponent, -np.inf)

    def times_cell_factors(self, derivative: Array) -> Array:
        exponent, mantissa, logs = self._parts()
        rests = jnp.where(mantissa == 0, 0, jnp.exp(self._split(exponent, logs)[1]) / mantissa)
        return super().times_cell_factors(scales.times(derivative, rests))

    def window_factors(self, peak: Array, total: Array) -> tuple[Array, Array]:
        counts = self.counts()
        exponent, logs = self._root_in_parts(peak, _over(total, counts))
        rest, is_empty = jnp.exp(logs), (peak == np.finfo(self.wide).min) & (total == 0)
        if self.p is not None:
            total = self._near_zero(self.p * total + cast(Array, counts), total)
        factor = rest * floats.reciprocal(floats.binary_unit(rest)) / total
        is_flat = is_empty | (rest == 0) | (rest == np.inf)
        return peak - exponent - floats.exponent(rest), jnp.where(is_flat, 0, factor)


def formula(job: Power, *operands: Any) -> Formula[Power]:
    is_steep = job.p is not None and job.p >= _LEAST_STEEP
    return (_OfRatios if is_steep or _is_multiplied(job.p) else _OfLogarithms)(job, *operands)
