"""Inputs whose maxima other pooling libraries have got wrong."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import float32, inf, int32, nan

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_equal, loses_nan_here
from tests.support.routes import WITH_NATIVE
from tests.support.steps import gradient_of_sum


def test_unbatched_indices_have_no_batch_axis():
    x = sampling.distinct(sampling.generator(), (3, 50, 50))
    values, indices = jaxpool.max_pool2d(x, 5, 1, 2, return_indices=True)
    assert values.shape == indices.shape == (3, 50, 50)
    assert_equal(
        np.take_along_axis(x.reshape(3, -1), indices.reshape(3, -1), 1), values.reshape(3, -1)
    )


def test_an_empty_batch_gives_empty_results_and_breaks_nothing_later(route):
    x = jnp.zeros((0, 4, 4, 1))
    pool = partial(jaxpool.max_pool2d, kernel_size=2, channels_last=True)
    values, indices = pool(x, return_indices=True)
    assert_equal(values, np.zeros((0, 2, 2, 1), float32))
    assert_equal(indices, np.zeros((0, 2, 2, 1), int32))
    first = jax.grad(lambda x: (pool(x) ** 2).sum())
    assert_equal(first(x), x)
    assert_equal(gradient_of_sum(first, x), x)
    assert_equal(pool(jnp.ones((1, 4, 4, 1))), np.ones((1, 2, 2, 1), float32))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_stride_of_zero_is_refused(rank, wrap):
    pool = getattr(jaxpool, f"max_pool{rank}d")
    call = wrap(lambda x: pool(x, 1, 0, 1, ceil_mode=True, return_indices=True))
    with pytest.raises(ValueError, match=r"\bstride\b"):
        call(np.ones((1,) * (rank + 2), float32))


@pytest.mark.parametrize(("ceil_mode", "length"), [(True, 4), (False, 3)])
def test_ceil_mode_works_with_indices(route, ceil_mode, length):
    x = sampling.generator().integers(-10, -5, (2, 7, 7)).astype(float32)
    values, indices = jaxpool.max_pool2d_with_indices(x, 2, 2, ceil_mode=ceil_mode)
    assert values.shape == indices.shape == (2, length, length)
    assert np.max(values) <= -6
    expected = oracle.max_pool(x, 2, 2, axes=(1, 2), ceil_mode=ceil_mode)
    assert_equal(values, expected.values)
    assert_equal(indices, expected.indices)


def test_a_dilated_window_has_a_gradient(route):
    x = float32([1, 5, 2, 4, 3])
    pool = partial(jaxpool.max_pool, kernel_size=2, stride=1, dilation=2, axes=0)
    assert_equal(pool(x), float32([2, 5, 3]))
    assert_equal(gradient_of_sum(pool, x), float32([0, 1, 1, 0, 1]))


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_nan_wins_and_takes_the_gradient(route):
    x = float32([5, nan, 2])
    pool = partial(jaxpool.max_pool, kernel_size=3, axes=0)
    values, indices = pool(x, return_indices=True)
    assert_equal(values, float32([nan]))
    assert_equal(indices, int32([1]))
    if route != "tpu":
        assert_equal(gradient_of_sum(pool, x), float32([0, 1, 0]))


@pytest.mark.parametrize("channels_last", [False, True])
def test_nan_survives_in_a_large_array(route, channels_last):
    if loses_nan_here(route):
        pytest.skip("this route is not for CPUs, and this CPU backend's reduce_window drops NaN")
    rng = sampling.generator()
    x = sampling.sprinkle(rng, rng.random((8, 64, 64, 64), float32), [nan], 0.05)
    if channels_last:
        expected = x.reshape(8, 32, 2, 32, 2, 64).max((2, 4))
    else:
        expected = x.reshape(8, 64, 32, 2, 32, 2).max((3, 5))
    assert_equal(jaxpool.max_pool2d(x, 2, channels_last=channels_last), expected)


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_padding_does_not_beat_minus_infinity(route):
    x = np.full(4, -inf, float32)
    pool = partial(jaxpool.max_pool, kernel_size=3, stride=2, padding=1, axes=0)
    values, indices = pool(x, return_indices=True)
    assert_equal(values, x[:2])
    assert_equal(indices, int32([0, 1]))
    if route != "tpu":
        assert_equal(gradient_of_sum(pool, x), float32([1, 1, 0, 0]))


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_padding_does_not_beat_the_lowest_integer(route):
    values, indices = jaxpool.max_pool(np.int8([-128, -5]), 2, 1, 1, axes=0, return_indices=True)
    assert_equal(values, np.int8([-128, -5, -5]))
    assert_equal(indices, int32([0, 1, 1]))


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_a_window_that_straddles_the_data_has_no_winner(route):
    x = float32([1, 2])
    pool = partial(jaxpool.max_pool, kernel_size=2, stride=1, padding=1, dilation=3, axes=0)
    values, indices = pool(x, return_indices=True)
    assert_equal(values, float32([-inf]))
    assert_equal(indices, int32([-1]))
    assert_equal(gradient_of_sum(pool, x), float32([0, 0]))


def test_one_window_in_the_padding_of_one_cell_is_empty():
    arguments = float32([5]), 1, 6, [(2, 0)]
    values, indices = jaxpool.max_pool(*arguments, axes=0, return_indices=True)
    assert_equal(values, float32([-inf]))
    assert_equal(indices, int32([-1]))
    assert_equal(jaxpool.sum_pool(*arguments, axes=0), float32([0]))


def test_ceil_mode_starts_no_window_beyond_the_data():
    values = jaxpool.max_pool3d(np.ones((1, 3, 6, 5), float32), 3, 3, 1, ceil_mode=True)
    assert_equal(values, np.ones((1, 2, 3, 2), float32))


def test_a_window_that_does_not_fit_is_refused_with_both_sizes():
    with pytest.raises(ValueError, match=r"(?s)(?=.*\b2\b)(?=.*\b3\b).*kernel_size"):
        jaxpool.max_pool2d(np.ones((1, 2, 2), float32), 3)
