"""Maxima and minima, with their indices."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxpool._dtypes import extremes
from jaxpool._geometry.boundaries import separated
from jaxpool._geometry.windows import Extension
from jaxpool._jobs import Winners
from jaxpool._onnx import nodes, segments, taps
from jaxpool._onnx.cells import extended, sources
from jaxpool._onnx.dtypes import as_floats
from jaxpool._onnx.sums import cell_counts
from jaxpool._onnx.tensors import Tensor, joined
from jaxpool._reductions import Reduction


class _Found(NamedTuple):
    values: Tensor
    places: list[Tensor]  # of the winners, along each pooled axis, if the job searches
    flat: Tensor | None = None  # the same in row-major order, if that comes for free


def _above_the_absent(x: Tensor) -> Tensor:
    return x.map("Max", float(np.finfo(x.dtype).min))


def _by_node(job: Winners, x: Tensor, mask: Tensor | None, windows: nodes.Windows) -> _Found:
    if job.searches and (mask is not None or nodes.pads(windows) is None):
        x = _above_the_absent(x)
    x, inner = nodes.padded(x.kept(mask, -math.inf), windows, -math.inf)
    values, *flat = nodes.pool("MaxPool", x, inner, job.searches, **nodes.attributes(inner))
    places = taps.unravelled(flat[0], [w.length for w in inner]) if flat else []
    if inner is windows:
        return _Found(values, places, *flat)
    return _Found(values, [each - w.low for each, w in zip(places, windows, strict=False)])


def _by_taps(job: Winners, x: Tensor, mask: Tensor | None) -> _Found:
    cells, present = taps.gathered(x, mask, job.plan)
    values = taps.without_taps(cells.kept(present, -math.inf).reduce("Max"))
    if not job.searches:
        return _Found(values, [])
    ranked = _above_the_absent(cells).kept(present, -math.inf)
    (tap,) = x.graph.node("ArgMax", [ranked], values.shape, [np.int64], axis=-1, keepdims=0)
    runs = [taps.run(x.graph, entry, x.ndim) for entry in job.plan]
    steps = taps.unravelled(tap, [run.most for run in runs])
    return _Found(
        values, [r.first + step * r.dilation for r, step in zip(runs, steps, strict=True)]
    )


def _maxima(job: Winners, x: Tensor, mask: Tensor | None) -> _Found:
    if not job.searches and nodes.is_global("GlobalMaxPool", x, job.plan):
        return _Found(nodes.pool("GlobalMaxPool", x.kept(mask, -math.inf), job.plan)[0], [])
    windows = nodes.windows_for("MaxPool", x, job.plan)
    return _by_node(job, x, mask, windows) if windows else _by_taps(job, x, mask)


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
    job: Winners,
    x: Tensor,
    mask: Tensor | None = None,
    ids: Tensor | None = None,
    empty_value: Tensor | None = None,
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
    worst = float(extremes(x.dtype)[is_min])
    fill = worst if empty_value is None else empty_value.astype(x.dtype).astype(values.dtype)
    values = values.kept(has_cells, fill)
    if not job.searches:
        return [values]
    return [values, _indices(job, x, found, extensions).kept(has_cells, -1)]
