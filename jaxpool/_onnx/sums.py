"""Writers for sums, averages and blur. None uses `Conv`, which CUDA runtimes round to TF32."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from jaxpool._dtypes import is_float
from jaxpool._geometry.counts import blur_weights
from jaxpool._geometry.windows import Plan, Window, is_whole_axis, unpooled_shape
from jaxpool._jobs import Average, Blur, Sum
from jaxpool._onnx import nodes, taps
from jaxpool._onnx.dtypes import summable
from jaxpool._onnx.tensors import Tensor, joined
from jaxpool._tracing import max_dim
from jaxpool._types import DType


def _axis_sums(x: Tensor, axis: int) -> Tensor:
    if is_float(x.dtype):
        return x.reduce("Sum", axis)
    # ONNX Runtime's `ReduceSum` rounds integers to float64.
    return x.to(x.shape, "CumSum", x.graph.constant(axis), reverse=1).slice(0, 1, axis)


def _tile_sums(x: Tensor, window: Window) -> Tensor:
    """Adds up windows that lie end to end, by giving their taps an axis of their own."""
    before, after = x.shape[: window.axis], x.shape[window.axis + 1 :]
    tiles = x.reshape([*before, window.outputs, window.size, *after])
    return _axis_sums(tiles, window.axis + 1).reshape([*before, window.outputs, *after])


def _sliding_sums(x: Tensor, window: Window) -> Tensor:
    """Adds up shifted slices, so that the memory it takes does not grow with the window.

    A window is `runs` runs of taps, `gap` cells apart, and each cell of `x` holds the sum of the
    run that starts there. Each step joins the runs in pairs, and sets aside an odd one.
    """
    axis, runs, gap = window.axis, window.size, window.dilation

    def of_each_window(x: Tensor, start: int) -> Tensor:
        return x.slice(start, start + window.reach - window.span + 1, axis, window.stride)

    parts, start = [], 0
    while runs > 3:
        if runs % 2:
            parts.append(of_each_window(x, start))
            start += gap
        length = x.shape[axis]
        x = x.slice(0, length - gap, axis) + x.slice(gap, length, axis)
        runs, gap = runs // 2, gap * 2
    return joined("Add", parts + [of_each_window(x, start + i * gap) for i in range(runs)])


def _fixed_sums(x: Tensor, window: Window) -> Tensor:
    if window.is_padded:
        x = x.pad({window.axis: (window.low, max_dim(window.overhang, 0))}, 0)
    if window.stride == window.span == window.size > 3:
        return _tile_sums(x.slice(0, window.reach, window.axis), window)
    return _sliding_sums(x, window)


def window_sums(x: Tensor, plan: Plan) -> Tensor:
    """Adds up each window. Unlike a mean times its count, this is exact for whole numbers."""
    for entry in plan:
        if is_whole_axis(entry):
            x = _axis_sums(x, entry.axis)
        elif isinstance(entry, Window) and not entry.is_mostly_padding:
            x = _fixed_sums(x, entry)
        else:
            cells, present = taps.gathered(x, None, (entry,))
            x = taps.without_taps(_axis_sums(cells.kept(present, 0), x.ndim))
    return x


def _sums_by_means(x: Tensor, plan: Plan) -> Tensor:
    windows = nodes.windows_for("AveragePool", x, plan)
    if not windows or all(map(is_whole_axis, plan)):
        return window_sums(x, plan)
    x, windows = nodes.padded(x, windows, nodes.UNFOLDED_ZERO)
    (means,) = nodes.pool(
        "AveragePool", x, windows, count_include_pad=1, **nodes.attributes(windows)
    )
    return means * math.prod(w.size for w in windows)


def cell_counts(x: Tensor, mask: Tensor | None, plan: Plan) -> Tensor:
    if mask is None:
        return taps.real_cells(x, plan)
    return window_sums(mask.astype(x.dtype).broadcast_to(unpooled_shape(mask.shape, plan)), plan)


def weighed(x: Tensor, weights: Tensor | None) -> Tensor:
    return x if weights is None else x * weights.astype(x.dtype)


def wrapped(sums: Tensor, dtype: DType) -> Tensor:
    """Wraps int64 sums around. ONNX Runtime would join two casts into one that does not."""
    return sums % 2**32 if dtype.itemsize == 4 else sums


def total(job: Sum, x: Tensor, mask: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
    is_whole = not is_float(job.dtype)
    x = x.astype(np.int64) if is_whole else summable(x, taps.per_window(job.plan))
    sums = window_sums(weighed(x, weights).kept(mask, 0), job.plan)
    return wrapped(sums, job.dtype) if is_whole else sums


def _in_one_node(job: Average, x: Tensor) -> Tensor | None:
    plan = job.plan
    if nodes.is_global("GlobalAveragePool", x, plan):
        return nodes.pool("GlobalAveragePool", x, plan)[0]
    windows = nodes.windows_for("AveragePool", x, plan)
    if not windows or not (pads := nodes.pads(windows)) or taps.may_be_empty(plan):
        return None
    counts_padding = job.count_include_pad and any(w.low or w.high for w in windows)
    ends = zip(pads[len(windows) :], windows, strict=True)
    if counts_padding and any(end > w.high for end, w in ends):
        return None  # runtimes disagree on whether to count what `ceil_mode` hangs over the end
    counts_all = counts_padding or not any(pads)  # or else `onnx.reference` skips NaN
    attributes = nodes.attributes(windows)
    return nodes.pool("AveragePool", x, windows, count_include_pad=int(counts_all), **attributes)[0]


def average(
    job: Average,
    x: Tensor,
    mask: Tensor | None = None,
    weights: Tensor | None = None,
    divisors: Tensor | None = None,
) -> Tensor:
    x, plan = summable(x, taps.per_window(job.plan)), job.plan
    if divisors is not None:
        return window_sums(weighed(x, weights).kept(mask, 0), plan) / divisors.astype(x.dtype)
    if mask is None and job.divisor is None and (means := _in_one_node(job, x)) is not None:
        return means
    sums = _sums_by_means(x.kept(mask, 0), plan)
    if job.divisor is not None:
        return sums / float(job.divisor)
    counts = cell_counts(x, mask, plan)
    if job.count_include_pad and any(isinstance(e, Window) and (e.low or e.high) for e in plan):
        counts += taps.declared_cells(x, plan) - taps.real_cells(x, plan)
    return sums / counts.map("Max", 1)


def blur(job: Blur, x: Tensor) -> Tensor:
    x = summable(x, taps.per_window(job.plan))
    for window in cast(Sequence[Window], job.plan):
        x = x.pad({window.axis: (window.low, window.high)}, 0) if window.low or window.high else x
        inner = window._replace(length=x.shape[window.axis], low=0, high=0)
        weights = x.graph.constant(blur_weights(window.size, job.sigma(window.axis)), x.dtype)
        cells, _ = taps.gathered(x, None, (inner,))
        x = taps.without_taps((cells * weights).reduce("Sum"))
    return x
