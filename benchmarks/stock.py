"""Pooling as Flax, Haiku and Equinox do it: one `lax.reduce_window`, with JAX's own gradient."""

import math

import jax
import numpy as np
from jax import lax

_REDUCTIONS = {"max": (-np.inf, lax.max), "min": (np.inf, lax.min), "avg": (0, lax.add)}
_REDUCTIONS["sum"] = _REDUCTIONS["avg"]


def pool(kind, x, size, stride, padding, axes, dilation=1):
    """Pools `x`. Give `size`, `stride` and `(low, high)` padding once, or once for each axis."""

    def per_axis(pooled, carried):
        entries = np.broadcast_to(pooled, (len(axes), *np.shape(carried))).tolist()
        return [entries[axes.index(axis)] if axis in axes else carried for axis in range(x.ndim)]

    start, combine = _REDUCTIONS[kind]
    y = lax.reduce_window(
        x,
        np.asarray(start, x.dtype),
        combine,
        per_axis(size, 1),
        per_axis(stride, 1),
        list(map(tuple, per_axis(padding, (0, 0)))),
        window_dilation=per_axis(dilation, 1),
    )
    return y / math.prod(per_axis(size, 1)) if kind == "avg" else y


def with_gradient(function):
    """Returns one training step: a function from `(x, cotangent)` to `(value, gradient)`."""

    def step(x, cotangent):
        y, pullback = jax.vjp(function, x)
        return y, pullback(cotangent)[0]

    return step
