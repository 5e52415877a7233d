"""The variance and the standard deviation, by merging means and squared deviations.

A mean is held as its gap below the peak, so data far from zero loses nothing, and flat data has no
variance at all. A standard deviation measures floats in a *unit*, a power of two near the largest
of them, so that no square leaves their range.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import binary_unit, finite, reciprocal
from jaxpool._backends.xla.statistics.formula import Formula
from jaxpool._backends.xla.statistics.merging import Count, counted, each_part, extreme
from jaxpool._dtypes import constant, is_float, mean_dtype
from jaxpool._geometry.counts import as_real
from jaxpool._jobs import Variance
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, Table


class _Moments(NamedTuple):
    peak: Array
    size: Array | None  # the largest magnitude, which sets the unit
    cells: Count
    gap: Array | None  # from the peak down to the mean. None is 0
    squares: Array | None  # of the deviations from the mean


class _Line(NamedTuple):
    """Going forwards, over some cells: `slope = sum(v)` and `level = sum(v * (x - peak) / unit)`.

    Going backwards, the function `level + slope * (x - peak) / unit` of a cell.
    """

    peak: Array
    unit: Array | None
    slope: Array
    level: Array | None


def _difference(high: Array, low: Array, unit: Array | None) -> Array:
    if not is_float(high.dtype):  # exact, though it may not fit a signed integer
        return (high - low).astype(f"u{high.dtype.itemsize}").astype(mean_dtype(high.dtype))
    return high - low if unit is None else high * reciprocal(unit) - low * reciprocal(unit)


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
    peak = extreme(Reduction.MAX, (part.peak for part in parts), stacked)
    unit = _extreme(Reduction.MAX, [part.unit for part in parts], stacked)
    top, common = lax.expand_dims(peak, stacked), _stacked(unit, stacked)

    def level(part: _Line) -> Array:
        rise = part.slope * jnp.where(part.peak == -np.inf, 0, _difference(part.peak, top, common))
        return rise if part.level is None else rise + _restated(part.level, part.unit, common)

    slope = Reduction.SUM.fold((part.slope for part in parts), stacked)
    return _Line(peak, unit, slope, Reduction.SUM.fold(map(level, parts), stacked))


def _height(line: _Line, x: Array) -> Array:
    rise = jnp.where(line.peak == np.inf, 0, _difference(x, line.peak, line.unit))
    return cast(Array, line.level) + line.slope * rise


def _merge_lines_back(parts: Sequence[_Line], stacked: Axes) -> _Line:
    if len(parts) == 1 and not stacked:
        return parts[0]
    peak = extreme(Reduction.MIN, (part.peak for part in parts), stacked)
    unit = _extreme(Reduction.MIN, [part.unit for part in parts], stacked)
    slopes = (_restated(part.slope, _stacked(unit, stacked), part.unit) for part in parts)
    levels = (_height(part, lax.expand_dims(peak, stacked)) for part in parts)
    return _Line(peak, unit, *(Reduction.SUM.fold(each, stacked) for each in (slopes, levels)))


class Variances(Formula[Variance]):
    """The residuals are each window's peak and gap. A root adds its unit, and itself in that."""

    def _cells(self) -> Array:
        if is_float(self.x.dtype):  # so that only an overflow makes a gap infinite
            x = self.x.astype(self.wide)
            x = jnp.where(x == -np.inf, np.nan, x)
        else:  # narrow integers are exact as floats
            x = self.x.astype(self.wide) if self.x.dtype.itemsize < 4 else self.x
        return self.masked(x, constant(Reduction.MAX.identity(x.dtype), x.dtype))

    def _merge(self, parts: Sequence[_Moments], stacked: Axes) -> _Moments:
        peak = extreme(Reduction.MAX, (part.peak for part in parts), stacked)
        sizes = [part.size for part in parts]
        if self.job.is_root and is_float(self.x.dtype) and sizes[0] is None:
            sizes = [jnp.where(part.cells > 0, abs(part.peak), 0) for part in parts]
        size = _extreme(Reduction.MAX, sizes, stacked)
        cells = counted((part.cells for part in parts), parts[0].peak, stacked)
        top, unit = lax.expand_dims(peak, stacked), _stacked(_unit(size), stacked)

        def gap_of(part: _Moments) -> Array:
            gap = _difference(top, part.peak, unit)
            gap = jnp.where(part.cells > 0, gap, 0) if isinstance(part.cells, Array) else gap
            return gap if part.gap is None else gap + _restated(part.gap, _unit(part.size), unit)

        def weighed(part: _Moments, amount: Array) -> Array:
            return amount * as_real(part.cells, self.wide)

        gaps = list(map(gap_of, parts))
        gap = Reduction.SUM.fold(map(weighed, parts, gaps), stacked)
        gap /= jnp.maximum(as_real(cells, self.wide), 1)

        def squares_of(part: _Moments, own: Array) -> Array:
            deviation = own - lax.expand_dims(finite(gap), stacked)
            between, own_unit = weighed(part, deviation * deviation), _unit(part.size)
            if part.squares is None:
                return between
            return between + _restated(_restated(part.squares, own_unit, unit), own_unit, unit)

        squares = Reduction.SUM.fold(map(squares_of, parts, gaps), stacked)
        return _Moments(peak, size, cells, gap, squares)

    def _divisors(self, counts: int | Table) -> Array:
        """0 for a window of too few cells."""
        ddof = constant(min(self.job.ddof, float(np.finfo(self.wide).max)), self.wide)
        return jnp.maximum(as_real(counts, self.wide) - ddof, 0)

    def values(self) -> tuple[Array, list[Array]]:
        x, presence = self._cells(), self.windows.presence(self.mask, self.wide)
        absent = Reduction.MAX.identity(x.dtype), 0, 0, 0, 0
        window = self.windows.merged(_Moments(x, None, presence, None, None), absent, self._merge)
        gap, squares = cast(tuple[Array, Array], window[3:])
        divisors, unit = self._divisors(window.cells), _unit(window.size)
        variance = jnp.where(divisors > 0, squares / divisors, 0)
        peak = jnp.where(divisors > 0, window.peak, 0)
        if not self.job.is_root:
            return variance, [peak, gap]
        root = jnp.where(variance == 0, 0, jnp.sqrt(variance))
        if unit is None:  # integers, which have no derivative
            return root, []
        return root * unit, [peak, gap, unit, root]

    def _factors(self, residuals: Sequence[Array]) -> tuple[Array, Array]:
        """Whether each window has no slope, and else its slope for a deviation of one unit."""
        divisors = self._divisors(self.windows.counts(self.mask, self.wide))
        if self.job.is_root:
            return residuals[-1] == 0, 1 / (divisors * residuals[-1])
        return divisors == 0, 2 / divisors

    def push(self, residuals: Sequence[Array], tangent: Array) -> Array:
        x, gap, (is_flat, factor) = self._cells(), residuals[1], self._factors(residuals)
        units = self.masked(binary_unit(x), 0) if self.job.is_root else None
        line = self.windows.merged(_Line(x, units, tangent, None), (-np.inf, 0, 0, 0), _merge_lines)
        return jnp.where(is_flat, 0, factor * (cast(Array, line.level) + gap * line.slope))

    def pull(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        (peak, gap, *more), (is_flat, factor) = residuals, self._factors(residuals)
        slope, absent = factor * cotangent, (np.inf, 1 / np.finfo(self.wide).tiny, 0, 0)
        line = _Line(peak, more[0] if more else None, slope, slope * gap)
        line = each_part(lambda part, fill: jnp.where(is_flat, fill, part), line, absent)
        line = self.windows.tuning.materialize(line)
        cells = self.windows.merged_back(line, absent, _merge_lines_back)
        return _height(cells, self.x.astype(self.wide))
