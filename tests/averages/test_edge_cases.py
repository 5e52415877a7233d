"""Inputs whose averages other pooling libraries have got wrong."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from numpy import float32

import jaxpool
from tests.support.agreement import assert_close, assert_equal
from tests.support.steps import gradient_of_sum


def test_an_average_of_bfloat16_ones_is_one(route):
    x = np.ones((1, 32, 32), jnp.bfloat16)
    assert_equal(jaxpool.avg_pool2d(x, 32), x[:, :1, :1])


def test_an_average_of_bytes_does_not_wrap():
    assert_equal(jaxpool.avg_pool(np.uint8([200, 210, 220, 230]), 4, axes=0), float32([215]))


def test_the_overhang_of_ceil_mode_is_not_averaged():
    values = jaxpool.avg_pool2d(np.ones((1, 3, 3), float32), 2, ceil_mode=True)
    assert_equal(values, np.ones((1, 2, 2), float32))


def test_padding_is_averaged_but_the_overhang_beyond_it_is_not():
    x = np.arange(1, 17, dtype=float32).reshape(1, 4, 4)
    assert_close(jaxpool.avg_pool2d(x, 3, 2, 1, ceil_mode=True)[0, -1, -1], 16 / 4)


def test_the_gradient_of_an_average_uses_the_same_divisor(route):
    pool = partial(jaxpool.avg_pool, kernel_size=3, stride=2, ceil_mode=True, axes=0)
    assert_close(gradient_of_sum(pool, np.ones(4, float32)), [1 / 3, 1 / 3, 5 / 6, 1 / 2])


def test_adaptive_bins_overlap():
    assert_close(jaxpool.adaptive_avg_pool(float32([0, 1, 2, 3, 4]), 3, axes=0), [0.5, 2, 3.5])


def test_adaptive_pooling_can_upsample():
    assert_close(jaxpool.adaptive_avg_pool(float32([2, 4]), 3, axes=0), [2, 3, 4])
