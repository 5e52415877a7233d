"""The stage for unevenly spaced bins. It gathers in both directions, so no float is scattered."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.stage import Contribution, OffsetRange, Stage, as_offsets, or_zero
from jaxpool._dtypes import constant
from jaxpool._geometry.bins import Bins, FractionalBins
from jaxpool._geometry.positions import along, counting, wrapped
from jaxpool._geometry.windows import MOST_UNROLLED, resized
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Fill, Table

_MOST_TERMS = 2 * MOST_UNROLLED  # more taps or covers are stacked along an axis, and not unrolled


@dataclasses.dataclass(frozen=True)
class Gathering(Stage):
    """Pools an array of rank `ndim` along the axis of `bins`."""

    ndim: int
    bins: Bins
    offset_stride: int  # what one tap adds to an offset

    @property
    def tap_axes(self) -> Axes:
        return (self.bins.axis + 1,) if self.bins.size > _MOST_TERMS else ()

    @property
    def _broadcasts_bins(self) -> bool:
        """Whether the bins are so few that each is broadcast as a cover. A gather transposes."""
        return self.bins.outputs <= MOST_UNROLLED

    @property
    def cover_axes(self) -> Axes:
        return (self.bins.axis + 1,) if self.bins.covers > _MOST_TERMS else ()

    def _counting(self, count: int, terms: int, stacked: Axes) -> Table:
        """Returns `arange(count)` along the axis. Each of `terms` makes a table of it."""
        return along(counting(count, 1 if stacked else terms), self.bins.axis, self.ndim)

    def _count_up(self, count: int, stacked: Axes) -> list[int | Table]:
        """Returns the numbers under `count`: one at a time, or all along the stacked axis."""
        if not stacked:
            return list(range(count))
        return [along(lax.iota(np.int32, count), stacked[0], self.ndim + 1)]

    def _gather(self, x: Array, positions: Table) -> Array:
        """Replaces the pooled axis by that of `positions`, and by its stacked axis if any."""
        axis, shape = self.bins.axis, positions.shape
        stop = axis + 1 + len(shape) - self.ndim
        flat = positions.reshape(*shape[:axis], np.prod(shape[axis:stop]), *shape[stop:])
        taken = jnp.take_along_axis(x, flat, axis, mode="clip", wrap_negative_indices=False)
        return taken.reshape(*taken.shape[:axis], *shape[axis:stop], *taken.shape[axis + 1 :])

    def taps(self, x: Array, fill: Fill) -> list[Array]:
        bins = self.bins
        outputs = self._counting(bins.outputs, bins.size, self.tap_axes)
        starts = _expand(bins.starts(outputs), self.tap_axes)
        sizes = bins.sizes(_expand(outputs, self.tap_axes))
        taps = []
        for tap in self._count_up(bins.size, self.tap_axes):
            cells = self._gather(x, starts + tap * wrapped(bins.dilation))
            if bins.least_size < bins.size and (self.tap_axes or tap >= bins.least_size):
                cells = jnp.where(tap < sizes, cells, constant(fill, x.dtype))
            taps.append(cells)
        return taps

    def tap_ranges(self) -> list[OffsetRange]:
        width = as_offsets(self.offset_stride)
        taps = self._count_up(self.bins.size, self.tap_axes)
        return [OffsetRange(as_offsets(tap) * width, width) for tap in taps]

    def _cover(self, y: Array, outputs: int | Table) -> Array:
        """Gives each cell the entry of `y` that `outputs` names. An int names one for all cells."""
        if not isinstance(outputs, int):
            return self._gather(y, outputs)
        entry = take(y, [Cut(self.bins.axis, outputs, 1)], 0)
        return jnp.broadcast_to(entry, resized(y.shape, {self.bins.axis: self.bins.length}))

    def _offsets_from(self, outputs: int | Table, cells: Table) -> OffsetRange:
        """Returns the offsets that lead to each cell from the bin that `outputs` names for it."""
        bins, last = self.bins, self.bins.outputs - 1
        inside = (
            np.asarray(outputs, np.int32) if isinstance(outputs, int) else outputs.clip(0, last)
        )
        if isinstance(bins, FractionalBins):
            distance = cells - self._cover(bins.every_start, outputs)
        else:
            distance = cells - bins.starts(inside)
        tap = distance // bins.dilation
        held = (outputs == inside) & (distance % bins.dilation == 0) & (tap >= 0)
        held &= tap < bins.sizes(inside)
        width = as_offsets(self.offset_stride)
        return OffsetRange(as_offsets(tap) * width, as_offsets(held) * width)

    def _cover_offsets(self) -> list[tuple[OffsetRange, int | Table]]:
        """Returns for each cover its offsets, and the bin that it takes for each cell."""
        bins, stacked = self.bins, self.cover_axes
        count = bins.outputs if self._broadcasts_bins else bins.covers
        cells = _expand(self._counting(bins.length, count, stacked), stacked)
        if self._broadcasts_bins:
            return [(self._offsets_from(each, cells), each) for each in range(count)]
        first = bins.first_covers(cells)
        covers = [first + lag * bins.cover_stride for lag in self._count_up(count, stacked)]
        return [(self._offsets_from(each, cells), each) for each in covers]

    def spread(
        self, contribution: Contribution, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        terms = [
            or_zero(*contribution(span, *(self._cover(y, outputs) for y in ys)))
            for span, outputs in self._cover_offsets()
        ]
        return reduction.fold(terms, self.cover_axes).astype(dtype)

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        return [
            jnp.where(span.lands, self._cover(y, outputs), constant(fill, y.dtype))
            for span, outputs in self._cover_offsets()
        ]


def _expand(table: Table, stacked: Axes) -> Table:
    is_traced = isinstance(table, Array)
    return jnp.expand_dims(table, stacked) if is_traced else np.expand_dims(table, stacked)
