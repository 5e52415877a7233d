"""The kernel of `Extract`. It only slices, pads and reshapes, so its transpose has no scatter.

An axis is cut into *blocks* of `stride` cells. A window starts at the same place in each block, so
all its taps that fall within one block are a single slice, for every window at once.
"""

import itertools
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.workarounds import shardable
from jaxpool._dtypes import accumulator
from jaxpool._geometry.windows import MOST_UNROLLED, Window, ceil_div, is_whole_axis
from jaxpool._jobs import Extract


def _in_runs(x: Array, window: Window) -> Array | None:
    """Extracts a long window as a short window of shorter runs, so that the program stays short.

    Returns None if there would be far more runs than cells or taps, as under a vast padding.
    """
    step = window.stride if 2 * window.stride <= window.size else 1  # so runs start on a stride
    run = step * ceil_div(window.size, MOST_UNROLLED * step)
    count = ceil_div(window.size, run)
    inner, outer = window._replace(size=count * run).split(count, run)
    if not window.is_symbolic and inner.outputs > window.length + window.outputs * window.size:
        return None
    taps = jnp.swapaxes(_taps(_taps(x, inner), outer), -1, -2)
    return lax.slice_in_dim(lax.collapse(taps, x.ndim), 0, window.size, axis=x.ndim)


def _taps(x: Array, window: Window) -> Array:
    """Returns the windows along one axis, with their taps on a new last axis."""
    axis, length, outputs, size, stride, dilation, low = window[:7]
    if not isinstance(low, int):  # symbolic padding, which must be applied first
        return _taps(take(x, [Cut(axis, -low, window.reach)], 0), window.without_padding()[1])
    if not window.is_symbolic and outputs == 1:
        stride = length  # a lone window has any stride, and this one makes a single block
    # Past the length of the axis, a block would be mostly padding. Each tap is then its own slice.
    width = stride if window.is_symbolic or stride <= length else 1
    is_long = min(size, window.span // width) > 2 * MOST_UNROLLED
    if is_long and (taps := _in_runs(x, window)) is not None:
        return taps
    places = (divmod(tap * dilation - low, width) for tap in range(size))  # a block, and a cell
    groups = [[*group] for _, group in itertools.groupby(places, lambda place: place[0])]
    count = ceil_div(length, width)
    blocks = take(x, [Cut(axis, 0, count * width)], 0)
    blocks = blocks.reshape(*x.shape[:axis], count, width, *x.shape[axis + 1 :])

    def part(block: int, first: int, cells: int) -> Array:
        cuts = Cut(axis, block, outputs, stride // width), Cut(axis + 1, first, cells, dilation)
        return take(blocks, cuts, 0)

    parts = [part(*group[0], len(group)) for group in groups]
    return jnp.moveaxis(lax.concatenate(parts, axis + 1), axis + 1, -1)


def extract(tuning: Tuning, job: Extract, x: Array) -> Array:
    def forward(x: Array) -> Array:
        for window, tap_axis in job.pairs:
            if is_whole_axis(window):
                x = jnp.swapaxes(x, window.axis, tap_axis)
            else:
                taps = _taps(x, cast(Window, window))
                x = jnp.moveaxis(lax.squeeze(taps, [tap_axis]), -1, tap_axis)
        return x

    if not job.transposed:
        return forward(x)
    wide = x.astype(accumulator(x.dtype))
    like = jax.typeof(wide).update(job.result_shape(x.shape))
    (cells,) = jax.linear_transpose(forward, like)(shardable(wide))
    return cast(Array, cells.astype(x.dtype))
