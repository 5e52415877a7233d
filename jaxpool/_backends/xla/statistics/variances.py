"""The variance and the standard deviation, by merging means and squared deviations.

A mean is held as its gap from an *anchor*. That lies within the range of the cells, so data far
from zero loses nothing, and flat data has no variance at all. It is as near to zero as any cell,
so an outlier costs the others no digits.

A standard deviation measures floats in a *unit*, a power of two near the largest of them, so that
no square leaves their range.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.statistics.floats import binary_unit, finite, reciprocal, unfused
from jaxpool._backends.xla.statistics.formula import Formula, times
from jaxpool._backends.xla.statistics.merging import (
    Count,
    Windows,
    counted,
    each_part,
    extreme,
    selected,
)
from jaxpool._dtypes import constant, is_float, mean_dtype
from jaxpool._geometry.counts import as_real
from jaxpool._jobs import Variance
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, Table


class _Moments(NamedTuple):
    anchor: Array
    size: Array | None  # the largest magnitude, which sets the unit
    cells: Count
    gap: Array | None  # the anchor minus the mean. None is 0
    squares: Array | None  # of the deviations from the mean


class _Line(NamedTuple):
    """Going forwards, `slope = sum(v)` and `level = sum(v * (x - anchor) / unit)` over some cells.

    Going backwards, the function `level + slope * (x - anchor) / unit` of a cell.
    """

    anchor: Array
    unit: Array | None
    slope: Array
    level: Array | None


def _anchor(anchors: Sequence[Array], stacked: Axes) -> Array:
    """Returns the least magnitude, which is negated if all are negative. `-inf` is no cell.

    Wide integers have no gradient, and take the highest, so that their differences need no sign.
    """
    highest = selected(Reduction.MAX, anchors, stacked)
    if not is_float(highest.dtype):
        return highest
    return lax.min(highest, selected(Reduction.MIN, map(abs, anchors), stacked))


def _shared_anchor(anchors: Sequence[Array], stacked: Axes) -> Array:
    """Returns the anchor nearest to the cells that some windows share. 0 is no window.

    No anchor is farther from zero than those cells, and a negative one means that they are too. So
    it is the lowest if any is negative, and else the highest: the order of their unsigned bits.
    """
    dtype = anchors[0].dtype
    bits = (lax.stop_gradient(anchor).view(f"u{dtype.itemsize}") for anchor in anchors)
    return extreme(Reduction.MAX, bits, stacked).view(dtype)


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


def _merge_lines(windows: Windows, parts: Sequence[_Line], stacked: Axes) -> _Line:
    anchor = _anchor([part.anchor for part in parts], stacked)
    unit = _extreme(Reduction.MAX, [part.unit for part in parts], stacked)
    origin, common = lax.expand_dims(anchor, stacked), _stacked(unit, stacked)

    def level(part: _Line) -> Array:
        run = jnp.where(part.anchor == -np.inf, 0, _difference(part.anchor, origin, common))
        rise = part.slope * run
        return rise if part.level is None else rise + _restated(part.level, part.unit, common)

    slope = windows.summed((part.slope for part in parts), stacked)
    return _Line(anchor, unit, slope, windows.summed(map(level, parts), stacked))


def _merge_lines_back(parts: Sequence[_Line], stacked: Axes) -> _Line:
    if len(parts) == 1 and not stacked:
        return parts[0]
    anchor = _shared_anchor([part.anchor for part in parts], stacked)
    unit = _extreme(Reduction.MIN, [part.unit for part in parts], stacked)

    def level(part: _Line) -> Array:
        run = _difference(lax.expand_dims(anchor, stacked), part.anchor, part.unit)
        return cast(Array, part.level) + part.slope * run

    slopes = (_restated(part.slope, _stacked(unit, stacked), part.unit) for part in parts)
    levels = map(level, parts)
    return _Line(anchor, unit, *(Reduction.SUM.fold(each, stacked) for each in (slopes, levels)))


class Variances(Formula[Variance]):
    """The residuals are each window's anchor and gap. A root adds its unit, and its value."""

    def _cells(self) -> Array:
        if is_float(self.x.dtype):  # so that only an overflow makes a gap infinite
            x = self.x.astype(self.wide)
            x = jnp.where(jnp.isinf(x), np.nan, x)
        else:  # narrow integers are exact as floats
            x = self.x.astype(self.wide) if self.x.dtype.itemsize < 4 else self.x
        return self.masked(x, constant(Reduction.MAX.identity(x.dtype), x.dtype))

    def _merge(self, parts: Sequence[_Moments], stacked: Axes) -> _Moments:
        anchor = _anchor([part.anchor for part in parts], stacked)
        sizes = [part.size for part in parts]
        if self.job.is_root and is_float(self.x.dtype) and sizes[0] is None:
            sizes = [jnp.where(part.cells > 0, abs(part.anchor), 0) for part in parts]
        size = _extreme(Reduction.MAX, sizes, stacked)
        cells = counted((part.cells for part in parts), parts[0].anchor, stacked)
        origin, unit = lax.expand_dims(anchor, stacked), _stacked(_unit(size), stacked)

        def gap_of(part: _Moments) -> Array:
            gap = _difference(origin, part.anchor, unit)
            gap = jnp.where(part.cells > 0, gap, 0) if isinstance(part.cells, Array) else gap
            return gap if part.gap is None else gap + _restated(part.gap, _unit(part.size), unit)

        def weighed(part: _Moments, amount: Array) -> Array:
            return amount * as_real(part.cells, self.wide)

        # A variance overflows before these sums do, but sums of both signs would overflow to NaN.
        # So each term is divided first, except in a long sum, where that would take a pass.
        gaps, share = list(map(gap_of, parts)), 1 / jnp.maximum(as_real(cells, self.wide), 1)
        if stacked:
            gap = self.windows.summed(map(weighed, parts, gaps), stacked) * share
        else:
            shares = (weighed(part, share) for part in parts)
            gap = Reduction.SUM.fold(map(jnp.multiply, gaps, shares), ())

        def squares_of(part: _Moments, own: Array) -> Array:
            deviation = own - lax.expand_dims(
                jnp.nan_to_num(gap) if stacked else finite(gap), stacked
            )
            between, own_unit = weighed(part, deviation * deviation), _unit(part.size)
            if part.squares is None:
                return between
            return between + _restated(_restated(part.squares, own_unit, unit), own_unit, unit)

        squares = self.windows.summed(map(squares_of, parts, gaps), stacked)
        return _Moments(anchor, size, cells, gap, squares)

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
        anchor = jnp.where(divisors > 0, window.anchor, 0)
        if not self.job.is_root:
            return variance, [anchor, gap]
        root = jnp.where(variance == 0, 0, jnp.sqrt(variance))
        if unit is None:  # integers, which have no derivative
            return root, []
        return root * unit, [anchor, gap, unit, root]

    def _factors(self, residuals: Sequence[Array]) -> tuple[Array, Array]:
        """Whether each window has no slope, and else its slope for a deviation of one unit."""
        divisors = self._divisors(self.windows.counts(self.mask, self.wide))
        if self.job.is_root:
            return residuals[-1] == 0, 1 / (divisors * residuals[-1])
        return divisors == 0, 2 / divisors

    def push(self, residuals: Sequence[Array], tangent: Array) -> Array:
        x, gap, (is_flat, factor) = self._cells(), residuals[1], self._factors(residuals)
        units = self.masked(binary_unit(x), 0) if self.job.is_root else None
        merge = functools.partial(_merge_lines, self.windows)
        line = self.windows.merged(_Line(x, units, tangent, None), (-np.inf, 0, 0, 0), merge)
        return jnp.where(is_flat, 0, factor * (cast(Array, line.level) + gap * line.slope))

    def pull(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        (anchor, gap, *more), (is_flat, factor) = residuals, self._factors(residuals)
        slope, absent = factor * cotangent, (0, 1 / np.finfo(self.wide).tiny, 0, 0)
        line = _Line(anchor, more[0] if more else None, slope, slope * gap)
        line = each_part(lambda part, fill: jnp.where(is_flat, fill, part), line, absent)
        line = self.windows.tuning.materialize(line)
        cells = self.windows.merged_back(line, absent, _merge_lines_back)
        run = _difference(unfused(self.x.astype(self.wide)), cells.anchor, cells.unit)
        return cast(Array, cells.level) + times(cells.slope, run)
