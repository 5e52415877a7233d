"""The variance and the standard deviation of cells that have weights, in windows or segments.

This builds on `variances.py`, with the total weight `W` in place of the count. So the result is
`y = M / d` or its root, where `M = sum(w * (x - mean) ** 2)` and `d = W - ddof`.

The highest cell is no anchor here, since it may weigh nothing and lie far away. So the anchor `a`
is the rounded mean, and a state holds `W` and its cells' moments about `a`:

    first = sum(w * (x - a)) / s        second = sum(w * (x - a) ** 2) / s

The divisor `s = stop_gradient(W)` only keeps them in range. A new anchor `b` adds `a - b` to each
distance, so states merge by the binomial theorem. In the end,

    M / W = second / (W / s) - (first / (W / s)) ** 2

which does not cancel, because `first` is only the rounding error of `a`. The anchor has no gradient
either, so the moments are polynomials in `x` and `w`. Forward mode thus gives every derivative,
even at a weight of 0. A merge takes only sums, which suits a scatter, so segments come here too.

Reverse mode uses the same residuals and `Line`s as `variances.py`. A cell's gradient is its weight
times its line, `f * (x - mean)`. The gradient in that weight is the line's integral, or *area*:

    dy / dw = f * ((x - mean) ** 2 - M / d) / 2
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import binary_unit, finite, reciprocal, unfused
from jaxpool._backends.xla.statistics.scales import times
from jaxpool._backends.xla.statistics.variances import Line, Variances, difference
from jaxpool._backends.xla.sums import present_cells
from jaxpool._backends.xla.workarounds import barrier
from jaxpool._dtypes import is_float
from jaxpool._geometry.windows import Segments, unpooled_shape
from jaxpool._jobs import Variance
from jaxpool._types import Axes


class _Sums(NamedTuple):
    """The state of some cells: their total `weight`, their number, and their moments."""

    anchor: Array
    weight: Array
    cells: Array
    rest: Array | None  # a whole number to add to the anchor, for integers that a float would round
    size: Array | None = None  # the mean magnitude, which sets the unit of a standard deviation
    first: Array | None = None  # None stands for 0
    second: Array | None = None


def _nonzero(amount: Array) -> Array:
    return lax.stop_gradient(jnp.where(amount == 0, 1, amount))


def _unit(size: Array | None) -> Array | None:
    return None if size is None else binary_unit(_nonzero(size))


class _Origin(NamedTuple):
    """The point that moments are taken about, and the scales that they are measured in."""

    anchor: Array
    rest: Array | None
    unit: Array | None
    scale: Array  # `1 / s`

    def moved(self, distance: Array) -> tuple[Self, Array]:
        """Returns this origin moved by about `distance` units, and by exactly how many."""
        if self.rest is not None:
            return self._replace(rest=jnp.round(distance)), jnp.round(distance)
        anchor = self.anchor + (distance if self.unit is None else distance * self.unit)
        return self._replace(anchor=anchor), difference(anchor, self.anchor, self.unit)


def _moments(part: _Sums, origin: _Origin) -> tuple[Array, Array]:
    """Returns what `part` adds to the first and the second moment about `origin`."""
    anchor, rest, unit, scale = origin
    # A cell may be a product, and this select rounds it, as `unfused` would. XLA would store the
    # result of `unfused`, since every pass would share it.
    run = difference(jnp.where(jnp.isnan(part.anchor - anchor), np.nan, part.anchor), anchor, unit)
    run = finite(run if rest is None else run + (cast(Array, part.rest) - rest))  # 0 * inf is NaN
    first = part.weight * scale * run
    if part.first is None or part.second is None:
        return first, first * run
    share, own = _nonzero(part.weight) * scale, _unit(part.size)
    ratio = 1 if own is None or unit is None else finite(own * reciprocal(unit))
    carried = part.first * share * ratio
    return first + carried, (first + 2 * carried) * run + part.second * share * ratio * ratio


class WeightedVariances(Variances):
    def _split_cells(self) -> tuple[Array, Array | None]:
        """Returns the cells as floats, and what to add to those if they are wide integers."""
        x = self.x
        if is_float(x.dtype) or x.dtype.itemsize < 4:
            return self.masked(x.astype(self.wide), 0), None
        low = x & (2 ** np.finfo(self.wide).nexp - 1)
        return self.masked((x - low).astype(self.wide), 0), self.masked(low.astype(self.wide), 0)

    def _presence(self) -> Array:
        mask = lax.full((1,) * self.x.ndim, True) if self.mask is None else self.mask
        return present_cells(mask, self.job.plan, self.wide)

    def _weights(self) -> Array:
        if self.weights is None:
            return self._presence()
        weights = self.masked(self.weights, 0)
        return jnp.broadcast_to(weights, unpooled_shape(weights.shape, self.job.plan))

    def _totals(self) -> Array:
        """Returns each window's total weight, or NaN if any of its weights is negative."""
        weights = self._weights()
        return self.merger.window_sums(jnp.where(weights < 0, np.nan, weights))

    def _merge_sums(self, parts: Sequence[_Sums], stacked: Axes) -> _Sums:
        """Takes up to four passes over the parts.

        Barriers make each wait for the last, so that they share memory. They also keep XLA from
        computing an anchor again for each use, and rounding it in different ways.
        """
        total = functools.partial(self.merger.summed, stacked=stacked)
        broadcast = functools.partial(jax.tree.map, lambda y: self.merger.broadcast(y, stacked))
        weight, cells = total(part.weight for part in parts), total(part.cells for part in parts)
        scale = 1 / _nonzero(weight)

        def mean(amounts: Iterable[Array], scale: Array) -> Array:
            """Returns a weighted mean, or a plain one where all the weights are 0."""
            scale, evenly = broadcast((scale, jnp.where(weight == 0, 1 / _nonzero(cells), 0)))
            shares = (part.weight * scale + part.cells * evenly for part in parts)
            return lax.stop_gradient(total(map(jnp.multiply, shares, amounts)))

        def moment(order: int, origin: _Origin) -> Array:
            return total(_moments(part, broadcast(origin))[order - 1] for part in parts)

        size = None
        if self.job.is_root and parts[0].rest is None:
            size = mean((abs(p.anchor) if p.size is None else p.size for p in parts), scale)
        size, scale = barrier((size, scale))
        half = mean((part.anchor / 2 for part in parts), scale)  # the mean itself might overflow
        anchor = jnp.where(jnp.isfinite(half), finite(2 * half), np.nan)
        rough = _Origin(anchor, None, _unit(size), scale)
        if parts[0].rest is not None:
            rough = rough._replace(anchor=jnp.round(anchor), rest=jnp.zeros_like(anchor))
        first = moment(1, rough := barrier(rough))
        origin, shift = rough.moved(lax.stop_gradient(first))
        origin, first = barrier((origin, first - shift * (weight * scale)))
        second = moment(2, origin)
        first -= lax.stop_gradient(jnp.where(second == 0, first, 0))  # equal cells leave no error
        return _Sums(origin.anchor, weight, cells, origin.rest, size, first, second)

    def values(self) -> tuple[Array, list[Array]]:
        x, rest = self._split_cells()
        cells = _Sums(x, self._weights(), self._presence(), rest)
        window = self.merger.merged(cells, [0] * len(cells), self._merge_sums, by_sums=True)
        totals = self._totals()
        divisors = self._divisors(totals)
        # This is `W / s`. XLA would turn a division by a quotient into a product that overflows.
        whole, is_empty = window.weight * (1 / _nonzero(window.weight)), divisors == 0
        gap = jnp.where(is_empty, 0, -cast(Array, window.first) / whole)
        variance = cast(Array, window.second) / whole - gap * gap
        variance -= lax.stop_gradient(jnp.minimum(variance, 0))  # this keeps the derivatives at 0
        variance = jnp.where(jnp.isnan(variance) & jnp.isfinite(window.anchor), np.inf, variance)
        variance = variance * (totals / divisors) if self.job.ddof else variance
        variance = jnp.where(is_empty, 0, jnp.where(jnp.isnan(totals), np.nan, variance))
        gap = gap if window.rest is None else gap - window.rest
        kept = [jnp.where(is_empty, 0, window.anchor), gap]
        if not self.job.is_root:
            return variance, [*kept, variance]
        root, unit = jnp.where(variance == 0, 0, jnp.sqrt(variance)), _unit(window.size)
        unit = jnp.ones_like(root) if unit is None else unit
        return root * unit, [*kept, root, unit]

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        name = self.job.along[0]

        def values(moved: Any) -> Array:
            return dataclasses.replace(self, **{name: moved}).values()[0]

        point = getattr(self, name).astype(self.wide)
        return cast(Array, jax.jvp(values, (point,), (tangent,))[1])

    def _placed(self, line: Line, gap: Array, result: Array) -> Line:
        """Makes the steepest of a cell's lines supply the anchor that they are added at.

        The error of moving another line there is then a rounding of the steepest one's term.
        """
        unit = 1 if line.unit is None else line.unit
        line = line._replace(distance=-abs(line.slope) / unit, centre=line.anchor)
        if self.job.along[0] == "x":
            return line
        variance = result * result if self.job.is_root else result
        return line._replace(area=line.slope * (gap * gap - variance) / 2 * unit)

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        lines, (x, rest) = self._lines(residuals, cotangent), self._split_cells()
        x = unfused(x)
        if self.job.along[0] == "weights":
            return lines.area_at(x, 0 if rest is None else rest)
        if self.weights is None:
            return lines.at(x)
        weights, heights = self._weights(), lines.at(x)
        return times(jnp.where(weights == 0, finite(heights), heights), weights)


def formula(job: Variance, *operands: Any) -> Variances:
    *_, weights, _filled = operands
    is_plain = weights is None and not isinstance(job.plan[0], Segments)
    return (Variances if is_plain else WeightedVariances)(job, *operands)
