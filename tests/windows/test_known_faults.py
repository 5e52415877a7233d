"""Inputs that other pooling libraries have got wrong. "Gradient" is that of the outputs' sum."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import float32, inf, int32, nan

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal, loses_nan_here
from tests.support.routes import WITH_NATIVE


def gradient(f, x):
    return jax.jit(jax.grad(lambda x: f(x).sum()))(x)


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
    assert_equal(gradient(first, x), x)
    assert_equal(pool(jnp.ones((1, 4, 4, 1))), np.ones((1, 2, 2, 1), float32))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_stride_of_zero_is_refused(rank, wrap):
    pool = getattr(jaxpool, f"max_pool{rank}d")
    call = wrap(lambda x: pool(x, 1, 0, 1, ceil_mode=True, return_indices=True))
    with pytest.raises(ValueError, match=r"\bstride\b"):
        call(np.ones((1,) * (rank + 2), float32))


@pytest.mark.parametrize("asarray", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_masked_fill_of_a_permuted_array_matches_its_copy(asarray):
    x = asarray(float32([[[1.5, -2], [-3, 4]], [[5, 6], [-7, -8]]])).transpose(2, 0, 1)
    copy = np.ascontiguousarray(x)
    assert_equal(jaxpool.masked_fill(x, x > 0, 1), np.where(copy > 0, float32(1), copy))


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
    assert_equal(gradient(pool, x), float32([0, 1, 1, 0, 1]))


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_nan_wins_and_takes_the_gradient(route):
    x = float32([5, nan, 2])
    pool = partial(jaxpool.max_pool, kernel_size=3, axes=0)
    values, indices = pool(x, return_indices=True)
    assert_equal(values, float32([nan]))
    assert_equal(indices, int32([1]))
    if route != "tpu":
        assert_equal(gradient(pool, x), float32([0, 1, 0]))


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
        assert_equal(gradient(pool, x), float32([1, 1, 0, 0]))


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
    assert_equal(gradient(pool, x), float32([0, 0]))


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


def test_unpooling_an_odd_size_asks_for_output_size():
    x = np.arange(63, dtype=float32).reshape(1, 7, 9)
    values, indices = jaxpool.max_pool2d_with_indices(x, 2)
    with pytest.raises(ValueError, match="output_size"):
        jaxpool.max_unpool2d(values, indices, 2)


def test_unpooling_writes_a_repeated_winner_once(route):
    def round_trip(x):
        return jaxpool.max_unpool1d(*jaxpool.max_pool1d_with_indices(x, 2, 1), 2, 1)

    x = float32([[1, 9, 2]])
    assert_equal(round_trip(x), float32([[0, 9, 0]]))
    assert_equal(gradient(round_trip, x), float32([[0, 1, 0]]))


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
    assert_close(gradient(pool, np.ones(4, float32)), [1 / 3, 1 / 3, 5 / 6, 1 / 2])


@pytest.mark.parametrize(
    ("pool", "value", "slopes"),
    [
        (partial(jaxpool.avg_pool, kernel_size=3), 2, [0.5, 0, 0.5]),
        (partial(jaxpool.lp_pool, kernel_size=3, p=2), 10**0.5, [0.1**0.5, 0, 0.9**0.5]),
        (partial(jaxpool.lp_pool, kernel_size=3, p=inf), 3, [0, 0, 1]),
    ],
    ids=["avg", "l2", "linf"],
)
def test_a_masked_nan_reaches_neither_result_nor_gradient(pool, value, slopes):
    x = float32([1, nan, 3])
    pool = partial(pool, axes=0, where=np.array([True, False, True]))
    assert_close(pool(x), [value])
    assert_close(gradient(pool, x), slopes)


def test_adaptive_bins_overlap():
    assert_close(jaxpool.adaptive_avg_pool(float32([0, 1, 2, 3, 4]), 3, axes=0), [0.5, 2, 3.5])


def test_adaptive_pooling_can_upsample():
    assert_close(jaxpool.adaptive_avg_pool(float32([2, 4]), 3, axes=0), [2, 3, 4])


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, inf])
def test_the_norm_of_zeros_has_a_zero_gradient(p):
    x = np.zeros(4, float32)
    pool = partial(jaxpool.lp_pool, kernel_size=2, axes=0, p=p)
    assert_equal(pool(x), x[:2])
    assert_equal(gradient(pool, x), x)


def test_an_odd_norm_takes_absolute_values():
    assert_close(jaxpool.lp_pool(float32([-3, -4]), 2, axes=0, p=3), [91 ** (1 / 3)])


def test_a_norm_overflows_only_where_its_result_does():
    x = float32([3e30, 4e30, 3e-30, 4e-30, 3, 4])
    pool = partial(jaxpool.lp_pool, kernel_size=2, axes=0, p=2)
    np.testing.assert_allclose(pool(x), [5e30, 5e-30, 5], rtol=1e-5)
    assert_close(gradient(pool, x), [0.6, 0.8] * 3)
