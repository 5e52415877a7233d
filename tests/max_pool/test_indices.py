"""Indices follow each framework's convention, and unpooling never misplaces a value."""

import jax
import numpy as np
import pytest
from numpy import float32, inf, int32, nan

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.routes import WITH_NATIVE


@pytest.mark.parametrize(
    ("axes", "index_axes", "index"),
    [
        ((2, 3), None, 3 * 5 + 1),
        ((3, 2), None, 1 * 4 + 3),
        ((1, 2), (1, 2, 3), 2 * 20 + 3 * 5 + 1),
        ((2, 3), (0, 1, 2, 3), 60 + 2 * 20 + 3 * 5 + 1),
        ((2, 3), (0, 1, 3, 2), 60 + 2 * 20 + 1 * 4 + 3),
    ],
    ids=["torch", "reversed_axes", "tensorflow", "onnx", "onnx_column_major"],
)
def test_conventions(axes, index_axes, index):
    x = np.zeros((2, 3, 4, 5), float32)
    x[1, 2, 3, 1] = 1
    options, lengths = {"axes": axes, "index_axes": index_axes}, [x.shape[axis] for axis in axes]
    values, indices = jaxpool.max_pool(x, lengths, return_indices=True, **options)
    assert_equal(np.asarray(indices)[np.asarray(values) == 1], int32([index]))
    assert_equal(jaxpool.max_unpool(values, indices, output_size=lengths, **options), x)


@pytest.mark.parametrize("route", WITH_NATIVE)
@pytest.mark.parametrize(
    ("window", "axes", "index"),
    [
        ([[0, 1], [1, 0]], (0, 1), 1),
        ([[0, 1], [1, 0]], (1, 0), 2),
        ([[inf, nan], [nan, 0]], (0, 1), 2),
        ([[inf, nan], [nan, 0]], (1, 0), 1),
        ([[-1, -0.0], [0.0, -1]], (0, 1), 1),
    ],
)
def test_the_first_best_cell_or_the_last_nan_wins(route, window, axes, index):
    options = {"axes": axes, "index_axes": (0, 1), "return_indices": True}
    assert_equal(jaxpool.max_pool(float32(window), 2, **options)[1], int32([[index]]))


def test_the_jvp_breaks_ties_as_the_index_does(route):
    def pool(x, **options):
        return jaxpool.max_pool(x, (67, 2), (67, 2), "SAME", axes=(0, 1), **options)

    x = float32(np.random.default_rng(0).integers(0, 2, (177, 3)))
    positions = np.arange(x.size, dtype=float32).reshape(x.shape)
    assert_equal(jax.jvp(pool, (x,), (positions,))[1], float32(pool(x, return_indices=True)[1]))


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
    sums = jaxpool.max_unpool(x, indices, output_size=2, axes=1, repeated="sum")
    _, pullback = jax.vjp(lambda cells: jaxpool.take_winners(cells, indices, axes=1), sums)
    np.testing.assert_allclose([sums, *pullback(x)], [[[0, 10_000]] * 2] * 2, rtol=2e-6)
