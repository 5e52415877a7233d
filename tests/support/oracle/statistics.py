"""The oracle of norms, variances, quantiles, log-sum-exp, power means and blurs."""

import functools
import math

import numpy as np

from tests.support.oracle.answers import (
    Answer,
    axis_list,
    is_float,
    limits,
    per_axis,
    quietly,
)
from tests.support.oracle.windows import (
    by_plane,
    by_segments,
    fixed_spans,
    reduce_windows,
    with_fixed_windows,
)


@with_fixed_windows
def lp_pool(x, axes, spans, where, p, **shared):
    def rule(cells, present, declared):
        if p == np.inf:
            norm = np.abs(cells).max(0, initial=0)
            return norm, np.sign(cells) * (np.abs(cells) == norm)
        norm = (np.abs(cells) ** p).sum(0) ** (1 / p)
        return norm, np.where(cells == 0, 0, np.sign(cells) * (np.abs(cells) / norm) ** (p - 1))

    return reduce_windows(x, axes, spans, where, rule, **shared)


def _spread(x, axes, spans, where, ddof=0, is_root=False, **shared):
    def rule(cells, present, declared, weights=None):
        weights = present * 1.0 if weights is None else weights
        heaviest = present & (weights == weights.max(0, initial=0))
        first = np.where(heaviest, cells, -np.inf).max(0, initial=-np.inf)
        cells, divisor = np.where(present, cells - first, 0), weights.sum(0) - ddof
        deviations = np.where(present, cells - (weights * cells).sum(0) / weights.sum(0), 0)
        variance = (weights * deviations**2).sum(0) / divisor
        factor = (np.where(variance == 0, 0, variance**-0.5) if is_root else 2) / divisor
        slopes, in_weights = factor * weights * deviations, factor * (deviations**2 - variance) / 2
        return variance ** (0.5 if is_root else 1), slopes, divisor <= 0, in_weights

    return reduce_windows(x, axes, spans, where, rule, **shared)


var_pool = with_fixed_windows(_spread)
std_pool = functools.partial(var_pool, is_root=True)


@functools.cache
def _quantile_of_ranks(count, q, method):
    """Says which ranks NumPy reads, and by how much."""
    return np.quantile(np.arange(max(1, count)), q, method=method)


def _quantiles(x, axes, spans, where, q, method="linear", **shared):
    def one(fraction):
        def rule(cells, present, declared):
            ranks = np.lexsort([cells, ~present], 0).argsort(0) if cells.size else cells
            has_nan, counts = np.isnan(cells).any(0), present.sum(0)
            wanted = [_quantile_of_ranks(n, fraction, method) for n in counts]
            shares = np.maximum(0, 1 - abs(ranks - np.array(wanted)))
            value = np.where(shares > 0, shares * cells, 0).sum(0)
            return np.where(has_nan, np.nan, value), np.where(has_nan, 0, shares)

        return reduce_windows(x, axes, spans, where, rule, **shared)

    if x.dtype in ("int64", "uint64") and method not in ("linear", "midpoint"):
        # float64 cannot hold the cells, so it ranks their numbers.
        cells, numbers = np.unique(x, return_inverse=True)
        cells = np.append(cells, x.dtype.type(shared.get("empty_value") or 0))
        shared |= {"empty_value": -1}
        found = _quantiles(numbers.reshape(x.shape) * 1.0, axes, spans, where, q, method, **shared)
        return Answer(cells[found.values.astype(int)], None, None)
    if np.ndim(q) == 0:
        return one(q)
    answers = list(map(one, q))
    return Answer(
        np.stack([each.values for each in answers]),
        quietly(lambda parts: sum(each.vjp(c) for each, c in zip(answers, parts, strict=True))),
        lambda tangent: np.stack([each.jvp(tangent) for each in answers]),
    )


quantile_pool = with_fixed_windows(_quantiles)
median_pool = functools.partial(quantile_pool, q=0.5)


