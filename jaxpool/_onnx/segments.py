"""Writers for segments, which scatter. Absent cells go to a spare segment, which is cut off."""

import math

import numpy as np

from jaxpool._exporting import refuse
from jaxpool._geometry.windows import resized, unpooled_shape
from jaxpool._jobs import Average, Job, Winners
from jaxpool._onnx.dtypes import as_floats
from jaxpool._onnx.tensors import Tensor


def _slots(job: Job, x: Tensor, mask: Tensor | None, ids: Tensor) -> Tensor:
    spare, ids = job.plan[0].outputs, ids.astype(np.int64)
    return ids.kept((ids >= 0) & (ids < spare), spare).kept(mask, spare).broadcast_to(x.shape)


def _scattered(job: Job, cells: Tensor, slots: Tensor, reduction: str, start: float) -> Tensor:
    axis, count = job.plan[0].axis, job.plan[0].outputs
    base = cells.graph.full(resized(cells.shape, {axis: count + 1}), start, cells.dtype)
    return base.to(base.shape, "ScatterElements", slots, cells, axis=axis, reduction=reduction)


def _without_spare(job: Job, result: Tensor) -> Tensor:
    return result.slice(0, job.plan[0].outputs, job.plan[0].axis)


def cell_counts(job: Job, mask: Tensor, ids: Tensor) -> Tensor:
    ones = mask.astype(np.int32).broadcast_to(unpooled_shape(mask.shape, job.plan))
    return _without_spare(job, _scattered(job, ones, _slots(job, ones, None, ids), "add", 0))


def average(job: Average, x: Tensor, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    """Averages in float64, because a scatter adds the cells one by one."""
    x, slots = as_floats(x).astype(np.float64), _slots(job, x, mask, ids)
    sums = _scattered(job, x, slots, "add", 0)
    counts = _scattered(job, x.graph.full(slots.shape, 1, np.int32), slots, "add", 0)
    return _without_spare(job, sums / counts.map("Max", 1).astype(x.dtype))


def maxima(job: Winners, x: Tensor, mask: Tensor | None, ids: Tensor) -> list[Tensor]:
    """Returns whether each segment has cells, its value, and if asked its winner's place."""
    if x.graph.opset < 18:
        refuse(job.name, f"opset={x.graph.opset} cannot scatter maxima; pass opset=18 or later")
    axis, length, slots = job.plan[0].axis, job.plan[0].length, _slots(job, x, mask, ids)
    places = x.graph.iota(length, axis, x.ndim).astype(np.int32)
    # A scatter may skip NaN. This is the place of the last one, -1 for none, or -2 for no cells.
    last_nan = _scattered(job, places.kept(x.map("IsNaN"), -1), slots, "max", -2)
    values = _scattered(job, x, slots, "max", -math.inf)
    results = [last_nan > -2, values.kept(last_nan < 0, math.nan)]
    if job.searches:
        wins = x.map("Equal", values.take_along(slots, axis))
        first = _scattered(job, places.kept(wins, length), slots, "min", length)
        results.append(first.kept(last_nan < 0, last_nan).astype(np.int64))
    return [_without_spare(job, each) for each in results]
