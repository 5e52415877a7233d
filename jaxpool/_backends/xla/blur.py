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
from jaxpool._geometry.counts import binomials
from jaxpool._geometry.windows import Window
from jaxpool._jobs import Blur
from jaxpool._reductions import Reduction
from jaxpool._types import Shape

_MOST_TAPS = 32  # along an axis, each with its own weight in the program


def _weighted_sum(terms: Sequence[Array], weights: Sequence[float]) -> Array:
    """Subtracts each term's negative, since XLA would add terms of one weight before scaling them.

    That sum could overflow. `tests/test_upstream_bugs.py` shows it.
    """
    total = terms[0] * constant(weights[0], terms[0].dtype)
    for term, weight in zip(terms[1:], weights[1:], strict=True):
        total -= term * constant(-weight, term.dtype)
    return total


def _weighted(tuning: Tuning, job: Blur, windows: list[Window], shape: Shape, x: Array) -> Array:
    stage = Sliding(x.ndim, tuple(windows), tuple(offset_strides(tuple(windows))), 1)
    weights = list(map(math.prod, itertools.product(*(binomials(w.size) for w in windows))))
    if not job.transposed:
        return _weighted_sum(stage.taps(x, 0), weights)

    def share(span: OffsetRange, y: Array) -> Array:
        table = jnp.asarray(constant(np.array(weights), x.dtype))
        return jnp.where(span.width > 0, y * jnp.take(table, span.first, mode="clip"), 0)

    return tuning.tune_stage(Task.SUM_BACK, stage, shape).spread(share, [x], Reduction.SUM, x.dtype)


def _halved(tuning: Tuning, job: Blur, window: Window, shape: Shape, x: Array) -> Array:
    """Averages neighbours again and again, which builds Pascal's triangle in a loop."""
    axis, reach = window.axis, window.reach

    def smooth(x: Array, side: int) -> Array:
        def step(_: int, x: Array) -> Array:
            return _weighted_sum([x, take(x, [Cut(axis, side, reach)], 0)], [0.5, 0.5])

        return cast(Array, lax.fori_loop(1, window.size, step, x))

    thinning = [Window(axis, reach, window.outputs, 1, window.stride)]
    if job.transposed:
        cells = smooth(_weighted(tuning, job, thinning, shape, x), -1)
        return take(cells, [Cut(axis, window.low, window.length)], 0)
    cells = smooth(take(x, [Cut(axis, -window.low, reach)], 0), 1)
    return _weighted(tuning, job, thinning, shape, cells)


def blur(tuning: Tuning, job: Blur, x: Array) -> Array:
    # A lone window has any stride, and a gradient pays for a long one.
    windows = [
        window._replace(stride=window.size) if window.outputs == 1 else window
        for window in sorted(cast(tuple[Window, ...], job.plan), reverse=job.transposed)
    ]
    task, shape = (
        (Task.SUM_BACK, job.result_shape(x.shape)) if job.transposed else (Task.SUM, x.shape)
    )
    x = summands(x, None, job.dtype)
    if max(w.size for w in windows) <= _MOST_TAPS and tuning.in_one_pass(task, windows, shape):
        return _weighted(tuning, job, windows, shape, x).astype(job.dtype)
    for position, window in enumerate(windows):
        x = tuning.materialize(x) if position else x
        if window.size > _MOST_TAPS:
            x = _halved(tuning, job, window, shape, x)
        else:
            x = _weighted(tuning, job, [window], shape, x)
    return x.astype(job.dtype)
