"""The stage for a single window that holds whole axes: a plain reduction, or a broadcast."""

import dataclasses
import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.stage import Contribution, OffsetRange, Stage, as_offsets, or_zero
from jaxpool._geometry.bins import Bins
from jaxpool._geometry.positions import along
from jaxpool._geometry.windows import resized
from jaxpool._reductions import Reduction, whole_sums
from jaxpool._types import Axes, DType, Fill


@dataclasses.dataclass(frozen=True)
class Whole(Stage):
    """Pools an array of rank `ndim` along all the axes of `bins` at once."""

    ndim: int
    bins: tuple[Bins, ...]
    offset_strides: tuple[int, ...]  # what one cell along each axis adds to an offset

    @property
    def tap_axes(self) -> Axes:
        return tuple(axis + rank + 1 for rank, axis in enumerate(sorted(b.axis for b in self.bins)))

    def _stack(self, x: Array) -> Array:
        return lax.expand_dims(x, [axis - 1 for axis in self.tap_axes])

    def _offsets(self) -> Array:
        cells = (along(lax.iota(np.uint32, b.length), b.axis, self.ndim) for b in self.bins)
        strides = map(as_offsets, self.offset_strides)
        return functools.reduce(jnp.add, map(jnp.multiply, cells, strides))

    def taps(self, x: Array, fill: Fill) -> list[Array]:
        return [self._stack(x)]

    def tap_ranges(self) -> list[OffsetRange]:
        return [OffsetRange(self._stack(self._offsets()), as_offsets(self.offset_strides[-1]))]

    def reduce(self, x: Array, reduction: Reduction) -> Array:
        axes = tuple(bins.axis for bins in self.bins)
        if reduction is Reduction.SUM:
            return whole_sums(x, axes)
        return lax.expand_dims(reduction.fold([x], axes), axes)

    def spread(
        self, contribution: Contribution, ys: Sequence[Array], reduction: Reduction, dtype: DType
    ) -> Array:
        span = OffsetRange(self._offsets(), as_offsets(self.offset_strides[-1]))
        return or_zero(*contribution(span, *(self.covers(y, 0)[0] for y in ys))).astype(dtype)

    def covers(self, y: Array, fill: Fill) -> list[Array]:
        return [jnp.broadcast_to(y, resized(y.shape, {b.axis: b.length for b in self.bins}))]
