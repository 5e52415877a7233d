"""Finds where the samples of `RegionAverage` fall along one axis, and the weight of each tap.

At a fixed ratio, a tap is one of the two cells beside a sample. At the default ratio, samples are
at most a cell apart and may be very many, so a tap is a cell of the map, with the weight of all the
samples near it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.fusion import plain_barrier
from jaxpool._backends.xla.regions.boxes import Extent
from jaxpool._backends.xla.workarounds import barrier
from jaxpool._jobs import RegionAverage

_LARGEST = 2.0**50  # the square of a box's length must not overflow
_FAR = 2.0**12  # measured from this far off the map, a sample's position would lose its fraction
# The samples to try for each cell. A cell weighs those in a span of 2, and if a bin has four or
# more, they are over 3/4 apart.
_NEAR_A_CELL = 4


class Samples(NamedTuple):
    """Sample `q` of a box lies at `start + (q + 0.5) * width / total`.

    Each array is `(groups, boxes, 1, 1)`, to broadcast against taps and then bins.
    """

    start: Array
    width: Array
    total: Array
    per_bin: Array
    first: Array  # the number of the first sample in `first_bin`: 0, unless `start` was moved
    first_bin: Array  # 0, or the count of bins if the samples are numbered from the box's end
    length: Array  # of the map

    def _position(self, q: Array) -> tuple[Array, Array]:
        """Returns where sample `q` lies, clamped to the map, and whether it is near the map.

        Products decide whether it lies on a cell or on a limit, since a quotient may be inexact.
        """
        offset, halves = (2 * q + 1) * self.width, 2 * self.total

        def offset_of(position: Array | int) -> Array:
            return (position - self.start) * halves

        position = self.start + offset / jnp.maximum(halves, 1)
        cell = jnp.round(position)
        position = jnp.where(offset == offset_of(cell), cell, position)
        counts = (offset_of(-1) <= offset) & (offset <= offset_of(self.length))
        return jnp.clip(position, 0, self.length - 1), counts

    def _of_bins(self, bins: int) -> tuple[Array, Array]:
        """Returns the number of each bin's first sample, and of the sample after its last."""
        edges = lax.broadcasted_iota(self.start.dtype, (1, 1, 1, bins), 3) - self.first_bin
        return self.first + edges * self.per_bin, self.first + (edges + 1) * self.per_bin

    def cells_beside(self, bins: int, taps: Array) -> tuple[Array, Array]:
        """Returns the cell and the weight of `taps` in each bin, at a fixed ratio.

        A sample's cells are the nearest even one and the nearest odd one. XLA may round a position
        differently for each use, and that then changes only a cell with no weight.
        """
        sample, parity = (part.astype(self.start.dtype) for part in (taps >> 1, taps & 1))
        position, counts = self._position(self._of_bins(bins)[0] + sample)
        cell = 2 * jnp.round((position - parity) / 2) + parity
        weight = _bilinear_weight(position, counts, cell) / self.per_bin
        return jnp.clip(cell, 0, self.length - 1).astype(np.int32), weight

    def cells_under(self, bins: int) -> tuple[Array, Array]:
        """Returns each bin's first cell at the default ratio, and the most cells that a bin has."""
        first, stop = self._of_bins(bins)
        low = barrier(jnp.floor(self._position(first)[0]))  # one rounding for both uses
        cells = jnp.where(self.per_bin > 0, jnp.ceil(self._position(stop - 1)[0]) - low + 1, 0)
        return low, cells.max((2, 3)).astype(np.int32)

    def weight_of(self, bins: int, cell: Array) -> Array:
        """Returns the weight of `cell` in each bin, at the default ratio."""
        first, stop = self._of_bins(bins)
        density = self.total / jnp.where(self.per_bin > 0, self.width, 1)
        earliest = jnp.maximum(jnp.floor((cell - 1 - self.start) * density - 0.5), first)

        @jax.vmap
        def weights(later: Array) -> Array:
            position, counts = self._position(earliest + later)
            return _bilinear_weight(position, counts & (earliest + later < stop), cell)

        return weights(lax.iota(cell.dtype, _NEAR_A_CELL)).sum(0) / jnp.maximum(self.per_bin, 1)


def _bilinear_weight(position: Array, counts: Array, cell: Array) -> Array:
    return jnp.where(counts, jnp.maximum(1 - abs(position - cell), 0), 0)


def _rounded_up(width: Array, bins: int) -> Array:
    """Returns `ceil(width / bins)`, however the division rounds."""
    nearest = jnp.round(width / bins)
    return jnp.where(nearest * bins < width, nearest + 1, nearest)


def samples_of(job: RegionAverage, extent: Extent, bins: int) -> Samples:
    low, high, length = jax.tree.map(lambda a: a[..., None, None], extent.within(_LARGEST))
    start, end = (low - 0.5, high - 0.5) if job.aligned else (low, high)
    start, end = plain_barrier((start, end))  # or XLA would cancel the halves
    width = end - start if job.aligned else jnp.maximum(end - start, 1)
    zeros, length = jnp.zeros_like(start), length.astype(start.dtype)
    if job.sampling_ratio:
        per_bin = jnp.full_like(start, job.sampling_ratio)
        return Samples(start, width, per_bin * bins, per_bin, zeros, zeros, length)
    per_bin = jnp.maximum(_rounded_up(width, bins), 0)
    spacing = jnp.where(per_bin > 0, width, 1) / jnp.maximum(per_bin * bins, 1)
    is_far = (start < -_FAR) & (end > 0)
    from_end = is_far & (end < -start)  # the end that is nearer to the map has more digits
    origin, first_bin = jnp.where(from_end, end, start), jnp.where(from_end, bins, zeros)
    skipped = jnp.floor(jnp.where(is_far, -origin, 0) / jnp.where(is_far, spacing, 1))
    start = jnp.where(is_far, jnp.clip(origin + skipped * spacing, -2, 1), start)
    return Samples(start, width, per_bin * bins, per_bin, -skipped, first_bin, length)
