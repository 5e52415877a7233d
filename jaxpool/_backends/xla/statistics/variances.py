"""The variance and the standard deviation, by merging means and squared deviations.

A mean is held as its gap from an *anchor*. That lies within the range of the cells, so data far
from zero loses nothing, and flat data has no variance at all. The anchor is usually the highest
cell. But an outlier can lie `n` times as far from the mean of `n` cells as the others do, and
rounding so long a gap would cost their slopes a factor of `n` in accuracy. So the derivatives of a
long window are *centred*: their anchor is the rounded mean.

A standard deviation measures floats in a *unit*, a power of two near the largest of them, so that
no square leaves their range.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.statistics.floats import binary_unit, finite, reciprocal, unfused
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.merging import Count, counted, each_part, extreme
from jaxpool._dtypes import constant, is_float, mean_dtype
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.counts import as_real
from jaxpool._jobs import Variance
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, Table

_MOST_UNCENTRED = 128  # taps, with which a float32 slope is still within 1e-5


class _Moments(NamedTuple):
    anchor: Array
    size: Array | None  # the largest magnitude, which sets the unit
    cells: Count
    gap: Array | None  # the anchor minus the mean. None is 0
    squares: Array | None  # of the deviations from the mean


class _Tangents(NamedTuple):
    """Sums of the tangents `v` of some cells `x`."""

    anchor: Array
    unit: Array | None
    cells: Count
    total: Array  # of `v`
    moment: Array | None  # of `v * (x - anchor) / unit`. None is 0


class _Line(NamedTuple):
    """The gradient `level + slope * (x - anchor) / unit` that some windows give a cell `x`.

    Merged lines take the anchor with the lowest `key`, which is the nearest to the cells that they
    share. The key of a centred window is its result. Otherwise the anchor is its own key.
    """

    key: Array
    unit: Array | None
    slope: Array
    level: Array
    centre: Array | None

    @property
    def anchor(self) -> Array:
        return self.key if self.centre is None else self.centre

    def at(self, x: Array) -> Array:
        run = jnp.where(self.anchor == np.inf, 0, _difference(x, self.anchor, self.unit))
        return self.level + self.slope * run


def _difference(a: Array, b: Array, unit: Array | None) -> Array:
    if not is_float(a.dtype):  # exact if `a >= b`, though it may not fit a signed integer
        return (a - b).astype(f"u{a.dtype.itemsize}").astype(mean_dtype(a.dtype))
    return a - b if unit is None else a * reciprocal(unit) - b * reciprocal(unit)


def _restated(amount: Array, own: Array | None, unit: Array | None) -> Array:
    """`amount * own / unit`."""
    return amount if own is None or unit is None else amount * (own * reciprocal(unit))


def _stacked(array: Array | None, stacked: Axes) -> Array | None:
    return None if array is None else lax.expand_dims(array, stacked)


def _unit(size: Array | None) -> Array | None:
    return None if size is None else binary_unit(size)


def _extreme(reduction: Reduction, arrays: Sequence[Array | None], stacked: Axes) -> Array | None:
    return None if arrays[0] is None else extreme(reduction, cast(list[Array], arrays), stacked)


def _merge_lines(parts: Sequence[_Line], stacked: Axes) -> _Line:
    if len(parts) == 1 and not stacked:
        return parts[0]
    key, centre = extreme(Reduction.MIN, (part.key for part in parts), stacked), None
    if parts[0].centre is not None:
        lowest = lax.expand_dims(key, stacked)
        centres = (jnp.where(part.key > lowest, np.inf, part.anchor) for part in parts)
        centre = extreme(Reduction.MIN, centres, stacked)
    unit = _extreme(Reduction.MIN, [part.unit for part in parts], stacked)
    anchor = lax.expand_dims(key if centre is None else centre, stacked)
    slopes = (_restated(part.slope, _stacked(unit, stacked), part.unit) for part in parts)
    slope = Reduction.SUM.fold(slopes, stacked)
    level = Reduction.SUM.fold((part.at(anchor) for part in parts), stacked)
    return _Line(key, unit, slope, level, centre)


class Variances(Formula[Variance]):
    """The residuals are each window's anchor, gap and result. A root adds that result's unit."""

    @property
    def _is_centred(self) -> bool:
        taps = math.prod(window.size for window in resolve(self.job.plan))
        is_long = is_symbolic_dim(taps) or taps > _MOST_UNCENTRED
        return is_long and (self.job.with_residuals or self.job.is_derivative)

    def _cells(self) -> Array:
        if is_float(self.x.dtype):  # `-inf` stands for no cell
            x = self.x.astype(self.wide)
            x = jnp.where(x == -np.inf, np.nan, x)
        else:  # narrow integers are exact as floats
            x = self.x.astype(self.wide) if self.x.dtype.itemsize < 4 else self.x
        return self.masked(x, constant(Reduction.MAX.identity(x.dtype), x.dtype))

    def _anchor(self, parts: Sequence[_Moments | _Tangents], stacked: Axes) -> tuple[Array, Count]:
        """Returns the anchor of all the parts together, and the number of their cells."""
        highest = extreme(Reduction.MAX, (part.anchor for part in parts), stacked)
        cells = counted((part.cells for part in parts), parts[0].anchor, stacked)
        if not self._is_centred:
            return highest, cells

        # XLA may compute the mean once for each use, so every product must be rounded.
        def drop(part: _Moments | _Tangents) -> Array:
            each = lax.expand_dims(highest, stacked) - lax.stop_gradient(part.anchor)
            return jnp.where(part.cells > 0, unfused(each * as_real(part.cells, self.wide)), 0)

        total = self.merger.summed(map(drop, parts), stacked)
        mean = highest - unfused(total / as_real(cells, self.wide))
        return jnp.where(jnp.isfinite(mean), mean, highest), cells

    def _merge(self, parts: Sequence[_Moments], stacked: Axes) -> _Moments:
        anchor, cells = self._anchor(parts, stacked)
        sizes = [part.size for part in parts]
        if self.job.is_root and is_float(self.x.dtype) and sizes[0] is None:
            sizes = [jnp.where(part.cells > 0, abs(part.anchor), 0) for part in parts]
        size = _extreme(Reduction.MAX, sizes, stacked)
        origin, unit = lax.expand_dims(anchor, stacked), _stacked(_unit(size), stacked)

        def gap_of(part: _Moments) -> Array:
            gap = _difference(origin, part.anchor, unit)
            gap = jnp.where(part.cells > 0, gap, 0) if isinstance(part.cells, Array) else gap
            return gap if part.gap is None else gap + _restated(part.gap, _unit(part.size), unit)

        def weighed(part: _Moments, amount: Array) -> Array:
            return amount * as_real(part.cells, self.wide)

        gaps = list(map(gap_of, parts))
        gap = self.merger.summed(map(weighed, parts, gaps), stacked)
        gap /= jnp.maximum(as_real(cells, self.wide), 1)

        def squares_of(part: _Moments, own: Array) -> Array:
            deviation = own - lax.expand_dims(finite(gap), stacked)
            between, own_unit = weighed(part, deviation) * deviation, _unit(part.size)
            if part.squares is None:
                return between
            return between + _restated(_restated(part.squares, own_unit, unit), own_unit, unit)

        squares = self.merger.summed(map(squares_of, parts, gaps), stacked)
        return _Moments(anchor, size, cells, gap, squares)

    def _merge_tangents(self, parts: Sequence[_Tangents], stacked: Axes) -> _Tangents:
        anchor, cells = self._anchor(parts, stacked)
        unit = _extreme(Reduction.MAX, [part.unit for part in parts], stacked)
        origin, common = lax.expand_dims(anchor, stacked), _stacked(unit, stacked)

        def moment(part: _Tangents) -> Array:
            run = jnp.where(part.anchor == -np.inf, 0, _difference(part.anchor, origin, common))
            own = 0 if part.moment is None else _restated(part.moment, part.unit, common)
            return part.total * run + own

        total = self.merger.summed((part.total for part in parts), stacked)
        moments = self.merger.summed(map(moment, parts), stacked)
        return _Tangents(anchor, unit, cells, total, moments)

    def _divisors(self, counts: int | Table) -> Array:
        """0 for a window of too few cells."""
        ddof = constant(min(self.job.ddof, float(np.finfo(self.wide).max)), self.wide)
        return jnp.maximum(as_real(counts, self.wide) - ddof, 0)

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
        """Whether each window has no slope, and else its slope for a deviation of one unit."""
        divisors = self._divisors(self.merger.counts(self.mask, self.wide))
        if self.job.is_root:
            return residuals[2] == 0, 1 / (divisors * residuals[2])
        return divisors == 0, 2 / divisors

    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        (anchor, gap, _, *more), (is_flat, factor) = residuals, self._factors(residuals)
        x = self._cells()
        units = self.masked(binary_unit(x), 0) if self.job.is_root else None
        presence = self.merger.presence(self.mask, self.wide) if self._is_centred else 1
        cells = _Tangents(x, units, presence, tangent, None)
        sums = self.merger.merged(cells, (-np.inf, 0, 0, 0, 0), self._merge_tangents)
        gap += _difference(sums.anchor, anchor, more[0] if more else None)  # they may round apart
        return jnp.where(is_flat, 0, factor * (cast(Array, sums.moment) + gap * sums.total))

    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        (anchor, gap, result, *more), (is_flat, factor) = residuals, self._factors(residuals)
        unit, slope = more[0] if more else None, factor * cotangent
        line = _Line(anchor, unit, slope, slope * gap, None)
        if self._is_centred:
            line = line._replace(key=result if unit is None else result * unit, centre=anchor)
        absent = np.inf, 1 / np.finfo(self.wide).tiny, 0, 0, np.inf
        line = each_part(lambda part, fill: jnp.where(is_flat, fill, part), line, absent)
        line = self.merger.tuning.materialize(line)
        cells = self.merger.merged_back(line, absent, _merge_lines)
        return cells.at(unfused(self.x.astype(self.wide)))
