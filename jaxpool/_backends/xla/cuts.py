"""Takes evenly spaced cells of an array, and pads where they run past its ends."""

from collections.abc import Iterable
from typing import NamedTuple

from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.workarounds import shardable
from jaxpool._dtypes import constant
from jaxpool._geometry.windows import ceil_div
from jaxpool._types import Fill


class Cut(NamedTuple):
    """Cells `start + stride * arange(cells)` of an axis, which may lie outside it."""

    axis: int
    start: int
    cells: int
    stride: int = 1


def _inside(cut: Cut, length: int) -> tuple[int, Cut]:
    """Returns how many of the cells lie before the axis, and the cut of those within it."""
    axis, start, cells, stride = cut
    before = min(cells, max(0, ceil_div(-start, stride)))
    count = max(0, min(cells, ceil_div(length - start, stride)) - before)
    # A bug in XLA: it partitions a slice of one cell wrongly unless the stride is 1.
    step = stride if count > 1 else 1
    return before, Cut(axis, start + before * stride if count else 0, count, step)


def take(x: Array, cuts: Iterable[Cut], fill: Fill) -> Array:
    """Returns the cells of `cuts`. It only slices and pads, so shards exchange only halos."""
    value = constant(fill, x.dtype)
    starts, limits, strides = [0] * x.ndim, list(x.shape), [1] * x.ndim
    padding = [(0, 0, 0)] * x.ndim
    for cut in cuts:
        axis, start, cells, stride = cut
        length = x.shape[axis]
        if any(map(is_symbolic_dim, (length, start, cells))):
            limits[axis], strides[axis] = (cells - 1) * stride + 1, stride
            ends = (-start, start + limits[axis] - length, 0)
            edges = [ends if other == axis else (0, 0, 0) for other in range(x.ndim)]
            x = lax.pad(shardable(x), value, edges)
        else:  # Slice first: XLA would store a padded array that several taps share.
            before, (_, starts[axis], count, strides[axis]) = _inside(cut, length)
            limits[axis] = starts[axis] + (count - 1) * strides[axis] + 1
            padding[axis] = (before, cells - before - count, 0)
    if any(starts) or tuple(limits) != x.shape or max(strides, default=1) > 1:
        x = lax.slice(x, starts, limits, strides)
    return lax.pad(x, value, padding) if any(map(any, padding)) else x
