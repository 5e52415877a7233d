"""The kernel of `Blur`, in both directions."""

import itertools
import math
from collections.abc import Sequence
from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import OffsetRange
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._dtypes import constant, summands
from jaxpool._geometry.bins import offset_strides
from jaxpool._geometry.counts import blur_weights
from jaxpool._geometry.windows import Window, unpooled_shape
from jaxpool._jobs import Blur
from jaxpool._reductions import Reduction
from jaxpool._types import Shape, Table

_MOST_TAPS = 32  # along an axis. Longer windows use a loop, since each tap lengthens the program


def _weighted_sum(terms: Sequence[Array], weights: Sequence[float]) -> Array:
    # A bug in XLA: it adds terms of equal weight before it scales them, which can overflow.
    # Subtracting their negatives prevents that.
    total = terms[0] * constant(weights[0], terms[0].dtype)
    for term, weight in zip(terms[1:], weights[1:], strict=True):
        total -= term * constant(-weight, term.dtype)
    return total


def _unrolled(tuning: Tuning, job: Blur, windows: list[Window], shape: Shape, x: Array) -> Array:
    stage = Sliding(x.ndim, tuple(windows), tuple(offset_strides(tuple(windows))), 1)
    by_axis = (blur_weights(window.size, job.sigma(window.axis)) for window in windows)
    weights = list(map(math.prod, itertools.product(*by_axis)))
    if not job.transposed:
        return _weighted_sum(stage.taps(x, 0), weights)

    def contribution(span: OffsetRange, y: Array) -> tuple[bool | Table, Array]:
        table = jnp.asarray(constant(np.array(weights), x.dtype))
        return span.lands, y * jnp.take(table, span.first, mode="clip")

    stage = tuning.tune_stage(Task.SUM_BACK, stage, shape)
    return stage.spread(contribution, [x], Reduction.SUM, x.dtype)


def _in_a_loop(tuning: Tuning, job: Blur, window: Window, shape: Shape, x: Array) -> Array:
    """Blurs one axis in `size - 1` steps, each of which shifts the result so far by one cell.

    Averaging that with itself gives binomial weights. For any others, a step adds one more tap.
    """
    axis, reach, sigma = window.axis, window.reach, job.sigma(window.axis)

    def smooth(x: Array, side: int) -> Array:
        def shifted(y: Array) -> Array:
            return take(y, [Cut(axis, side, reach)], 0)

        def averaged(_: int, y: Array) -> Array:
            return _weighted_sum([y, shifted(y)], [0.5, 0.5])

        if sigma is None:
            return cast(Array, lax.fori_loop(1, window.size, averaged, x))
        weights = constant(np.array(blur_weights(window.size, sigma)), x.dtype)
        return lax.scan(lambda y, w: (shifted(y) + w * x, None), weights[0] * x, weights[1:])[0]

    thinning = [Window(axis, reach, window.outputs, 1, window.stride)]
    if job.transposed:
        cells = smooth(_unrolled(tuning, job, thinning, shape, x), -1)
        return take(cells, [Cut(axis, window.low, window.length)], 0)
    cells = smooth(take(x, [Cut(axis, -window.low, reach)], 0), 1)
    return _unrolled(tuning, job, thinning, shape, cells)


def blur(tuning: Tuning, job: Blur, x: Array) -> Array:
    # The stride of a lone window changes no result, but a long one would slow the gradient.
    windows = [
        window._replace(stride=window.size) if window.outputs == 1 else window
        for window in sorted(cast(tuple[Window, ...], job.plan), reverse=job.transposed)
    ]
    task = Task.SUM_BACK if job.transposed else Task.SUM
    shape = unpooled_shape(x.shape, job.plan)
    x = summands(x, None, job.dtype)
    if max(w.size for w in windows) <= _MOST_TAPS and tuning.in_one_pass(task, windows, shape):
        return _unrolled(tuning, job, windows, shape, x).astype(job.dtype)
    for position, window in enumerate(windows):
        x = tuning.materialize(x) if position else x
        if window.size > _MOST_TAPS:
            x = _in_a_loop(tuning, job, window, shape, x)
        else:
            x = _unrolled(tuning, job, [window], shape, x)
    return x.astype(job.dtype)
