"""Writers for the jobs that only move cells: boundaries, windows, unpooling and `take_winners`."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from jaxpool._dtypes import is_float
from jaxpool._geometry.windows import Extension, Plan, Window, resized
from jaxpool._jobs import Extend, Extract, Unpool
from jaxpool._onnx.dtypes import movable, summable
from jaxpool._onnx.nodes import UNFOLDED_ZERO
from jaxpool._onnx.tensors import Tensor, concatenated
from jaxpool._tracing import max_dim


def sources(extension: Extension, places: Tensor) -> Tensor:
    """Returns the cell at each of these places along the extended axis, or -1 for a constant."""
    cells, length = places - extension.low, extension.length
    match extension.boundary:
        case "constant":
            return cells.kept((cells >= 0) & (cells < length), -1)
        case "edge":
            return cells.clip(0, length - 1)
        case "wrap":
            return cells % length
    repeats = int(extension.boundary == "symmetric")  # whether the cell at each end is repeated
    period = max_dim(2 * (length - 1 + repeats), 1)
    forwards = cells % period
    return forwards.map("Min", -forwards + (period - repeats))


def extended(x: Tensor, extensions: Plan, constant: float = UNFOLDED_ZERO) -> Tensor:
    """Returns `x` padded with its boundaries. Like a mask, it may have length 1 on those axes."""
    for extension in cast(Sequence[Extension], extensions):
        axis, length, outputs, low, boundary = extension
        x = x.broadcast_to(resized(x.shape, {axis: length}))
        if boundary == "constant":
            x = x.pad({axis: (low, outputs - low - length)}, constant)
        else:
            x = x.take(sources(extension, x.graph.iota(outputs)), axis)
    return x


def extend(job: Extend, x: Tensor) -> Tensor:
    return extended(movable(x), job.plan)


def extract(job: Extract, x: Tensor) -> Tensor:
    """Gathers the taps along one axis at a time. Their axes are last, and start with length 1."""
    x = movable(x).reshape(x.shape[: -len(job.pairs)])
    for window, _ in job.pairs:
        axis = window.axis
        if isinstance(window, Window):
            starts = x.graph.iota(window.outputs, 0, 2) * window.stride - window.low
            places = starts + x.graph.iota(window.size, 1, 2) * window.dilation
            is_cell = (places >= 0) & (places < window.length)
            is_cell = is_cell.reshape([*places.shape, *[1] * (x.ndim - axis - 1)])
            x = x.take(places.clip(0, window.length - 1), axis).kept(is_cell, 0)
        else:  # a whole axis
            x = x.reshape([*x.shape[:axis], 1, *x.shape[axis:]])
        x = x.transpose([*range(axis + 1), *range(axis + 2, x.ndim), axis + 1])
    return x


def _by_max_unpool(values: Tensor, places: Tensor, room: int) -> Tensor:
    """Unpools by `MaxUnpool`, which numbers the cells of all planes, and cannot shorten an axis."""
    (planes, count), graph = values.shape, values.graph
    shape = planes, 1, max_dim(room, count)
    places += graph.iota(planes, 0, 2) * shape[-1]
    values, places = (each.reshape([planes, 1, count]) for each in (values, places))
    y = values.to(shape, "MaxUnpool", places, graph.sizes(shape), kernel_shape=[1])
    return y.reshape([planes, shape[-1]])


def _without_repeats(values: Tensor, places: Tensor, spare: int) -> tuple[Tensor, Tensor]:
    """Sorts both by place, and sends all but the last value for each place to `spare`."""
    places, order = places.sorted()
    planes, count = places.shape
    following = concatenated([places.slice(1, count), places.graph.full((planes, 1), -1, np.int64)])
    return values.take_along(order), places.kept(~places.map("Equal", following), spare)


def unpool(job: Unpool, x: Tensor, indices: Tensor) -> Tensor:
    """Writes each value at its index, or reads at the indices if the job is transposed."""
    x, shape = movable(x), job.result_shape(x.shape)
    short, long = (shape, x.shape) if job.transposed else (x.shape, shape)
    planes = [axis for axis in range(x.ndim) if axis not in job.index_axes]
    in_order, room = sorted(job.index_axes), math.prod(long[axis] for axis in job.index_axes)
    places = indices.astype(np.int64).broadcast_to(short).flattened(planes, in_order)
    is_inside, is_allowed = (places >= 0) & (places < room), (places >= -1) & (places < room)
    gives_nan = job.bad_index_gives_nan and is_float(x.dtype)
    if job.transposed:
        y = x.flattened(planes, job.index_axes).take_along(places.kept(is_inside, 0))
        y = y.kept(is_inside, 0).kept(is_allowed if gives_nan else None, math.nan)
        return y.unflattened(shape, planes, in_order)
    # ONNX has no index for "nowhere", so a spare cell takes what is not written.
    values, places = x.flattened(planes, in_order), places.kept(is_inside, room)
    if x.dtype == np.float32 and not job.keeps_all:
        y = _by_max_unpool(values, places, room + 1)
    else:
        # A scatter may repeat an index only if it reduces, so this one always adds.
        if not job.keeps_all:
            values, places = _without_repeats(values, places, room)
        elif is_float(x.dtype):
            values = summable(values, values.shape[1])
        y = x.graph.full((values.shape[0], room + 1), 0, values.dtype)
        y = y.to(y.shape, "ScatterElements", places, values, axis=1, reduction="add")
    y = y.slice(0, room).kept(is_allowed.all() if gives_nan else None, math.nan)
    return y.unflattened(shape, planes, job.index_axes)