@with_fixed_windows
def logsumexp_pool(x, axes, spans, where, **shared):
    def rule(cells, present, declared):
        cells = np.where(present, cells, -np.inf)
        peak = cells.max(0, initial=-np.inf)
        terms = np.where(cells == np.inf, 1, np.exp(cells - peak))
        return np.logaddexp.reduce(cells, 0), np.where(peak == -np.inf, 0, terms / terms.sum(0))

    empty = limits(x.dtype)[0] if is_float(x.dtype) else -np.inf
    return reduce_windows(x, axes, spans, where, rule, empty, **shared)


segment_var_pool = functools.partial(by_segments, var_pool, size=None)
segment_std_pool = functools.partial(by_segments, std_pool, size=None)
segment_logsumexp_pool = functools.partial(by_segments, logsumexp_pool, size=None)


@quietly
def segment_softmax(x, segment_ids, num_segments, *, axis, where=None):
    """The slopes of a log-sum-exp. Their Jacobian, `diag(y) - outer(y, y)`, is symmetric."""
    peaks = segment_logsumexp_pool(x, segment_ids, num_segments, axis=axis, where=where)
    y = peaks.vjp(np.ones(peaks.values.shape))

    @quietly
    def derivative(direction):
        direction = np.asarray(direction, float)
        return np.where(y == 0, 0, y * direction - peaks.vjp(peaks.jvp(direction)))

    return Answer(y, derivative, derivative)


@with_fixed_windows
def _gem_pool(x, axes, spans, where, p=3.0, eps=1e-6, **shared):
    powers = np.broadcast_to(np.asarray(p, float), x.shape).ravel()
    powers = powers[by_plane(x.shape, axes)[:, *[0] * len(axes)]]

    def rule(cells, present, declared):
        floored, count = np.maximum(cells, eps), present.sum(0)
        mean = (np.where(present, floored**powers, 0).sum(0) / count) ** (1 / powers)
        return mean, np.where(cells < eps, 0, (floored / mean) ** (powers - 1) / count)

    return reduce_windows(x, axes, spans, where, rule, **shared)


def gem_pool(x, kernel_size=None, *window, **options):
    return _gem_pool(x, kernel_size, *window, **options)


def blur_pool(x, kernel_size=3, stride=2, padding=None, *, axes, boundary="reflect", sigma=None):
    sizes = per_axis(kernel_size, len(axis_list(axes, x.ndim)))
    padding = [((k - 1) // 2, k // 2) for k in sizes] if padding is None else padding
    rows = [[math.comb(k - 1, j) / 2 ** (k - 1) for j in range(k)] for k in sizes]
    if sigma is not None:
        pairs = zip(sizes, per_axis(sigma, len(sizes)), strict=True)
        bells = [np.exp(-(((np.arange(k) - (k - 1) / 2) / s) ** 2) / 2) for k, s in pairs]
        rows = [bell / bell.sum() for bell in bells]
    weights = functools.reduce(np.kron, rows, [1.0])[:, None]

    @with_fixed_windows
    def pool(x, axes, spans, where):
        return reduce_windows(x, axes, spans, where, lambda x, *_: ((weights * x).sum(0), weights))

    modes = [mode or "constant" for mode in per_axis(boundary, len(sizes))]
    return pool(x, sizes, stride, padding, axes=axes, boundary=modes)


def torch_lp_pool(x, *window, axes, p, **options):
    """Computes `lp_pool{N}d` for a finite `p`: no absolute value, and partial windows rescaled."""
    taps = math.prod(per_axis(window[0], len(axes)))

    def rule(cells, present, declared):
        root = ((cells**p).sum(0) * taps / declared) ** (1 / p)
        slopes = taps / declared * cells ** (p - 1) * root ** (1 - p)
        return root, np.where(cells.any(0), slopes, 0)

    return reduce_windows(x, axes, fixed_spans(x.shape, *window, axes=axes, **options), None, rule)
