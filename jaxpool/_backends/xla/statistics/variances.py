"""The variance and the standard deviation, by merging means and squared deviations.

A mean is held as an *anchor* `a` less a *gap* `g`. The anchor lies within the range of the cells,
so data far from zero loses no digits, and constant data has a variance of exactly 0. Let part `k`
have `n_k` cells, and squared deviations that add up to `M_k`. Relative to a common anchor `a`, its
gap is `G_k = (a - a_k) + g_k`, and the parts merge as

    n = sum(n_k)        g = sum(n_k * G_k) / n        M = sum(M_k + n_k * (G_k - g) ** 2)

The result is `y = M / d` or its root, where `d = n - ddof`. Deviations add up to 0, so the mean's
own derivative drops out of `dM / dx_i = 2 * (x_i - mean)`, and

    dy / dx_i = f * (x_i - a + g),  where f = 2 / d, or for the root f = 1 / (d * y)

For a tangent `v`, that gives `dy = f * (sum(v * (x - a)) + g * sum(v))`: see `_Tangents`. For a
cotangent, what a window gives its cells is a straight line in `x`, and lines add up: see `Line`.

The anchor is usually the highest cell. But an outlier can lie `n` times as far from the mean as the
other cells do, and rounding so long a gap would cost their slopes a factor of `n` in accuracy. So
the derivatives of a long window are *centred*: their anchor is the rounded mean. Then `g` is so
small that `M = sum(M_k + n_k * G_k ** 2) - n * g ** 2` does not cancel, so one pass can give both.

A standard deviation of floats measures `x - a`, `g` and `y` in a *unit*, a power of two near the
largest cell, so that no square overflows or underflows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.statistics.floats import (
    at_most,
    binary_unit,
    finite,
    reciprocal,
    unfused,
)
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.merging import Count, each_part, extreme, summed
from jaxpool._dtypes import constant, is_float, mean_dtype
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.counts import as_real
from jaxpool._jobs import Job, Variance
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, Table

_MOST_UNCENTRED = 128  # with so many taps, an uncentred float32 slope is still within 1e-5


class _Moments(NamedTuple):
    anchor: Array
    size: Array | None  # the largest magnitude, which sets the unit
    cells: Count
    gap: Array | None  # `g`. None stands for 0
    squares: Array | None  # `M`. None stands for 0


class _Tangents(NamedTuple):
    """Sums over some cells `x` and their tangents `v`.

    A new anchor `b` changes the moment to `sum(v * (x - b)) = moment + (anchor - b) * total`.
    """

    anchor: Array
    unit: Array | None
    cells: Count
    total: Array  # `sum(v)`
    moment: Array | None  # `sum(v * (x - anchor) / unit)`. None stands for 0


class Line(NamedTuple):
    """The gradient `value + slope * (x - anchor) / unit` that some windows give a cell `x`.

    A window with cotangent `c` has `slope = c * f` and `value = slope * g`. To merge lines, add
    their slopes, and their values at one anchor. That must be near their common cells, or the two
    terms would cancel, so the line of least `distance` supplies it. Uncentred anchors lie above
    those cells, and serve as their own `distance`. A centred window's `distance` is its result,
    since none of its cells lies further than `sqrt(M)` from its mean.
    """

    distance: Array
    unit: Array | None
    slope: Array
    value: Array
    centre: Array | None
    area: Array | None = (
        None  # the value at the anchor of an integral of the line, if one is needed
    )

    @property
    def anchor(self) -> Array:
        return self.distance if self.centre is None else self.centre

    def _run(self, x: Array) -> Array:
        return jnp.where(self.anchor == np.inf, 0, difference(x, self.anchor, self.unit))

    def at(self, x: Array) -> Array:
        return self.value + self.slope * self._run(x)

    def area_at(self, x: Array, further: Array | int = 0) -> Array:
        run = jnp.where(self.anchor == np.inf, 0, self._run(x) + further)
        gain = (self.value + self.slope * run / 2) * run
        return cast(Array, self.area) + (gain if self.unit is None else gain * self.unit)


def difference(a: Array, b: Array, unit: Array | None) -> Array:
    if not is_float(a.dtype):  # exact if `a >= b`, though it may not fit a signed integer
        return (a - b).astype(f"u{a.dtype.itemsize}").astype(mean_dtype(a.dtype))
    return a - b if unit is None else a * reciprocal(unit) - b * reciprocal(unit)


def _restated(amount: Array, own: Array | None, unit: Array | None) -> Array:
    """Returns `amount * own / unit`. Without units it returns `amount`."""
    return amount if own is None or unit is None else amount * (own * reciprocal(unit))


def _stacked(array: Array | None, stacked: Axes) -> Array | None:
    return None if array is None else lax.expand_dims(array, stacked)


def _unit(size: Array | None) -> Array | None:
    return None if size is None else binary_unit(size)


def _extreme(reduction: Reduction, arrays: Sequence[Array | None], stacked: Axes) -> Array | None:
    return None if arrays[0] is None else extreme(reduction, cast(list[Array], arrays), stacked)


def _merge_lines(parts: Sequence[Line], stacked: Axes) -> Line:
    distance, centre = extreme(Reduction.MIN, (part.distance for part in parts), stacked), None
    if parts[0].centre is not None:
        lowest = lax.expand_dims(distance, stacked)
        centres = (jnp.where(part.distance > lowest, np.inf, part.anchor) for part in parts)
        centre = extreme(Reduction.MIN, centres, stacked)
    unit = _extreme(Reduction.MIN, [part.unit for part in parts], stacked)
    anchor = lax.expand_dims(distance if centre is None else centre, stacked)
    slopes = (_restated(part.slope, _stacked(unit, stacked), part.unit) for part in parts)
    slope = Reduction.SUM.fold(slopes, stacked)
    value = Reduction.SUM.fold((part.at(anchor) for part in parts), stacked)
    areas = (part.area_at(anchor) for part in parts)
    area = None if parts[0].area is None else Reduction.SUM.fold(areas, stacked)
    return Line(distance, unit, slope, value, centre, area)


def is_centred(job: Job) -> bool:
    """Whether the anchors of `job` are the rounded means, and not the highest cells."""
    taps = math.prod(window.size for window in resolve(job.plan))
    return job.serves_a_derivative and (is_symbolic_dim(taps) or taps > _MOST_UNCENTRED)


class Variances(Formula[Variance]):
    """The residuals are `a`, `g` and `y`. A standard deviation adds the unit of the last two."""

    @property
    def _is_centred(self) -> bool:
        return is_centred(self.job)

    def _cells(self) -> Array:
        if is_float(self.x.dtype):  # `-inf` marks an absent cell, so a real one becomes NaN
            x = self.x.astype(self.wide)
            x = jnp.where(x == -np.inf, np.nan, x)
        else:  # narrow integers are exact as floats
            x = self.x.astype(self.wide) if self.x.dtype.itemsize < 4 else self.x
        return self.masked(x, constant(Reduction.MAX.identity(x.dtype), x.dtype))

    def _anchor(
        self, parts: Sequence[_Moments | _Tangents], stacked: Axes, unit: Array | None = None
    ) -> tuple[Array, Count]:
        """Returns the anchor of all the parts together, and the number of their cells.

        If the mean overflows, the anchor is the highest cell instead. A `unit` prevents that.
        """
        highest = extreme(Reduction.MAX, (part.anchor for part in parts), stacked)
        if isinstance(cells := parts[0].cells, Array):
            cells = Reduction.SUM.fold((cast(Array, part.cells) for part in parts), stacked)
        else:  # the count of each entry along the stacked axes
            entries = math.prod(parts[0].anchor.shape[axis] for axis in stacked)
            cells = sum(part.cells for part in parts) * entries
        if not self._is_centred:
            return highest, cells

        # The mean is `highest - sum(n_k * (highest - a_k)) / n`. XLA may compute it once for each
        # use, so every product is rounded, or the copies could differ.
        def drop(part: _Moments | _Tangents) -> Array:
            top, own = lax.expand_dims(highest, stacked), lax.stop_gradient(part.anchor)
            each = difference(top, own, _stacked(unit, stacked))
            return jnp.where(part.cells > 0, unfused(each * as_real(part.cells, self.wide)), 0)

        fall = unfused(summed(map(drop, parts), stacked) / as_real(cells, self.wide))
        mean = highest - fall if unit is None else (highest * reciprocal(unit) - fall) * unit
        return jnp.where(jnp.isfinite(mean), mean, highest), cells

    def _merge(self, parts: Sequence[_Moments], stacked: Axes) -> _Moments:
        sizes = [part.size for part in parts]
        if self.job.is_root and is_float(self.x.dtype) and sizes[0] is None:
            sizes = [jnp.where(part.cells > 0, abs(part.anchor), 0) for part in parts]
        size = _extreme(Reduction.MAX, sizes, stacked)
        # Along stacked axes each sum is a pass over the input, so the squares do not wait for `g`.
        # That needs the anchor to be the mean.
        corrects_later = self._is_centred and bool(stacked)
        anchor, cells = self._anchor(parts, stacked, _unit(size) if corrects_later else None)
        origin, unit = lax.expand_dims(anchor, stacked), _stacked(_unit(size), stacked)

        def gap_of(part: _Moments) -> Array:
            gap = difference(origin, part.anchor, unit)
            gap = jnp.where(part.cells > 0, gap, 0) if isinstance(part.cells, Array) else gap
            return gap if part.gap is None else gap + _restated(part.gap, _unit(part.size), unit)

        def weighed(part: _Moments, amount: Array) -> Array:
            return amount * as_real(part.cells, self.wide)

        gaps = list(map(gap_of, parts))
        gap = summed(map(weighed, parts, gaps), stacked)
        gap /= jnp.maximum(as_real(cells, self.wide), 1)

        def squares_of(part: _Moments, own: Array) -> Array:
            deviation = own if corrects_later else own - lax.expand_dims(finite(gap), stacked)
            between, own_unit = weighed(part, deviation) * deviation, _unit(part.size)
            if part.squares is None:
                return between
            return between + _restated(_restated(part.squares, own_unit, unit), own_unit, unit)

        squares = summed(map(squares_of, parts, gaps), stacked)
        if corrects_later:
            squares -= at_most(as_real(cells, self.wide) * gap * gap, finite(squares))
        return _Moments(anchor, size, cells, gap, squares)

    def _merge_tangents(self, parts: Sequence[_Tangents], stacked: Axes) -> _Tangents:
        anchor, cells = self._anchor(parts, stacked)
        unit = _extreme(Reduction.MAX, [part.unit for part in parts], stacked)
        origin, common = lax.expand_dims(anchor, stacked), _stacked(unit, stacked)

        def moment(part: _Tangents) -> Array:
            run = jnp.where(part.anchor == -np.inf, 0, difference(part.anchor, origin, common))
            own = 0 if part.moment is None else _restated(part.moment, part.unit, common)
            return part.total * run + own

        total = summed((part.total for part in parts), stacked)
        moments = summed(map(moment, parts), stacked)
        return _Tangents(anchor, unit, cells, total, moments)

    def _divisors(self, counts: int | Table) -> Array:
        """Returns `d`, or 0 for a window of too few cells."""
        ddof = constant(min(self.job.ddof, float(np.finfo(self.wide).max)), self.wide)
        return self.if_filled(jnp.maximum(as_real(counts, self.wide) - ddof, 0))

    def _totals(self) -> Table:
        """Returns `n` for each window."""
        return self.merger.counts(self.mask, self.wide)

    def values(self) -> tuple[Array, list[Array]]:
        x, presence = self._cells(), self.merger.presence(self.mask, self.wide)
        absent = Reduction.MAX.identity(x.dtype), 0, 0, 0, 0
        window = self.merger.merged(_Moments(x, None, presence, None, None), absent, self._merge)
        gap, squares = cast(tuple[Array, Array], window[3:])
        divisors, unit = self._divisors(window.cells), _unit(window.size)
        variance = jnp.where(divisors > 0, squares / divisors, 0)
        anchor = jnp.where(divisors > 0, window.anchor, 0)
        if not self.job.is_root:
            return variance, [anchor, gap, variance]
        root = jnp.where(variance == 0, 0, jnp.sqrt(variance))
        if unit is None:  # integers, which have no derivative
            return root, []
        return root * unit, [anchor, gap, root, unit]

    def _factors(self, residuals: Sequence[Array]) -> tuple[Array, Array]:
        """Returns where the slope is taken to be 0, and `f` for the other windows."""
        divisors = self._divisors(self._totals())
        if self.job.is_root:
            return (residuals[2] == 0) | (divisors == 0), 1 / (divisors * residuals[2])
        return divisors == 0, 2 / divisors

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        (anchor, gap, _, *more), (is_flat, factor) = residuals, self._factors(residuals)
        x = self._cells()
        units = self.masked(binary_unit(x), 0) if self.job.is_root else None
        presence = self.merger.presence(self.mask, self.wide) if self._is_centred else 1
        cells = _Tangents(x, units, presence, tangent, None)
        sums = self.merger.merged(cells, (-np.inf, 0, 0, 0, 0), self._merge_tangents)
        # The values may have been measured from another anchor, and in another unit.
        unit = more[0] if more else None
        gap += difference(sums.anchor, anchor, unit)
        moment = _restated(cast(Array, sums.moment), sums.unit, unit)
        return jnp.where(is_flat, 0, factor * (moment + gap * sums.total))

    def _placed(self, line: Line, gap: Array, result: Array) -> Line:
        """Returns the windows' lines, with the `distance` by which one of them is the anchor."""
        if not self._is_centred:
            return line
        distance = result if line.unit is None else result * line.unit
        return line._replace(distance=distance, centre=line.anchor)

    def _lines(self, residuals: Sequence[Array], cotangent: Array) -> Line:
        """Returns for each cell the sum of the lines of its windows."""
        (anchor, gap, result, *more), (is_flat, factor) = residuals, self._factors(residuals)
        unit, slope = more[0] if more else None, factor * cotangent
        line = self._placed(Line(anchor, unit, slope, slope * gap, None), gap, result)
        absent = np.inf, 1 / np.finfo(self.wide).tiny, 0, 0, np.inf, 0
        line = each_part(lambda part, fill: jnp.where(is_flat, fill, part), line, absent)
        line = self.merger.tuning.around_merges(line)
        return self.merger.merged_back(line, absent, _merge_lines)

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        return self._lines(residuals, cotangent).at(unfused(self.x.astype(self.wide)))
