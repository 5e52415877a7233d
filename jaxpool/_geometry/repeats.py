"""Leaves out the windows that are empty or repeat others, as most are under a huge padding."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpool._dtypes import constant
from jaxpool._geometry.windows import Plan, Window, ceil_div, resized
from jaxpool._reductions import Reduction
from jaxpool._types import Fill


class Repeats(NamedTuple):
    """Says how to get all the results along an axis from those that are computed."""

    axis: int
    empty_before: int
    empty_after: int
    # The `period` results from `start` on appear `copies` times in a row.
    start: int
    period: int
    copies: int


def _shortened(window: Window) -> tuple[Window, Repeats]:
    length, stride, period = window.length, window.stride, window.period
    # Keep the windows that reach the input, or else one empty window.
    first = min(max(0, ceil_div(window.low - window.span + 1, stride)), window.outputs - 1)
    stop = max(min(window.outputs, ceil_div(window.low + length, stride)), first + 1)
    if window.size == 0:
        stop = first + 1
    low, outputs = window.low - first * stride, stop - first
    # Windows that pass both ends of the input repeat with the period. Shortening every window by
    # whole periods leaves those repeats out, and takes only padding from the other windows.
    start = max(0, ceil_div(length + low - window.span, stride))
    spare = max(0, (min(outputs, low // stride + 1) - start) // period - 1)
    shift = spare * period * stride
    computed = window._replace(
        outputs=outputs - spare * period,
        size=window.size - shift // window.dilation,
        low=low - shift,
    )
    cycle = (start, period, spare + 1) if spare else (0, 0, 1)
    return computed, Repeats(window.axis, first, window.outputs - stop, *cycle)


def without_repeats(plan: Plan) -> tuple[Plan, list[Repeats]]:
    """Returns the plan to compute, and how to get the results of `plan` from its results."""
    computed, repeats = list(plan), []
    for position, window in enumerate(plan):
        if isinstance(window, Window) and not window.is_symbolic:
            window = window.trimmed()
            if window.size == 0 or window.is_mostly_padding:
                shorter, repeat = _shortened(window)
                if shorter.outputs < window.outputs:
                    computed[position] = shorter
                    repeats.append(repeat)
    return tuple(computed), repeats


def restored(y: Array, repeats: Sequence[Repeats], empty: Fill) -> Array:
    """Puts back the copies of each result, and `empty` for each empty window."""
    for axis, empty_before, empty_after, start, period, copies in repeats:
        before, after = (
            lax.full_like(y, constant(empty, y.dtype), shape=resized(y.shape, {axis: count}))
            for count in (empty_before, empty_after)
        )
        head, cycle, tail = lax.split(y, (start, period, y.shape[axis] - start - period), axis)
        cycle = lax.expand_dims(cycle, [axis])
        cycles = jnp.broadcast_to(cycle, resized(cycle.shape, {axis: copies}))
        parts = before, head, cycles.reshape(resized(y.shape, {axis: copies * period})), tail, after
        y = lax.concatenate([part for part in parts if part.shape[axis]], axis)
    return y


def condensed(y: Array, repeats: Sequence[Repeats], reduction: Reduction) -> Array:
    """Combines the copies of each result. With a sum, it is the transpose of `restored`."""
    for axis, empty_before, empty_after, start, period, copies in repeats:
        rest = y.shape[axis] - empty_before - start - copies * period - empty_after
        sizes = empty_before, start, copies * period, rest, empty_after
        _, head, cycles, tail, _ = lax.split(y, sizes, axis)
        cycles = cycles.reshape(*y.shape[:axis], copies, period, *y.shape[axis + 1 :])
        parts = head, reduction.fold([cycles], (axis,)), tail
        y = lax.concatenate([part for part in parts if part.shape[axis]], axis)
    return y
