"""Indices follow each framework's convention, and name the cell that wins a tie."""

import jax
import numpy as np
import pytest
from numpy import float32, inf, int32, nan

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.routes import WITH_NATIVE
from tests.support.steps import quickly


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
    both = quickly(lambda x, t: (jax.jvp(pool, (x,), (t,))[1], pool(x, return_indices=True)[1]))
    pushed, indices = both(x, positions)
    assert_equal(pushed, float32(indices))
