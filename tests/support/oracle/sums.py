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
    with_fixed_windows,
)


def _totals(x, axes, spans, where):
    """Returns the sums of integers, as Python's own, which neither round nor wrap."""
    flat = np.where(is_present(x, where), widened(x).ravel(), 0).astype(object)
    totals = np.zeros(pooled_shape(x.shape, axes, spans), object)
    for output, cells, _ in each_window(x.shape, axes, spans):
        totals.flat[output] = flat[cells].sum(0)
    return totals


def _mean(x, axes, spans, where, count_include_pad=True, divisor_override=None):
    def divisor(cells, present, declared):
        padding = float(declared - len(cells)) if count_include_pad else 0
        return divisor_override or present.sum(0) + padding

    def rule(cells, *counts):
        return cells.sum(0) / divisor(cells, *counts), 1 / divisor(cells, *counts)

    if is_float(x.dtype):
        return reduce_windows(x, axes, spans, where, rule)
    divisors = reduce_windows(x, axes, spans, where, lambda *window: (divisor(*window), 0)).values
    divisors = np.frompyfunc(lambda count: int(count) or 1, 1, 1)(divisors)
    return Answer((_totals(x, axes, spans, where) / divisors).astype(float), None, None)


avg_pool = with_fixed_windows(_mean)


@with_fixed_windows
def sum_pool(x, axes, spans, where):
    if is_float(x.dtype):
        return _mean(x, axes, spans, where, divisor_override=1)
    wrapped = (_totals(x, axes, spans, where) % 2**64).astype(np.uint64)
    return Answer(wrapped.astype(widened(x).dtype), None, None)


def adaptive_avg_pool(x, output_size, *, axes, where=None):
    return _mean(x, axes, adaptive_spans(x.shape, output_size, axes), where)


global_avg_pool = functools.partial(globally, adaptive_avg_pool)


segment_avg_pool = functools.partial(by_segments, adaptive_avg_pool)
