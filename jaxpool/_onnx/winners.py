"""The writer for maxima and minima, with their indices."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpool._dtypes import extremes
from jaxpool._geometry.boundaries import separated
from jaxpool._geometry.windows import Extension, Window
from jaxpool._jobs import Presence, Winners
from jaxpool._onnx import nodes, segments, taps
from jaxpool._onnx.cells import extended, sources
from jaxpool._onnx.dtypes import as_floats, summable
from jaxpool._onnx.sums import cell_counts
from jaxpool._onnx.tensors import Tensor, joined
from jaxpool._reductions import Reduction


class _Found(NamedTuple):
    values: Tensor
    places: list[Tensor]  # the winners' positions along each pooled axis, if the job searches
    flat: Tensor | None = None  # those positions flattened, if the node gives them


def _by_node(x: Tensor, windows: Sequence[Window], searches: bool) -> _Found:
    x, inner = nodes.padded(x, windows, -math.inf)
    values, *flat = nodes.pool("MaxPool", x, inner, searches, **nodes.attributes(inner))
    places = taps.unravelled(flat[0], [w.length for w in inner]) if flat else []
    if inner is windows:
        return _Found(values, places, *flat)
    return _Found(values, [each - w.low for each, w in zip(places, windows, strict=False)])


def _among_absent_cells(x: Tensor, mask: Tensor | None, windows: Sequence[Window]) -> _Found:
    """Searches by `MaxPool` where masked cells, or cells of an explicit `Pad`, hold `-inf`.

    One of those could beat a real `-inf` or a NaN. So the node ranks stand-ins that are above
    `-inf` and are not NaN, and each value is then read from its winner's cell.
    """
    largest = float(np.finfo(x.dtype).max)
    ranks = x.clip(-largest, largest).kept(~x.map("IsNaN"), math.inf).kept(mask, -math.inf)
    found = _by_node(ranks, windows, searches=True)
    flat = found.places[0]
    for places, window in zip(found.places[1:], windows[1:], strict=True):
        flat = flat * window.length + places
    flat = flat.clip(0, math.prod(w.length for w in windows) - 1)  # for an empty window
    groups = range(windows[0].axis), range(windows[0].axis, x.ndim)
    values = x.flattened(*groups).take_along(flat.flattened(*groups))
    return found._replace(values=values.reshape(flat.shape))


def _by_taps(job: Winners, x: Tensor, mask: Tensor | None) -> _Found:
    cells, present = taps.gathered(x, mask, job.plan)
    cells = cells.kept(present, -math.inf)
    peaks, is_number = cells.reduce("Max"), ~cells.map("IsNaN")
    values = taps.without_taps(peaks.kept(is_number.all(), math.nan))  # `ReduceMax` may skip NaN
    if not job.searches:
        return _Found(values, [])
    # Each NaN outranks the one before it, and all outrank the cells that equal the peak.
    nan_ranks = x.graph.iota(cells.shape[-1]).astype(np.int32) + 2
    ranks = cells.map("Equal", peaks).astype(np.int32).kept(is_number, nan_ranks).kept(present, -1)
    (tap,) = x.graph.node("ArgMax", [ranks], values.shape, [np.int64], axis=-1, keepdims=0)
    runs = [taps.run(x, entry) for entry in job.plan]
    steps = taps.unravelled(tap, [run.most for run in runs])
    return _Found(
        values, [r.first + step * r.dilation for r, step in zip(runs, steps, strict=True)]
    )


def _maxima(job: Winners, x: Tensor, mask: Tensor | None) -> _Found:
    if not job.searches and nodes.is_global("GlobalMaxPool", x, job.plan):
        return _Found(nodes.pool("GlobalMaxPool", x.kept(mask, -math.inf), job.plan)[0], [])
    if not (windows := nodes.windows_for("MaxPool", x, job.plan)):
        return _by_taps(job, x, mask)
    if job.searches and (mask is not None or nodes.pads(windows) is None):
        return _among_absent_cells(x, mask, windows)
    return _by_node(x.kept(mask, -math.inf), windows, job.searches)


def _indices(job: Winners, x: Tensor, found: _Found, extensions: tuple[Extension, ...]) -> Tensor:
    pooled = tuple(entry.axis for entry in job.plan)
    if found.flat is not None and job.index_axes == pooled and not extensions:
        return found.flat
    places = dict(zip(pooled, found.places, strict=True))
    places |= {each.axis: sources(each, places[each.axis]) for each in extensions}
    terms = []
    for position, axis in enumerate(job.index_axes):
        along = places[axis] if axis in places else x.graph.iota(x.shape[axis], axis, x.ndim)
        terms.append(along * math.prod(x.shape[a] for a in job.index_axes[position + 1 :]))
    are_cells = [places[each.axis] >= 0 for each in extensions if each.boundary == "constant"]
    return joined("Add", terms).kept(joined("And", are_cells) if are_cells else None, -1)


def find(
    job: Winners, x: Tensor, mask: Tensor | None = None, ids: Tensor | None = None
) -> list[Tensor]:
    is_min = job.reduction is Reduction.MIN
    extensions, plan = separated(job.plan)
    cells = extended(-as_floats(x) if is_min else as_floats(x), extensions)
    if mask is not None and extensions:
        mask = extended(mask, extensions, constant=True)
    has_cells: Tensor | None
    if ids is not None:
        has_cells, values, *places = segments.maxima(job, cells, mask, ids)
        found = _Found(values, places)
    else:
        found, has_cells = _maxima(dataclasses.replace(job, plan=plan), cells, mask), None
        if mask is not None or taps.may_be_empty(plan):
            has_cells = cell_counts(cells, mask, plan) > 0
    values = -found.values if is_min else found.values
    values = values.kept(has_cells, float(extremes(x.dtype)[is_min]))
    if not job.searches:
        return [values]
    return [values, _indices(job, x, found, extensions).kept(has_cells, -1)]


def presence(job: Presence, mask: Tensor, ids: Tensor | None = None) -> Tensor:
    if ids is not None:
        return segments.cell_counts(job, mask, ids) >= job.min_count
    counted = summable(mask, job.min_count)  # so that a count near `min_count` is exact
    return cell_counts(counted, mask if job.reads_mask else None, job.plan) >= job.min_count
