"""Pools a list of cells as one window, for the tests of extreme values."""

import functools

import jax
import numpy as np
import pytest

import jaxpool

LARGEST = float(np.finfo(np.float32).max)


def whole(name, cells, cotangent=1.0, **options):
    """Returns the value of one window, and its gradient."""
    pool = functools.partial(getattr(jaxpool, name), kernel_size=len(cells), axes=0, **options)
    (value,), pullback = jax.vjp(pool, np.float32(cells))
    return float(value), pullback(np.float32([cotangent]))[0].tolist()


def close(expected, error=2e-6):
    return pytest.approx(expected, rel=error, abs=0, nan_ok=True)
