"""Evenly spaced cells of an array, which may run past its ends."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._dtypes import constant, is_canonical
from jaxpool._geometry.windows import ceil_div, resized
from jaxpool._types import Fill


class Cut(NamedTuple):
    """Cells `start + stride * arange(cells)` of an axis, which may lie outside it."""

    axis: int
    start: int
    cells: int
    stride: int = 1


def shardable(x: Array) -> Array:
    """A no-op that frees `x` to be sharded like its users.

    A bug in XLA: it mistakes a negative or interior pad whose operand is replicated and whose
    result is sharded. `tests/test_upstream_bugs.py` shows it. This goes between a caller's array
    and such a pad.
    """
    return lax.neg(lax.neg(x))


def _inside(cut: Cut, length: int) -> tuple[int, Cut]:
    """How many of the cells lie before the axis, and the cut of those that lie within it."""
    axis, start, cells, stride = cut
    before = min(cells, max(0, ceil_div(-start, stride)))
    count = max(0, min(cells, ceil_div(length - start, stride)) - before)
    # A bug in XLA: it partitions a slice of one cell wrongly unless the stride is 1.
    # `tests/test_upstream_bugs.py` shows it.
    return before, Cut(
        axis, start + before * stride if count else 0, count, stride if count > 1 else 1
    )


def _spliced(x: Array, cut: Cut, fill: Fill) -> Array:
    """`take`, by splitting and joining alone."""
    before, (axis, start, count, stride) = _inside(cut, x.shape[cut.axis])

    def keep(x: Array, axis: int, start: int, count: int) -> Array:
        rest = x.shape[axis] - start - count
        return lax.split(x, (start, count, rest), axis)[1] if start or rest else x

    def widen(x: Array, before: int, after: int) -> Array:
        first, last = (
            lax.full_like(x, fill, shape=resized(x.shape, {axis: n})) for n in (before, after)
        )
        return lax.concatenate([part for part in (first, x, last) if part.shape[axis]] or [x], axis)

    x = keep(x, axis, start, (count - 1) * stride + 1)
    if stride > 1:
        runs = widen(x, 0, stride - 1).reshape(*x.shape[:axis], count, stride, *x.shape[axis + 1 :])
        x = keep(runs, axis + 1, 0, 1).reshape(resized(x.shape, {axis: count}))
    return widen(x, before, cut.cells - before - count)


def take(x: Array, cuts: Iterable[Cut], fill: Fill) -> Array:
    """Only slices and pads, so that shards exchange only halos."""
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
        else:  # Slice first: XLA would write out a padded array that several taps share.
            before, (_, starts[axis], count, strides[axis]) = _inside(cut, length)
            limits[axis] = starts[axis] + (count - 1) * strides[axis] + 1
            padding[axis] = (before, cells - before - count, 0)
    if any(starts) or tuple(limits) != x.shape or max(strides, default=1) > 1:
        x = lax.slice(x, starts, limits, strides)
    return lax.pad(x, value, padding) if any(map(any, padding)) else x


def take_transposably(x: Array, cuts: Iterable[Cut], fill: Fill) -> Array:
    """`take`, for code that JAX differentiates. Its slices and pads transpose to pads.

    XLA partitions some of those wrongly, and with x64 off JAX cannot transpose one of 64 bits
    before 0.12.2. `tests/test_upstream_bugs.py` shows these.
    """
    cuts = list(cuts)
    if any(is_symbolic_dim(n) for cut in cuts for n in (x.shape[cut.axis], *cut)):
        return take(x, cuts, fill)
    if not is_canonical(x.dtype) and jax.__version_info__ < (0, 12, 2):
        return functools.reduce(lambda x, cut: _spliced(x, cut, fill), cuts, x)
    leads, insides = zip(*(_inside(cut, x.shape[cut.axis]) for cut in cuts), strict=True)
    # In one slice, a crop and a stride would transpose to a pad between cells with wide edges too.
    x = take(x, [Cut(c.axis, c.start, (c.cells - 1) * c.stride + 1) for c in insides], fill)
    x = take(x, [cut._replace(start=0) for cut in insides], fill)
    # Without this, XLA would take the result of a negative pad for its operand.
    x = shardable(x)
    return take(x, [Cut(c.axis, -n, c.cells) for c, n in zip(cuts, leads, strict=True)], fill)
