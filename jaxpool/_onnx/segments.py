"""Writers for segments, which scatter. Absent cells go to a spare segment, which is cut off."""

import math

import numpy as np

from jaxpool._dtypes import is_float
from jaxpool._exporting import refuse
from jaxpool._geometry.windows import resized, unpooled_shape
from jaxpool._jobs import Average, Job, Sum, Winners
from jaxpool._onnx.dtypes import as_floats
from jaxpool._onnx.sums import weighed, wrapped
from jaxpool._onnx.taps import Groups
from jaxpool._onnx.tensors import Tensor


def _slots(job: Job, x: Tensor, mask: Tensor | None, ids: Tensor) -> Tensor:
    spare, ids = job.plan[0].outputs, ids.astype(np.int64)
    return ids.kept((ids >= 0) & (ids < spare), spare).kept(mask, spare).broadcast_to(x.shape)


def _scattered(job: Job, cells: Tensor, slots: Tensor, reduction: str, start: float) -> Tensor:
    if reduction != "add" and (opset := cells.graph.opset) < 18:
        refuse(job.name, f"opset={opset} cannot scatter maxima; pass opset=18 or later")
    axis, count = job.plan[0].axis, job.plan[0].outputs
    base = cells.graph.full(resized(slots.shape, {axis: count + 1}), start, cells.dtype)
    cells = cells.broadcast_to(slots.shape)
    return base.to(base.shape, "ScatterElements", slots, cells, axis=axis, reduction=reduction)


def _without_spare(job: Job, result: Tensor) -> Tensor:
    return result.slice(0, job.plan[0].outputs, job.plan[0].axis)


def cell_counts(job: Job, mask: Tensor, ids: Tensor) -> Tensor:
    ones = mask.astype(np.int32).broadcast_to(unpooled_shape(mask.shape, job.plan))
    return _without_spare(job, _scattered(job, ones, _slots(job, ones, None, ids), "add", 0))


def groups(job: Job, x: Tensor, mask: Tensor | None, weights: Tensor | None, ids: Tensor) -> Groups:
    """Returns the segments of `x` in float64, because a scatter adds the cells one by one."""
    slots = _slots(job, x, mask, ids)
    return Groups(
        as_floats(x).astype(np.float64),
        slots < job.plan[0].outputs,
        weights if weights is None else weights.astype(np.float64),
        lambda cells: _scattered(job, cells, slots, "add", 0),
        lambda cells: _scattered(job, cells, slots, "max", -math.inf),
        lambda results: results.take_along(slots, job.plan[0].axis),
        lambda results: _without_spare(job, results),
    )


def total(
    job: Sum,
    x: Tensor,
    ids: Tensor,
    mask: Tensor | None = None,
    weights: Tensor | None = None,
    divisors: Tensor | None = None,
) -> Tensor:
    """The writer of `SegmentSum` and `SegmentAverage`."""
    slots, is_whole = _slots(job, x, mask, ids), not is_float(job.dtype)
    x = x.astype(np.int64) if is_whole else as_floats(x).astype(np.float64)
    sums = _without_spare(job, _scattered(job, weighed(x, weights), slots, "add", 0))
    if not isinstance(job, Average):
        return wrapped(sums, job.dtype) if is_whole else sums
    if divisors is None:
        counts = _scattered(job, x.graph.constant(1, np.int32), slots, "add", 0)
        divisors = _without_spare(job, counts).map("Max", 1)
    return sums / divisors.astype(x.dtype)


def maxima(job: Winners, x: Tensor, mask: Tensor | None, ids: Tensor) -> list[Tensor]:
    """Returns whether each segment has cells, its value, and if asked its winner's place."""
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
