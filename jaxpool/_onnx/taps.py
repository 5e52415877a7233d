"""Gathers the cells of each window along a new last axis, for pools that have no node."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._geometry.bins import resolve
from jaxpool._geometry.windows import Entry, Plan, Window, ceil_div, resized
from jaxpool._onnx.tensors import Tensor, joined


class Run(NamedTuple):
    """Where each window's cells lie along one axis. The tensors have the rank of the input."""

    first: Tensor
    cells: Tensor  # how many each window has
    most: int  # no window has more cells
    dilation: int


class Groups(NamedTuple):
    """The cells of windows or of segments, and the ways to reduce each such group."""

    cells: Tensor
    present: Tensor | None
    weights: Tensor | None
    sum: Callable[[Tensor], Tensor]
    max: Callable[[Tensor], Tensor]
    broadcast: Callable[[Tensor], Tensor]  # lines a reduced tensor up with the cells
    finished: Callable[[Tensor], Tensor]  # gives a reduced tensor the shape of the result


def run(x: Tensor, entry: Entry) -> Run:
    i, length = x.graph.iota(entry.outputs, entry.axis, x.ndim), entry.length
    if not isinstance(entry, Window):
        (bins,) = resolve((entry,))
        first = i * length / entry.outputs
        end = (i * length + (length + entry.outputs - 1)) / entry.outputs
        return Run(first, end - first, bins.size, 1)
    start, gap = i * entry.stride - entry.low, entry.dilation
    skipped = ((-start).map("Max", 0) + (gap - 1)) / gap
    first = start + skipped * gap
    cells = ((-first + (length + gap - 1)) / gap).map("Min", -skipped + entry.size).map("Max", 0)
    most = entry.size if entry.is_symbolic else min(entry.size, ceil_div(length, gap))
    return Run(first, cells, most, gap)


def per_window(plan: Plan) -> int:
    """Returns the most taps that a window has, which may be symbolic."""
    return math.prod(each.size for each in resolve(plan))


def _is_full(entry: Entry) -> bool:
    if isinstance(entry, Window):
        return not entry.is_padded
    return entry.outputs == 1


def may_be_empty(plan: Plan) -> bool:
    """Whether padding alone can leave a window with no cell."""

    def along_axis(w: Window) -> bool:
        is_wide = any(not is_symbolic_dim(n) and n >= w.span for n in (w.low, w.high))
        straddles = w.dilation > 1 and w.is_padded and (w.is_symbolic or w.dilation > w.length)
        return is_wide or straddles

    return any(along_axis(entry) for entry in plan if isinstance(entry, Window))


def real_cells(x: Tensor, plan: Plan) -> Tensor:
    return joined("Mul", [run(x, entry).cells.astype(x.dtype) for entry in plan])


def declared_cells(x: Tensor, plan: Plan) -> Tensor:
    """Counts each window's real cells and its declared padding."""

    def with_padding(w: Window) -> Window:
        return w._replace(length=w.low + w.length + w.high, low=0, high=0)

    return real_cells(x, tuple(with_padding(e) if isinstance(e, Window) else e for e in plan))


def gathered(x: Tensor, mask: Tensor | None, plan: Plan) -> tuple[Tensor, Tensor | None]:
    """Returns each window's taps in row-major order, and a mask of the real cells, or None."""
    graph, ndim = x.graph, x.ndim
    runs = [run(x, entry) for entry in plan]
    sizes = [each.most for each in runs]

    def gather(array: Tensor) -> Tensor:
        # A new axis goes after each pooled one, and then to the end.
        for entry, each in zip(plan, runs, strict=True):
            places = each.first.reshape([entry.outputs, 1]) + graph.iota(each.most) * each.dilation
            axis = entry.axis
            array = array.broadcast_to(resized(array.shape, {axis: entry.length}))
            array = array.take(places.clip(0, entry.length - 1), axis)
            array = array.transpose([*range(axis + 1), *range(axis + 2, array.ndim), axis + 1])
        return array.reshape([*array.shape[:ndim], math.prod(sizes)])

    conditions = [] if mask is None else [gather(mask)]
    numbers = unravelled(graph.iota(math.prod(sizes)), sizes)
    for entry, each, taps in zip(plan, runs, numbers, strict=True):
        if not _is_full(entry):
            conditions.append(taps < each.cells.reshape([*each.cells.shape, 1]))
    return gather(x), joined("And", conditions) if conditions else None


def groups(x: Tensor, mask: Tensor | None, weights: Tensor | None, plan: Plan) -> Groups:
    return Groups(
        *gathered(x, mask, plan),
        weights if weights is None else gathered(weights.astype(x.dtype), None, plan)[0],
        lambda cells: cells.reduce("Sum"),
        lambda cells: cells.reduce("Max"),
        lambda reduced: reduced,
        without_taps,
    )


def counted(cells: Tensor, present: Tensor | None) -> Tensor:
    """Returns the number of cells in each gathered window, as floats."""
    if present is None:
        return cells.graph.constant(cells.shape[-1], cells.dtype)
    return present.astype(np.int64).reduce("Sum").astype(cells.dtype)


def unravelled(numbers: Tensor, sizes: list[int]) -> list[Tensor]:
    quotients = [numbers / math.prod(sizes[i + 1 :]) for i in range(len(sizes))]
    return [quotients[0], *(q % size for q, size in zip(quotients[1:], sizes[1:], strict=True))]


def without_taps(reduced: Tensor) -> Tensor:
    return reduced.reshape(reduced.shape[:-1])
