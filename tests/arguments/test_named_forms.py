"""PyTorch's and Flax's names pool the right axes, and take their arguments in the right order."""

import jax
import numpy as np
import pytest
from numpy import float32

import jaxpool
import jaxpool.flax
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal

pytestmark = pytest.mark.usefixtures("unoptimized")

# Between them, these have no batch axis, one and two, in both layouts.
FORMS = pytest.mark.parametrize(
    ("rank", "shape", "axes", "channels_last"),
    [
        (1, (2, 1, 2, 7), (3,), False),
        (1, (7, 2), (0,), True),
        (2, (2, 6, 7), (1, 2), False),
        (2, (2, 1, 6, 7, 2), (2, 3), True),
        (3, (2, 2, 4, 5, 4), (2, 3, 4), False),
        (3, (2, 4, 5, 4, 2), (1, 2, 3), True),
    ],
    ids=["1d", "1d_last", "2d", "2d_last", "3d", "3d_last"],
)


def data(shape):
    return sampling.distinct(sampling.generator(), shape)


def named(name, rank):
    return getattr(jaxpool, name.format(rank))


def assert_pair(pair, answer):
    assert_equal(pair[0], answer.values)
    assert_equal(pair[1], answer.indices)


@FORMS
def test_max_pool(rank, shape, axes, channels_last):
    x, layout = data(shape), {"channels_last": channels_last}
    answer = oracle.max_pool(x, 2, 3, 1, axes=axes, dilation=2, ceil_mode=True)
    assert_equal(named("max_pool{}d", rank)(x, 2, 3, 1, 2, True, **layout), answer.values)
    assert_pair(named("max_pool{}d", rank)(x, 2, 3, 1, 2, True, True, **layout), answer)
    assert_pair(named("max_pool{}d_with_indices", rank)(x, 2, 3, 1, 2, True, **layout), answer)


@FORMS
def test_max_unpool(rank, shape, axes, channels_last):
    pooled = oracle.max_pool(data(shape), 3, 2, 1, axes=axes)
    lengths = [shape[axis] for axis in axes]
    inferred = [(pooled.values.shape[axis] - 1) * 2 - 2 + 3 for axis in axes]
    for output_size, size in [(lengths, lengths), (shape, lengths), (None, inferred)]:
        arguments = pooled.values, pooled.indices % int(np.prod(size))
        actual = named("max_unpool{}d", rank)(
            *arguments, 3, 2, 1, output_size, channels_last=channels_last
        )
        assert_equal(actual, oracle.max_unpool(*arguments, output_size=size, axes=axes).values)


@FORMS
def test_avg_pool(rank, shape, axes, channels_last):
    x, pool = data(shape), named("avg_pool{}d", rank)
    answer = oracle.avg_pool(x, 3, 2, 1, axes=axes, ceil_mode=True, count_include_pad=False)
    assert_close(pool(x, 3, 2, 1, True, False, channels_last=channels_last), answer.values)
    if rank > 1:
        actual = pool(x, 2, None, 0, False, True, 5, channels_last=channels_last)
        assert_close(actual, oracle.sum_pool(x, 2, axes=axes).values / 5)


@FORMS
def test_adaptive_pools(rank, shape, axes, channels_last):
    x, size, layout = data(shape), (3, None, 2)[:rank], {"channels_last": channels_last}
    averages = named("adaptive_avg_pool{}d", rank)(x, size, **layout)
    assert_close(averages, oracle.adaptive_avg_pool(x, size, axes=axes).values)
    pair = named("adaptive_max_pool{}d", rank)(x, size, True, **layout)
    assert_pair(pair, oracle.adaptive_max_pool(x, size, axes=axes))


@FORMS
def test_lp_pool_rescales_a_partial_window(rank, shape, axes, channels_last):
    x = data(shape)
    actual = named("lp_pool{}d", rank)(x, 2, 2, 3, True, channels_last=channels_last)
    assert_close(actual, oracle.torch_lp_pool(x, 2, 3, axes=axes, p=2, ceil_mode=True).values)


@pytest.mark.parametrize(
    ("p", "x"),
    [
        (1, [1, -1, 0, 0, -3, 1, 2]),
        (2, [3, -4, 0, 0, 0, 1, 2]),
        (3, [2, -1, 0, 0, 0, 1, 2]),
        (1.5, [2, 1, 0, 0, 3, 1, 2]),
    ],
)
def test_lp_pool_takes_no_absolute_value_and_has_true_derivatives(p, x):
    x = float32([x])
    answer = oracle.torch_lp_pool(x, 2, axes=(1,), p=p, ceil_mode=True)
    values, pullback = jax.vjp(lambda x: jaxpool.lp_pool1d(x, p, 2, ceil_mode=True), x)
    assert_close(values, answer.values)
    assert_close(pullback(np.ones((1, 4), float32))[0], answer.vjp(np.ones((1, 4))))


def test_lp_pool_has_no_real_root_of_a_negative_sum():
    assert_equal(jaxpool.lp_pool1d(float32([[-3, -4]]), 3, 2), float32([[np.nan]]))


def test_lp_pool_of_infinite_order_is_the_largest_magnitude():
    actual = jaxpool.lp_pool1d(float32([[3, -4, -2]]), np.inf, 2, ceil_mode=True)
    assert_equal(actual, float32([[4, 2]]))


@pytest.mark.parametrize(
    ("shape", "axes", "channels_last"),
    [((2, 7, 9), (1, 2), False), ((5, 7, 4, 2), (0, 1, 2), True)],
)
def test_fractional_max_pool(shape, axes, channels_last):
    x, samples = data(shape), sampling.generator().random((2, len(axes)), float32)
    size = [shape[axis] // 2 for axis in axes]
    answer = oracle.fractional_max_pool(x, 2, output_size=size, axes=axes, samples=samples)
    pool = named("fractional_max_pool{}d", len(axes))
    options = {"samples": samples, "channels_last": channels_last}
    assert_pair(pool(x, 2, size, None, True, **options), answer)
    assert_pair(pool(x, 2, None, 0.5, True, **options), answer)


@pytest.mark.parametrize("name", ["max_pool", "min_pool", "avg_pool"])
@pytest.mark.parametrize(
    ("shape", "axes", "arguments", "meaning"),
    [
        ((5, 6, 2), (0, 1), [(2, 3)], [(2, 3), 1]),
        ((2, 6, 2), (1,), [(3,), None, "SAME"], [3, 1, "SAME"]),
        ((2, 1, 5, 6, 2), (2, 3), [(2, 2), (2, 1), [(0, 1), (1, 0)]], None),
    ],
    ids=["unbatched", "same", "two_batch_axes"],
)
def test_flax_names(name, shape, axes, arguments, meaning):
    x = data(shape)
    answer = getattr(oracle, name)(x, *(meaning or arguments), axes=axes)
    assert_close(getattr(jaxpool.flax, name)(x, *arguments), answer.values)


def test_a_flax_mean_over_no_cell_is_zero():
    actual = jaxpool.flax.avg_pool(float32([[4], [2]]), (2,), None, [(2, 0)], False)
    assert_equal(actual, float32([[0], [4], [3]]))
