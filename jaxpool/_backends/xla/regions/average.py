"""The kernel of `RegionAverage`. A tap's weight is the product of its weights along each axis."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.regions import matrix
from jaxpool._backends.xla.regions.boxes import Placed, place
from jaxpool._backends.xla.regions.samples import Samples, samples_of
from jaxpool._backends.xla.regions.tuning import RegionTuning
from jaxpool._backends.xla.regions.walk import Chunk, Grid, Taps, likely_reads, over_chunks
from jaxpool._dtypes import accumulator
from jaxpool._jobs import RegionAverage
from jaxpool._reductions import Reduction
from jaxpool._types import DType


class _Boxes(NamedTuple):
    placed: Placed
    samples: list[Samples]  # along each axis
    first_cells: list[Array]  # of each bin along each axis; empty at a fixed ratio


def _prepared(job: RegionAverage, boxes: Array) -> tuple[_Boxes, Grid]:
    placed, sizes = place(job.layout, boxes), job.layout.output_size
    samples = [samples_of(job, *each) for each in zip(placed.extents, sizes, strict=True)]
    if job.sampling_ratio:
        return _Boxes(placed, samples, []), (2 * job.sampling_ratio, 2 * job.sampling_ratio)
    (top, rows), (left, columns) = (samples[i].cells_under(sizes[i]) for i in (0, 1))
    return _Boxes(placed, samples, [top, left]), (jnp.where(placed.is_real, rows, 0), columns)


def _weighted_rows(
    tuning: RegionTuning, job: RegionAverage, boxes: _Boxes, taps: Taps, dtype: DType
) -> tuple[Array, Array]:
    """Returns each tap's row, or -1, and its weight, as `(groups, boxes, taps, *output_size)`."""

    def along(axis: int) -> tuple[Array, Array]:
        samples, bins = boxes.samples[axis], job.layout.output_size[axis]
        own = taps[axis][..., None]
        if job.sampling_ratio:
            return samples.cells_beside(bins, own)
        cell = boxes.first_cells[axis] + own.astype(samples.start.dtype)
        return cell.astype(np.int32), samples.weight_of(bins, cell)

    (y, down), (x, across), placed = along(0), along(1), boxes.placed
    down = jnp.where((taps.is_new & placed.is_real[..., None])[..., None], down, 0)
    starts = placed.origin[..., None, None] + y * placed.extents[1].length[..., None, None]
    starts, x, down, across = tuning.materialize((starts, x, down, across))
    weights = (down[..., None] * across[..., None, :]).astype(dtype)
    rows = jnp.where(weights > 0, starts[..., None] + x[..., None, :], -1)
    return tuning.materialize((rows, weights))


def average(tuning: RegionTuning, job: RegionAverage, *arrays: Array) -> Array:
    *maps, boxes = arrays
    layout, dtype = job.layout, accumulator(maps[0].dtype)
    shape = layout.result_shape(maps[0].shape, boxes.shape)
    all_boxes, grid = _prepared(job, boxes)
    read = matrix.reader(tuning, layout, maps, likely_reads(job, shape, grid))

    def weighted(rows: Array, weights: Array) -> Array:
        return jnp.where(weights[..., None] > 0, weights[..., None] * read(rows), 0)

    def visit(results: Array, chunk: Chunk) -> Array:
        own = chunk.of(all_boxes)

        def terms(taps: Taps) -> Array:
            both = _weighted_rows(tuning, job, own, taps, dtype)
            gathers = chunk.taps if tuning.gathers_each_tap else 1
            rows, weights = (jnp.split(each, gathers, 2) for each in both)
            return Reduction.SUM.fold(map(weighted, rows, weights), (2,))

        start = jnp.where(own.placed.is_invalid, 0 if job.is_derivative else np.nan, 0)
        bins = *start.shape, *layout.output_size, shape[layout.channel_axis]
        sums = chunk.add_up(terms, lax.broadcast_in_dim(start.astype(dtype), bins, (0, 1)))
        return chunk.into(results, matrix.as_results(tuning, layout, sums))

    results = over_chunks(tuning, job, shape, grid, visit, lax.full(shape, 0, dtype))
    return results.astype(maps[0].dtype)


def spread(tuning: RegionTuning, job: RegionAverage, cotangent: Array, boxes: Array) -> list[Array]:
    layout, dtype = job.layout, accumulator(cotangent.dtype)
    (all_boxes, grid), wide = _prepared(job, boxes), cotangent.astype(dtype)

    def visit(cells: Array, chunk: Chunk) -> Array:
        own, bins = chunk.of(all_boxes), jnp.moveaxis(chunk.of(wide), layout.channel_axis, -1)
        bins = tuning.in_rows(bins)

        def step(cells: Array, taps: Taps) -> Array:
            rows, weights = _weighted_rows(tuning, job, own, taps, dtype)
            return matrix.add(cells, rows, weights[..., None] * bins[:, :, None])

        return chunk.fold(step, cells)

    shape = boxes.shape[0], sum(layout.cells()), cotangent.shape[layout.channel_axis]
    cells = over_chunks(tuning, job, cotangent.shape, grid, visit, lax.full(shape, 0, dtype))
    shapes = layout.map_shapes(cotangent.shape)
    return matrix.to_maps(layout, tuning.in_rows(cells), shapes, cotangent.dtype)
