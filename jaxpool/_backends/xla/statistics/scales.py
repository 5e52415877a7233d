"""Sums of terms that may lie far outside a float's range, such as `exp(x)` or `x ** p`.

A cell's term is `t(h)`, where `t` grows with the cell's *height* `h`. A `Scale` never computes a
term, only the ratio of two: `weight(h, r) = t(h) / t(r)`.

Forwards, the state `(peak, total)` stands for `total * t(r)`, where `r = reference(peak)`. To add
states, take the reference `R` of the highest peak, so that no weight can overflow:

    sum(total_k * t(r_k)) = sum(total_k * weight(r_k, R)) * t(R)

Backwards, a cell needs `sum(total_w * weight(h, r_w))` over the windows `w` that hold it. With
`R = min(r_w)` the cell's height factors out, so windows merge before any cell is read:

    sum(total_w * weight(h, r_w)) = sum(total_w * weight(R, r_w)) * weight(h, R)
"""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics import floats
from jaxpool._backends.xla.statistics.formula import AnyStatistic, Formula
from jaxpool._backends.xla.statistics.merging import Merger, extreme, summed
from jaxpool._reductions import Reduction
from jaxpool._types import Axes


class Scaled(NamedTuple):
    height: Array
    total: Array | None  # None stands for 1


class Unmerged(Scaled):
    """The state of cells before any merge. Each stands for exactly `total * t(height)`."""


class Scale(abc.ABC):
    absent = -math.inf  # the height of a term of 0

    @abc.abstractmethod
    def weight(self, height: Array, reference: Array) -> Array: ...

    def size(self, height: Array) -> Array:
        return height

    def reference(self, peak: Array) -> Array:
        """Returns a height near `peak` whose term is neither 0 nor infinite."""
        return floats.finite(peak)

    def shift(self, peak: Array, reference: Array) -> Array:
        """Returns the factor that restates a total with this `peak` relative to `reference`."""
        return self.weight(peak, reference)

    def _merge(self, parts: Sequence[Scaled], stacked: Axes) -> Scaled:
        peak = extreme(Reduction.MAX, (self.size(part.height) for part in parts), stacked)
        reference = lax.expand_dims(self.reference(peak), stacked)
        restate = self.weight if isinstance(parts[0], Unmerged) else self.shift
        weights = (restate(part.height, reference) for part in parts)
        terms = (w if p.total is None else w * p.total for p, w in zip(parts, weights, strict=True))
        return Scaled(peak, summed(terms, stacked))

    def sums(self, merger: Merger, heights: Array, factors: Array | None) -> tuple[Array, Array]:
        """Returns each window's peak and total, for the sum of `factors * t(heights)`."""
        cells: Scaled = Unmerged(heights, factors)
        peak, total = merger.merged(cells, (self.absent, 0), self._merge)
        return peak, cast(Array, total)

    def contribution(self, part: Scaled, height: Array) -> Array:
        """Returns what the windows in `part` give `height`. Backwards, infinity marks no window."""
        total = cast(Array, part.total)
        return jnp.where(part.height == np.inf, 0, self.weight(height, part.height) * total)

    def merge_back(self, parts: Sequence[Scaled], stacked: Axes) -> Scaled:
        peak = extreme(Reduction.MIN, (part.height for part in parts), stacked)
        totals = (self.contribution(part, lax.expand_dims(peak, stacked)) for part in parts)
        return Scaled(peak, Reduction.SUM.fold(totals, stacked))


class Stepped(Scale):
    """The scale `t(h) = exp(STEP * floor(h))`, whose references are whole numbers.

    In float32 `exp(-3 * STEP)` is subnormal, so a weight is one of four constants.
    """

    STEP = 32

    def weight(self, height: Array, reference: Array) -> Array:
        if height.dtype == np.float32:
            lower = jnp.where(height >= reference - 2, math.exp(-2 * self.STEP), np.float32(0))
            lower = jnp.where(height >= reference - 1, math.exp(-self.STEP), lower)
        else:
            lower = jnp.exp(self.STEP * (jnp.floor(height) - reference))
        return jnp.where(height < reference, lower, 1)  # also for infinities and NaN

    def contribution(self, part: Scaled, height: Array) -> Array:
        """Skips the test for an absent window, since every weight is finite."""
        return self.weight(height, part.height) * cast(Array, part.total)


