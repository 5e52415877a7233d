"""Writers for regions. A node sees only valid boxes, and the others' results are filled in."""

import functools
import math
from collections.abc import Callable

import numpy as np

from jaxpool._exporting import refuse
from jaxpool._geometry.regions import Layout, Map
from jaxpool._jobs import RegionAverage, Regions
from jaxpool._onnx.dtypes import as_floats, summable
from jaxpool._onnx.tensors import Tensor, concatenated


def _columns(rows: Tensor) -> list[Tensor]:
    return [rows.slice(i, i + 1) for i in range(rows.shape[-1])]


def _for_each_box(flags: Tensor) -> Tensor:
    return flags.reshape([flags.shape[0], 1, 1, 1])


def _scaled_in_float64(job: RegionAverage, level: Map, corners: Tensor) -> Tensor:
    """Scales the corners, rounding each box's size in its own dtype, as jaxpool does.

    In float64, a box that is a whole number of cells for each bin could get one more sample.
    """
    shift = 0.5 * job.aligned
    corners = corners * level.scale - shift
    starts = corners.slice(0, 2)
    sizes, starts = (each.astype(np.float64) for each in (corners.slice(2, 4) - starts, starts))
    return concatenated([starts, starts + sizes]) + shift


def _align(job: RegionAverage, level: Map, x: Tensor, images: Tensor, corners: Tensor) -> Tensor:
    # At the default ratio, one bin may have a sample for every cell of the map.
    x = summable(x, job.sampling_ratio**2 if job.sampling_ratio else level.height * level.width)
    if x.dtype == np.float64:
        corners, level = _scaled_in_float64(job, level, corners), level._replace(scale=1.0)
    if job.aligned and job.sampling_ratio is None:
        # ONNX Runtime fails on a box that is inside out. An empty box has no samples either.
        starts = corners.slice(0, 2)
        corners = concatenated([starts, corners.slice(2, 4).map("Max", starts)])
    height, width = job.layout.output_size
    return x.to(
        (corners.shape[0], x.shape[1], height, width),
        "RoiAlign",
        corners.astype(x.dtype),
        images.reshape(images.shape[:1]),
        coordinate_transformation_mode="half_pixel" if job.aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=job.sampling_ratio or 0,
        spatial_scale=level.scale,
    )


def _maxima(job: Regions, level: Map, x: Tensor, images: Tensor, corners: Tensor) -> Tensor:
    """Pools each bin as a box of its own, since `MaxRoiPool` places bins with float rounding."""
    if x.dtype != np.float32:
        refuse(job.name, f"ONNX Runtime has no MaxRoiPool for the dtype of input, {x.dtype}")
    count, sizes = corners.shape[0], job.layout.output_size
    scaled = (corners * level.scale).clip(-(2**29), 2**29)
    whole = abs(scaled).map("Floor")
    rounded = (whole + (abs(scaled) - whole >= 0.5).astype(whole.dtype)) * scaled.map("Sign")
    left, top, right, bottom = map(_for_each_box, _columns(rounded.astype(np.int64)))

    def edges(low: Tensor, high: Tensor, axis: int, length: int) -> tuple[Tensor, Tensor]:
        bins, cells = sizes[axis - 1], (high - low + 1).map("Max", 1)
        i = x.graph.iota(bins, axis, 4)
        first, last = low + i * cells / bins, low + ((i + 1) * cells - 1) / bins
        return first.clip(-1, length), last.clip(-1, length)

    (y1, y2), (x1, x2) = edges(top, bottom, 1, level.height), edges(left, right, 2, level.width)
    parts = [
        each.broadcast_to((count, *sizes, 1)) for each in (_for_each_box(images), x1, y1, x2, y2)
    ]
    boxes = concatenated(parts).astype(x.dtype).flattened([0, 1, 2], [3])
    y = x.to((boxes.shape[0], x.shape[1], 1, 1), "MaxRoiPool", boxes, pooled_shape=[1, 1])
    return y.reshape([count, *sizes, x.shape[1]]).transpose([0, 3, 1, 2])


def _checked_boxes(layout: Layout, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns each box's image and corners, whether it is real, and whether it is allowed."""
    graph, leading = boxes.graph, boxes.shape[:-1]
    rows = boxes.flattened(range(len(leading)), [len(leading)])
    corners = rows.slice(rows.shape[1] - 4, rows.shape[1])
    is_real = is_allowed = (abs(corners) < math.inf).all()
    images = graph.full((rows.shape[0], 1), 0, np.int64)
    if layout.images is not None:
        number = rows.slice(0, 1)
        is_real &= (
            number.map("Equal", number.map("Floor")) & (number >= 0) & (number < layout.images)
        )
        is_allowed = is_real | number.map("Equal", -1)
        images = number.kept(is_real, 0).astype(np.int64)
    if layout.groups:
        groups = graph.iota(rows.shape[0], 0, 2) / math.prod(leading[layout.groups :])
        images += groups * (1 if layout.images is None else layout.images)
    return images, corners.kept(is_real, 0), is_real, is_allowed


def _pool(on_one_map: Callable[..., Tensor], job: Regions, *operands: Tensor) -> Tensor:
    *maps, boxes = operands
    layout, opset = job.layout, boxes.graph.opset
    if opset > 21:
        refuse(job.name, f"ONNX Runtime has no node for it at opset={opset}; pass opset=21")
    images, corners, is_real, is_allowed = _checked_boxes(layout, boxes)
    left, top, right, bottom = _columns(corners)
    areas = ((right - left) * (bottom - top)).kept((right > left) & (bottom > top), -1)
    plane = [-1, -3, -2] if layout.channels_last else [-3, -2, -1]

    def pooled(level: Map, x: Tensor) -> Tensor:
        x = as_floats(x.flattened(range(x.ndim - 3), *([x.ndim + axis] for axis in plane)))
        return on_one_map(job, level, x, images, corners).astype(x.dtype)

    y = pooled(layout.maps[0], maps[0])
    for level, x in zip(layout.maps[1:], maps[1:], strict=True):
        least = min(level.least_area, float(np.finfo(areas.dtype).max))
        y = pooled(level, x).kept(_for_each_box(areas >= least), y)
    y = y.kept(_for_each_box(is_real), y.alike(0).kept(_for_each_box(is_allowed), math.nan))
    y, shape = y.astype(maps[0].dtype), layout.result_shape(maps[0].shape, boxes.shape)
    return y.unflattened(shape, range(len(shape) - 3), *([len(shape) + axis] for axis in plane))


align = functools.partial(_pool, _align)
maxima = functools.partial(_pool, _maxima)
