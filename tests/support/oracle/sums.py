"""The oracle of sums and averages."""

import functools

import numpy as np

from tests.support.oracle.answers import (
    Answer,
    is_float,
    is_present,
    widened,
)
from tests.support.oracle.windows import (
    adaptive_spans,
    by_segments,
    each_window,
    globally,
    pooled_shape,
    reduce_windows,
    too_few,
    with_fixed_windows,
)


def _totals(x, axes, spans, where, weights=None):
    """Returns the sums of integers, as Python's own, which neither round nor wrap."""
    flat = np.where(is_present(x, where), widened(x).ravel(), 0).astype(object)
    if weights is not None:
        flat *= np.broadcast_to(widened(weights), x.shape).ravel().astype(object)
    totals = np.zeros(pooled_shape(x.shape, axes, spans), object)
    for output, cells, _ in each_window(x.shape, axes, spans):
        totals.flat[output] = flat[cells].sum(0)
    return totals


def _whole_numbers(values, x, axes, spans, where, min_count=1, empty_value=0):
    values[too_few(x, axes, spans, where, min_count)] = empty_value
    return Answer(values, None, None)


def _weighted_mean(cells, present, declared, weights):
    total = weights.sum(0)
    mean = (weights * cells).sum(0) / total
    return mean, weights / total, total == 0, (cells - mean) / total


def _mean(x, axes, spans, where, count_include_pad=True, divisor_override=None, **shared):
    def divisor(cells, present, declared):
        padding = float(declared - len(cells)) if count_include_pad else 0
        return divisor_override or present.sum(0) + padding

    def rule(cells, *counts):
        return cells.sum(0) / divisor(cells, *counts), 1 / divisor(cells, *counts)

    if "weights" in shared:
        return reduce_windows(x, axes, spans, where, _weighted_mean, **shared)
    if is_float(x.dtype):
        return reduce_windows(x, axes, spans, where, rule, **shared)
    divisors = reduce_windows(x, axes, spans, where, lambda *window: (divisor(*window), 0)).values
    divisors = np.frompyfunc(lambda count: int(count) or 1, 1, 1)(divisors)
    means = (_totals(x, axes, spans, where) / divisors).astype(float)
    return _whole_numbers(means, x, axes, spans, where, **shared)


avg_pool = with_fixed_windows(_mean)


@with_fixed_windows
def sum_pool(x, axes, spans, where, weights=None, **shared):
    def rule(cells, present, declared, weights=1):
        return (weights * cells).sum(0), weights, False, cells

    if is_float(x.dtype) or (weights is not None and is_float(weights.dtype)):
        return reduce_windows(x, axes, spans, where, rule, weights=weights, **shared)
    wrapped = (_totals(x, axes, spans, where, weights) % 2**64).astype(np.uint64)
    return _whole_numbers(wrapped.astype(widened(x).dtype), x, axes, spans, where, **shared)


def adaptive_avg_pool(x, output_size, *, axes, where=None, **shared):
    return _mean(x, axes, adaptive_spans(x.shape, output_size, axes), where, **shared)


global_avg_pool = functools.partial(globally, adaptive_avg_pool)
segment_avg_pool = functools.partial(by_segments, adaptive_avg_pool)
segment_sum_pool = functools.partial(by_segments, sum_pool, size=None)