class Binary(Scale):
    """The scale `t(h) = 2 ** h`, whose heights are whole numbers."""

    def weight(self, height: Array, reference: Array) -> Array:
        return floats.power_of_two(height - reference)


class _Power(Scale):
    """A scale `t(h) = h ** power`, whose peak is the largest magnitude."""

    absent = 0.0

    def size(self, height: Array) -> Array:
        return abs(height)

    def reference(self, peak: Array) -> Array:
        # A window of zeros gets 1. A tiny reference would overflow its higher derivatives.
        return jnp.where(peak >= np.finfo(peak.dtype).tiny, self.unit(peak), 1)

    def unit(self, peak: Array) -> Array:
        return floats.finite(peak)

    def shift(self, peak: Array, reference: Array) -> Array:
        # A state of zeros has the reference 1, so its weight may overflow, and make its total of 0
        # NaN. Any finite cap prevents that. No other weight comes near this one.
        return jnp.minimum(self.weight(self.reference(peak), reference), 2.0**60)


@dataclasses.dataclass(frozen=True)
class WholePower(_Power):
    """A small whole power. References are powers of two, so opposite terms cancel exactly."""

    power: int
    may_cancel: bool  # whether terms have both signs

    def unit(self, peak: Array) -> Array:
        return floats.binary_unit(peak)

    def weight(self, height: Array, reference: Array) -> Array:
        weight = lax.integer_pow(height * floats.reciprocal(reference), self.power)
        # A fused multiply-add would round only one of two opposite terms.
        return floats.unfused(weight) if self.may_cancel else weight


@dataclasses.dataclass(frozen=True)
class SteepPower(_Power):
    """A power so high that only heights next to the peak count.

    A weight is `exp(power * log1p((h - r) / r))`, since `power` would amplify the error of `h / r`.
    """

    power: float

    def weight(self, height: Array, reference: Array) -> Array:
        per_unit = floats.reciprocal(floats.binary_unit(reference))
        rise = (height - reference) * per_unit / (reference * per_unit)
        return jnp.where(rise < -0.5, 0, jnp.exp(self.power * jnp.log1p(rise)))


class Weighted(Formula[AnyStatistic]):
    """A statistic whose slope factors as `dy_w / dx_i = a_w * weight(h_i, r_w) * b_i`.

    For a tangent `v` and a cotangent `c`, the derivatives are the module's two sums:

        dy_w = a_w * sum over the cells i of w of (b_i * v_i) * weight(h_i, r_w)
        dx_i = b_i * sum over the windows w that hold i of (a_w * c_w) * weight(h_i, r_w)
    """

    @abc.abstractmethod
    def cell_heights(self) -> tuple[Scale, Array]:
        """Returns the scale that defines `weight`, and `h`."""

    @abc.abstractmethod
    def window_factors(self, peak: Array, total: Array, /) -> tuple[Array, Array]:
        """Returns `r` and `a` from the two residuals. Where `a` is 0, even a NaN gives 0."""

    @abc.abstractmethod
    def times_cell_factors(self, derivative: Array) -> Array:
        """Returns `b * derivative`."""

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        scale, heights = self.cell_heights()
        tangent = self.masked(self.times_cell_factors(tangent), 0)
        reference, factor = self.window_factors(*residuals)
        peak, total = scale.sums(self.merger, heights, tangent)
        return jnp.where(factor == 0, 0, factor * scale.shift(peak, reference) * total)

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        reference, factor = self.window_factors(*residuals)
        factor = self.if_filled(factor)
        total = jnp.where(factor == 0, 0, factor * cotangent)
        state, cells = self.before_vjp(Scaled(jnp.where(factor == 0, np.inf, reference), total))
        scale, heights = cells.cell_heights()
        state = self.merger.merged_back(state, (np.inf, 0), scale.merge_back)
        return cells.times_cell_factors(scale.contribution(state, heights))

    def before_vjp(self, state: Scaled) -> tuple[Scaled, Self]:
        """Returns `state`, ready to merge, and this formula, or in a subclass a changed copy."""
        return self.merger.tuning.around_merges(state), self


def times(derivative: Array, slope: Array) -> Array:
    """Returns the product, with `0 * NaN = 0`, so that a cell in no window has no gradient."""
    return derivative * jnp.where((derivative == 0) & ~jnp.isfinite(slope), 0, slope)
