"""Writers for statistics. Each works relative to a window's largest cell, to stay in range."""

import math
from typing import cast

import numpy as np

from jaxpool._geometry.positions import along
from jaxpool._geometry.windows import Plan, Window, resized
from jaxpool._jobs import (
    Job,
    LogSumExp,
    MaxNorm,
    Norm,
    PowerMean,
    Quantile,
    Softmax,
    Statistic,
    Variance,
    Winners,
)
from jaxpool._onnx import nodes, segments, taps, winners
from jaxpool._onnx.dtypes import as_floats, summable
from jaxpool._onnx.sums import weighed, window_sums
from jaxpool._onnx.tensors import Tensor
from jaxpool._reductions import Reduction

# `LpPool` takes a whole `p`, and does not scale. A higher one would overflow on ordinary input.
_PLAIN_POWERS = (1, 2, 3, 4)


def _usable(peaks: Tensor, otherwise: float) -> Tensor:
    """Returns `peaks`, but `otherwise` for one that is zero or infinite, and so cannot scale."""
    return peaks.kept((abs(peaks) > 0) & (abs(peaks) < math.inf), otherwise)


def _gathered(job: Statistic, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    return taps.gathered(summable(x, taps.per_window(job.plan)), mask, job.plan)


def _by_node(plan: Plan, p: int, x: Tensor) -> Tensor | None:
    if nodes.is_global("GlobalLpPool", x, plan):
        return nodes.pool("GlobalLpPool", x, plan, p=p)[0]
    if not (windows := nodes.windows_for("LpPool", x, plan)):
        return None
    x, windows = nodes.padded(x, windows, 0)
    return nodes.pool("LpPool", x, windows, p=p, **nodes.attributes(windows))[0]


def max_norm(job: MaxNorm, x: Tensor, mask: Tensor | None = None) -> Tensor:
    largest, x = Winners(job.name, job.plan, (), Reduction.MAX), as_floats(x).kept(mask, 0)
    (peaks,) = winners.find(largest, abs(x))
    return peaks.kept(~(peaks < 0), 0)


def norm(job: Norm, x: Tensor, mask: Tensor | None = None) -> Tensor:
    p, dtype = cast(float, job.p), x.dtype
    x, norms = summable(x, taps.per_window(job.plan)).kept(mask, 0), None
    if p in _PLAIN_POWERS and not (job.like_torch and p % 2):
        if x.dtype == np.float64 != dtype:  # float64 holds these powers of any narrower dtype
            norms = window_sums(abs(x) ** p, job.plan) ** (1 / p)
        else:
            norms = _by_node(job.plan, int(p), x)
    if norms is None:
        cells, present = taps.gathered(x, None, job.plan)
        cells = (cells if job.like_torch else abs(cells)).kept(present, 0)
        scale = _usable(abs(cells).reduce("Max"), 1)
        norms = taps.without_taps(((cells / scale) ** p).reduce("Sum") ** (1 / p) * scale)
    windows = [entry for entry in job.plan if isinstance(entry, Window)]
    if job.like_torch and any(window.is_padded for window in windows):
        fractions = taps.real_cells(x, job.plan) / float(math.prod(w.size for w in windows))
        norms /= fractions ** (1 / p)
    return norms


def _groups(
    job: Job,
    x: Tensor,
    mask: Tensor | None = None,
    weights: Tensor | None = None,
    ids: Tensor | None = None,
) -> taps.Groups:
    if ids is not None:
        return segments.groups(job, x, mask, weights, ids)
    x = summable(x, taps.per_window(job.plan))
    # Weights widen the range of the terms, and a cell that weighs nothing may set their scale.
    return taps.groups(x if weights is None else x.astype(np.float64), mask, weights, job.plan)


def variance(job: Variance, x: Tensor, **operands: Tensor) -> Tensor:
    """Measures the cells from the highest of those that weigh the most."""
    cells, present, weights, total, highest, broadcast, finished = _groups(job, x, **operands)
    heaviest = present
    if weights is None:
        ones = None if present is None else present.astype(cells.dtype)
        counts = taps.counted(cells, None) if ones is None else total(ones)
    else:
        weights = weights.kept(weights >= 0, math.nan).kept(present, 0)
        counts, heaviest = total(weights), weights.map("Equal", broadcast(highest(weights)))
    cells /= 2  # so that their differences are finite
    cells = (cells - broadcast(highest(cells.kept(heaviest, -math.inf)))).kept(present, 0)
    scale = _usable(highest(abs(cells)), 1)
    cells /= broadcast(scale)
    deviations = (cells - broadcast(total(weighed(cells, weights)) / counts)).kept(present, 0)
    spread = total(weighed(deviations * deviations, weights)) / (counts - job.ddof) * 4
    result = spread.map("Sqrt") * scale if job.is_root else spread * scale * scale
    return finished(result.kept(~counts.map("LessOrEqual", job.ddof), 0))


def _log1p(x: Tensor) -> Tensor:
    """Returns `log(1 + x)` for small `x` too. The quotient undoes the rounding of `1 + x`."""
    rounded = x + 1
    return (rounded.map("Log") * (x / (rounded - 1))).kept(rounded > 1, x)


def logsumexp(job: LogSumExp, x: Tensor, **operands: Tensor) -> Tensor:
    """Keeps the largest cell's term, 1, out of the sum, where it would round away small ones."""
    cells, present, _, total, highest, broadcast, finished = _groups(job, x, **operands)
    cells = cells.kept(present, -math.inf)
    peaks = highest(cells)
    is_peak = cells.map("Equal", broadcast(peaks))
    ties = total(is_peak.astype(cells.dtype)) - 1
    others = total((cells - broadcast(peaks)).map("Exp").kept(~is_peak, 0))
    return finished(peaks + _log1p(others + ties))


def softmax(job: Softmax, x: Tensor, **operands: Tensor) -> Tensor:
    cells, present, _, total, highest, broadcast, _ = _groups(job, x, **operands)
    terms = (cells - broadcast(highest(cells))).map("Exp").kept(~cells.map("Equal", math.inf), 1)
    terms = terms.kept(~cells.map("Equal", -math.inf), 0)
    sums = broadcast(total(terms))
    return (terms / sums.kept(~sums.map("Equal", 0), 1)).kept(present, 0)


def quantile(job: Quantile, x: Tensor, mask: Tensor | None = None) -> Tensor:
    cells, present = taps.gathered(as_floats(x), mask, job.plan)
    cells = cells.kept(present, math.inf)
    shape = resized(cells.shape, {job.q_axis: len(job.q)})
    ranked = cells.sorted()[0].broadcast_to(shape)
    counts = taps.counted(cells.astype(np.float64), present).broadcast_to((*shape[:-1], 1))
    q = x.graph.constant(along(np.array(job.q), job.q_axis, cells.ndim), np.float64)
    virtual = (counts - 1).map("Max", 0) * q
    ranks = [virtual.map(rounding.title()) for rounding in job.roundings]
    y, *others = (ranked.take_along(rank.astype(np.int64)).astype(np.float64) for rank in ranks)
    for upper in others:
        share = virtual - ranks[0] if job.method == "linear" else virtual.alike(0.5)
        y = y.kept(y.map("Equal", upper), y * (-share + 1) + upper * share)
    return taps.without_taps(y.kept(counts > 0, 0).kept((~cells.map("IsNaN")).all(), math.nan))


def power_mean(
    job: PowerMean, x: Tensor, mask: Tensor | None = None, p: Tensor | None = None
) -> Tensor:
    cells, present = _gathered(job, x, mask)
    if p is None:
        cells = cells.map("Max", job.eps).kept(present, 0)
        power, scale = cells.alike(cast(float, job.p)), _usable(cells.reduce("Max"), 1)
    else:
        # `p` may be 0. In 64 bits, 1e-8 can stand in for that, since terms near 1 still differ.
        cells, p = cells.map("Max", job.eps).astype(np.float64), p.astype(np.float64)
        power = p.kept(abs(p) > 1e-8, 1e-8).clip(-65536, 65536).reshape([*p.shape, 1])
        lowest = cells.kept(present, math.inf).reduce("Min")
        scale = _usable(cells.kept(present, 0).reduce("Max").kept(power > 0, lowest), 1)
    counts = taps.counted(cells, present)
    means = ((cells / scale) ** power).kept(present, 0).reduce("Sum") / counts
    return taps.without_taps((means ** (power.alike(1) / power) * scale).kept(counts > 0, 0))
