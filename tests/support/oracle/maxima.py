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
def _best(x, axes, spans, beats, fill, where=None, index_axes=None):
    flat, present = widened(x).ravel(), is_present(x, where)
    source = np.full(pooled_shape(x.shape, axes, spans), -1)
    for output, cells, _ in each_window(x.shape, axes, spans):
        winner = np.full(output.shape, -1)
        for cell in cells:
            wins = (winner < 0) | beats(flat[cell], flat[winner]) | np.isnan(flat[cell])
            winner = np.where(present[cell] & wins, cell, winner)
        source.flat[output] = winner
    return copy(x, source, fill, flat_index(source, x.shape, index_axes or axes))


def _worst(x, end, empty_value):
    return limits(x.dtype)[end] if empty_value is None else empty_value


@with_fixed_windows
def max_pool(x, axes, spans, where, empty_value=None):
    return _best(x, axes, spans, np.greater, _worst(x, 0, empty_value), where, range(x.ndim))


@with_fixed_windows
def min_pool(x, axes, spans, where, empty_value=None):
    return _best(x, axes, spans, np.less, _worst(x, 1, empty_value), where, range(x.ndim))


def adaptive_max_pool(x, output_size, *, axes, where=None, index_axes=None, empty_value=None):
    spans = adaptive_spans(x.shape, output_size, axes)
    return _best(x, axes, spans, np.greater, _worst(x, 0, empty_value), where, index_axes)


global_max_pool = functools.partial(globally, adaptive_max_pool)
segment_max_pool = functools.partial(by_segments, adaptive_max_pool)


def fractional_max_pool(x, kernel_size, *, output_size, axes, samples, index_axes=None):
    spans = fractional_spans(x.shape, kernel_size, output_size, axes, samples)
    return _best(x, axes, spans, np.greater, limits(x.dtype)[0], None, index_axes)
