"""The kernels of `RegionWinners` and `RegionCollect`."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.argmax import NO_RANK, place_of, ranks
from jaxpool._backends.xla.regions import matrix
from jaxpool._backends.xla.regions.boxes import Extent, place
from jaxpool._backends.xla.regions.tuning import RegionTuning
from jaxpool._backends.xla.regions.walk import Chunk, Taps, likely_reads, over_chunks
from jaxpool._dtypes import accumulator, cast_count, rounded
from jaxpool._jobs import RegionCollect, RegionWinners

_LARGEST = 2.0**29  # a box's length must fit 32 bits


class _Bins(NamedTuple):
    """The ends of the bins along one axis, clipped to the map, as `(groups, boxes, 1, bins)`."""

    start: Array
    stop: Array

    @property
    def has_cells(self) -> Array:
        return (self.stop > self.start)[:, :, 0]

    def cells(self, taps: Array) -> Array:
        """Returns the cell under each tap. A short bin repeats its last, to no effect."""
        return jnp.minimum(self.start + taps[..., None], self.stop - 1)


def bins_of(extent: Extent, count: int, is_real: Array) -> _Bins:
    *ends, length = jax.tree.map(lambda a: a[..., None, None], extent.within(_LARGEST))
    low, high = (lax.round(end, lax.RoundingMethod.AWAY_FROM_ZERO).astype(np.int32) for end in ends)
    whole, rest = jnp.divmod(jnp.maximum(high - low + 1, 1), count)
    number = lax.broadcasted_iota(np.int32, (1, 1, 1, count), 3)
    start = low + number * whole + number * rest // count
    stop = low + (number + 1) * whole + ((number + 1) * rest + count - 1) // count
    limit = jnp.where(is_real[..., None, None], length, 0)
    return _Bins(jnp.clip(start, 0, limit), jnp.clip(stop, 0, limit))


def find(tuning: RegionTuning, job: RegionWinners, x: Array, boxes: Array) -> list[Array]:
    layout, dtype = job.layout, accumulator(x.dtype)
    placed, shape = place(layout, boxes), layout.result_shape(x.shape, boxes.shape)
    all_bins = [bins_of(placed.extents[i], layout.output_size[i], placed.is_real) for i in (0, 1)]
    height, width = ((bins.stop - bins.start).max((2, 3)) for bins in all_bins)
    read = matrix.reader(tuning, layout, [rounded(x)], likely_reads(job, shape, (height, width)))
    pitch = cast_count(layout.maps[0].width, np.dtype(np.int32))

    def visit(results: list[Array], chunk: Chunk) -> list[Array]:
        (down, across), origin, is_invalid = chunk.of((all_bins, placed.origin, placed.is_invalid))

        def each_tap(taps: Taps) -> Iterator[tuple[Array, Array]]:
            starts = origin[..., None, None] + down.cells(taps.row) * pitch
            rows = tuning.materialize(starts[..., None] + across.cells(taps.column)[..., None, :])
            for tap in range(chunk.taps):
                yield read(rows[:, :, tap]), rows[:, :, tap, ..., None]

        def maxima(best: Array, taps: Taps) -> Array:
            return functools.reduce(lax.max, (cell for cell, _ in each_tap(taps)), best)

        def lowest_ranks(lowest: Array, taps: Taps) -> Array:
            ranked = (ranks(cell, row, cell == best) for cell, row in each_tap(taps))
            return functools.reduce(lax.min, ranked, lowest)

        bins = *origin.shape, *layout.output_size, shape[layout.channel_axis]
        best = chunk.fold(maxima, lax.full(bins, -np.inf, dtype))
        has_cells = (down.has_cells[..., None] & across.has_cells[..., None, :])[..., None]
        empty = jnp.where(is_invalid[..., None, None, None], np.nan, 0).astype(best.dtype)
        own = [jnp.where(has_cells, best, empty)]
        if job.with_offsets:  # a second pass is faster than a loop with two results
            lowest = chunk.fold(lowest_ranks, lax.full(bins, NO_RANK, np.int32))
            own.append(jnp.where(has_cells, place_of(lowest), -1))
        return list(map(chunk.into, results, (matrix.as_results(tuning, layout, a) for a in own)))

    blank = [lax.full(shape, 0, dtype), *[lax.full(shape, 0, np.int32)] * job.with_offsets]
    values, *offsets = over_chunks(tuning, job, shape, (height, width), visit, blank)
    return [values.astype(x.dtype), *offsets]


def collect(tuning: RegionTuning, job: RegionCollect, x: Array, _: Array, offsets: Array) -> Array:
    axis = job.layout.channel_axis
    planes = jnp.moveaxis(x, axis, 1).reshape(x.shape[0], x.shape[axis], -1)
    planes = planes.astype(accumulator(x.dtype))

    def visit(results: Array, chunk: Chunk) -> Array:
        rows = jnp.moveaxis(chunk.of(offsets), axis, 1)
        values = jnp.where(rows < 0, 0, jax.vmap(matrix.read)(planes, rows))
        return chunk.into(results, jnp.moveaxis(values, 1, axis))

    blank = lax.full(offsets.shape, 0, planes.dtype)
    return over_chunks(tuning, job, offsets.shape, (1, 1), visit, blank).astype(x.dtype)


def send_back(
    tuning: RegionTuning, job: RegionCollect, cotangent: Array, _: Array, offsets: Array
) -> Array:
    """Adds the cotangent to the winners, a channel at a time, since each has its own."""
    axis, wide = job.layout.channel_axis, cotangent.astype(accumulator(cotangent.dtype))

    def visit(planes: Array, chunk: Chunk) -> Array:
        rows, values = chunk.of((offsets, wide))
        rows = jnp.where(chunk.grid[0][..., None, None, None] > 0, rows, -1)  # spares add nothing
        return jax.vmap(matrix.add)(planes, *(jnp.moveaxis(a, axis, 1) for a in (rows, values)))

    (shape,), (cells,) = job.layout.map_shapes(wide.shape), job.layout.cells()
    blank = lax.full((shape[0], shape[axis], cells), 0, wide.dtype)
    planes = over_chunks(tuning, job, wide.shape, (1, 1), visit, blank)
    others = shape[1:axis] + shape[axis:][1:]
    return jnp.moveaxis(planes.reshape(*planes.shape[:2], *others), 1, axis).astype(cotangent.dtype)
