"""The oracle of maxima and minima."""

import functools

import numpy as np

from tests.support.oracle.answers import (
    copy,
    flat_index,
    is_present,
    limits,
    quietly,
    widened,
)
from tests.support.oracle.windows import (
    adaptive_spans,
    by_segments,
    each_window,
    fractional_spans,
    globally,
    pooled_shape,
    with_fixed_windows,
)


@quietly
def _best(x, axes, spans, beats, fill, where=None, index_axes=None, min_count=1):
    flat, present = widened(x).ravel(), is_present(x, where)
    source = np.full(pooled_shape(x.shape, axes, spans), -1)
    for output, cells, _ in each_window(x.shape, axes, spans):
        winner = np.full(output.shape, -1)
        for cell in cells:
            wins = (winner < 0) | beats(flat[cell], flat[winner]) | np.isnan(flat[cell])
            winner = np.where(present[cell] & wins, cell, winner)
        source.flat[output] = np.where(present[cells].sum(0) < min_count, -1, winner)
    return copy(x, source, fill, flat_index(source, x.shape, index_axes or axes))


def _worst(x, end, empty_value):
    return limits(x.dtype)[end] if empty_value is None else empty_value


@with_fixed_windows
def max_pool(x, axes, spans, where, empty_value=None, min_count=1):
    fill = _worst(x, 0, empty_value)
    return _best(x, axes, spans, np.greater, fill, where, range(x.ndim), min_count)


@with_fixed_windows
def min_pool(x, axes, spans, where, empty_value=None, min_count=1):
    fill = _worst(x, 1, empty_value)
    return _best(x, axes, spans, np.less, fill, where, range(x.ndim), min_count)


def adaptive_max_pool(
    x, output_size, *, axes, where=None, index_axes=None, empty_value=None, min_count=1
):
    spans, fill = adaptive_spans(x.shape, output_size, axes), _worst(x, 0, empty_value)
    return _best(x, axes, spans, np.greater, fill, where, index_axes, min_count)


global_max_pool = functools.partial(globally, adaptive_max_pool)
segment_max_pool = functools.partial(by_segments, adaptive_max_pool)
segment_min_pool = functools.partial(by_segments, min_pool, size=None)


def fractional_max_pool(x, kernel_size, *, output_size, axes, samples, index_axes=None):
    spans = fractional_spans(x.shape, kernel_size, output_size, axes, samples)
    return _best(x, axes, spans, np.greater, limits(x.dtype)[0], None, index_axes)
