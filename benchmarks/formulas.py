"""The naive formula of each statistic, over `lax.reduce_window`. They may overflow or cancel."""

import jax.numpy as jnp
import numpy as np

from benchmarks import stock


def _means(x, size, stride, pad, axes):
    """Returns the mean of each window, leaving out the padding."""
    counts = 1
    for axis in axes:
        starts = np.arange(-pad, x.shape[axis] + pad - size + 1, stride)
        cells = np.minimum(starts + size, x.shape[axis]) - np.maximum(starts, 0) if pad else [size]
        counts = counts * np.expand_dims(np.float32(cells), [a for a in range(x.ndim) if a != axis])
    return _sums(x, size, stride, pad, axes) / counts


def _sums(x, size, stride, pad, axes):
    return stock.pool("sum", x, size, stride, (pad, pad), axes)


def lp_pool(x, *window, axes, p):
    return _sums(x * x if p == 2 else abs(x) ** p, *window, axes) ** (1 / p)


def gem_pool(x, *window, axes, p):
    return _means(jnp.maximum(x, 1e-6) ** p, *window, axes) ** (1 / p)


def var_pool(x, *window, axes):
    return _means(x * x, *window, axes) - _means(x, *window, axes) ** 2


def std_pool(x, *window, axes):
    return jnp.sqrt(jnp.maximum(var_pool(x, *window, axes=axes), 1e-12))


def logsumexp_pool(x, *window, axes):
    return jnp.log(_sums(jnp.exp(x), *window, axes))
