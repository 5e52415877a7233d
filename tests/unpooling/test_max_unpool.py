"""`max_unpool` never misplaces a value, whether indices repeat or are out of range."""

import jax
import numpy as np
import pytest
from numpy import float32, int32, nan

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.compiling import jit_for
from tests.support.routes import WITH_NATIVE
from tests.support.steps import gradient_of_sum


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_the_last_of_equal_indices_wins_and_minus_one_is_skipped(route):
    x, indices = float32([[1, 2], [3, nan]]), int32([[0, 2], [2, -1]])
    values, pullback = jax.vjp(
        lambda x: jaxpool.max_unpool(x, indices, output_size=2, axes=(1, 0)), x
    )
    assert_equal(values, float32([[1, 3], [0, 0]]))
    assert_equal(pullback(float32([[5, 7], [nan, nan]]))[0], float32([[5, 0], [7, 0]]))


@pytest.mark.parametrize("route", WITH_NATIVE)
def test_many_equal_indices_still_leave_the_last(route):
    x = np.arange(40_000, dtype=float32)
    values = jaxpool.max_unpool(x, np.arange(40_000, dtype=int32) % 4, output_size=4, axes=0)
    assert_equal(values, x[-4:])


def unpool(x, indices):
    return jaxpool.max_unpool(x, indices, output_size=4, axes=1)


OUT_OF_RANGE = [(4, "int32"), (-2, "int32"), (255, "uint8"), (2**32 - 1, "uint32")]


@pytest.mark.parametrize(("index", "dtype"), [*OUT_OF_RANGE, (2**32, "int64")])
def test_a_concrete_index_out_of_range_is_refused(index, dtype):
    with pytest.raises(ValueError, match="output_size"):
        unpool(float32([[1, 2]]), np.array([[0, index]], dtype))


@pytest.mark.parametrize(("index", "dtype"), [*OUT_OF_RANGE, (2**32, "int64")])
def test_a_traced_index_out_of_range_turns_its_plane_to_nan(index, dtype):
    x, indices = [[1, 2], [3, 4]], np.array([[0, index], [1, 3]], dtype)
    with jax.enable_x64(dtype == "int64"):
        assert_equal(jax.jit(unpool)(float32(x), indices), float32([[nan] * 4, [0, 3, 0, 4]]))
        assert_equal(jax.jit(unpool)(int32(x), indices), int32([[1, 0, 0, 0], [0, 3, 0, 4]]))


def test_many_values_at_one_index_add_up_without_losing_digits(route):
    x, indices = np.full((2, 100_000), 0.1, np.float32), np.ones((2, 100_000), np.int32)

    def both_sums(x, indices):
        sums = jaxpool.max_unpool(x, indices, output_size=2, axes=1, repeated="sum")
        _, pullback = jax.vjp(lambda cells: jaxpool.take_winners(cells, indices, axes=1), sums)
        return sums, *pullback(x)

    sums = jit_for(route, both_sums)(x, indices)
    np.testing.assert_allclose(sums, [[[0, 10_000]] * 2] * 2, rtol=2e-6)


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
    assert_equal(gradient_of_sum(round_trip, x), float32([[0, 1, 0]]))
