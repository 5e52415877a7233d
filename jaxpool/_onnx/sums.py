"""Sums, averages and blur."""

import math

import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._dtypes import is_float
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.counts import binomials
from jaxpool._geometry.windows import Plan, Window, is_whole_axis, pooled_shape, unpooled_shape
from jaxpool._jobs import Average, Blur, Sum
from jaxpool._onnx import nodes, segments, taps
from jaxpool._onnx.dtypes import as_floats
from jaxpool._onnx.tensors import Tensor

# ONNX Runtime adds taps one by one. Past this many, a float32 sum may keep only three digits.
_MOST_SINGLE_TAPS = 2**16


def _summands(x: Tensor, plan: Plan) -> Tensor:
    size = math.prod(each.size for each in resolve(plan))
    is_long = not is_symbolic_dim(size) and size > _MOST_SINGLE_TAPS
    return as_floats(x).astype(np.float64) if is_long else as_floats(x)


def _sums(x: Tensor, plan: Plan) -> Tensor:
    """Exact for whole numbers, as a mean times its count is not."""
    if all(map(is_whole_axis, plan)):
        return x.reduce("Sum", [entry.axis for entry in plan])
    if windows := nodes.windows_for("Conv", x, plan):
        x, windows = nodes.padded(x, windows, 0)
        shape, rank = pooled_shape(x.shape, plan), len(plan)
        planes = math.prod(shape[:-rank]), 1
        ones = x.graph.full((1, 1, *(w.size for w in windows)), 1, x.dtype)
        x = x.reshape(planes + x.shape[-rank:])
        return x.to(planes + shape[-rank:], "Conv", ones, **nodes.attributes(windows)).reshape(
            shape
        )
    for entry in plan:
        cells, present = taps.gathered(x, None, (entry,))
        x = taps.without_taps(cells.kept(present, 0).reduce("Sum"))
    return x


def _sums_by_means(x: Tensor, plan: Plan) -> Tensor:
    windows = nodes.windows_for("AveragePool", x, plan)
    if not windows or all(map(is_whole_axis, plan)):
        return _sums(x, plan)
    x, windows = nodes.padded(x, windows, nodes.UNFOLDED_ZERO)
    (means,) = nodes.pool(
        "AveragePool", x, windows, count_include_pad=1, **nodes.attributes(windows)
    )
    return means * math.prod(w.size for w in windows)


def cell_counts(x: Tensor, mask: Tensor | None, plan: Plan) -> Tensor:
    if mask is None:
        return taps.real_cells(x, plan)
    return _sums(mask.astype(x.dtype).broadcast_to(unpooled_shape(mask.shape, plan)), plan)


def total(job: Sum, x: Tensor, mask: Tensor | None = None) -> Tensor:
    if is_float(job.dtype):
        return _sums(_summands(x, job.plan).kept(mask, 0), job.plan)
    exact = _sums(as_floats(x).astype(np.float64).kept(mask, 0), job.plan)
    # The sum wraps around. ONNX Runtime would join two casts into one that does not.
    return exact.astype(np.int64) % 2**32 if job.dtype.itemsize == 4 else exact


def _in_one_node(job: Average, x: Tensor) -> Tensor | None:
    plan, counts_padding = job.plan, job.count_include_pad
    if nodes.is_global("GlobalAveragePool", x, plan):
        return nodes.pool("GlobalAveragePool", x, plan)[0]
    windows = nodes.windows_for("AveragePool", x, plan)
    if not windows or not (pads := nodes.pads(windows)) or taps.may_be_empty(plan):
        return None
    attributes, rank = nodes.attributes(windows), len(windows)
    counts_padding &= any(w.low or w.high for w in windows)
    declared = [min(end, w.high) for end, w in zip(pads[rank:], windows, strict=True)]
    if counts_padding and declared != pads[rank:]:
        # Earlier opsets count what hangs over, or infer a window that starts past the input.
        if x.graph.opset < (22 if any(w.overhang < 0 for w in windows) else 19):
            return None
        attributes |= {"pads": pads[:rank] + declared, "ceil_mode": 1}
    attributes["count_include_pad"] = int(counts_padding)
    return nodes.pool("AveragePool", x, windows, **attributes)[0]


def average(
    job: Average, x: Tensor, mask: Tensor | None = None, ids: Tensor | None = None
) -> Tensor:
    if ids is not None:
        return segments.average(job, x, mask, ids)
    x, plan = _summands(x, job.plan), job.plan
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
    x = as_floats(x)
    for window in job.plan:
        assert isinstance(window, Window)
        x = x.pad({window.axis: (window.low, window.high)}, 0) if window.low or window.high else x
        inner = window._replace(length=x.shape[window.axis], low=0, high=0)
        weights = x.graph.constant(binomials(window.size), x.dtype)
        cells, _ = taps.gathered(x, None, (inner,))
        x = taps.without_taps((cells * weights).reduce("Sum"))
    return x
