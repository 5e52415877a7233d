"""Segments are windows whose cells are named by ids."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sampling
from agreement import assert_agrees, assert_close, assert_equal

import jaxpool

POOLS = ["segment_avg_pool", "segment_max_pool"]


def test_they_equal_those_of_jax_ops():
    rng = sampling.generator("segments")
    x, ids = sampling.distinct(rng, (30, 2)), rng.integers(-2, 8, 30)
    cells = jax.ops.segment_sum(np.ones((30, 1), np.float32), ids, 7)
    assert_equal(jaxpool.segment_max_pool(x, ids, 7, axis=0), jax.ops.segment_max(x, ids, 7))
    means = jax.ops.segment_sum(x, ids, 7) / jnp.maximum(cells, 1)
    assert_close(jaxpool.segment_avg_pool(x, ids, 7, axis=0), means)


@pytest.mark.parametrize("name", POOLS)
def test_packed_rows_with_a_mask(name):
    rng, shape = sampling.generator(name), (2, 9, 3)
    options = {"segment_ids": rng.integers(-1, 5, shape[:2]), "num_segments": 4, "axis": -2}
    inputs = [kind(rng, shape, "float32") for kind in (sampling.ties, sampling.with_nan)]
    assert_agrees(name, options | {"where": rng.random(shape[1:]) < 0.8}, inputs, rng, None)


@pytest.mark.parametrize(("length", "count"), [(0, 2), (3, 0), (0, 0)])
def test_no_cells_or_no_segments(length, count):
    x, ids = np.ones((2, length), np.float32), np.zeros(length, np.int32)

    @jax.jit
    def pools(x):
        values, indices = jaxpool.segment_max_pool(x, ids, count, axis=1, return_indices=True)
        return jnp.stack([values, jaxpool.segment_avg_pool(x, ids, count, axis=1)]), indices

    values, pullback, indices = jax.vjp(pools, x, has_aux=True)
    assert_equal(values, np.float32([-np.inf, 0])[:, None, None] + np.zeros((2, count), np.float32))
    assert_equal(indices, np.full((2, count), -1, np.int32))
    assert_equal(pullback(jnp.ones_like(values))[0], 0 * x)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_vast_id_does_not_wrap_into_range(dtype):
    ids = np.array([0, 2**32], dtype)
    assert jaxpool.segment_max_pool(np.int32([1, 2]), ids, 1, axis=0).tolist() == [1]


def test_a_long_segment_keeps_its_digits():
    ids = np.zeros(10**6, np.int32)
    mean = jaxpool.segment_avg_pool(np.full(10**6, 0.1, np.float32), ids, 1, axis=0)
    np.testing.assert_allclose(mean, 0.1, 1e-4)  # one running sum is 1% out
    assert jaxpool.segment_avg_pool(ids + (2**31 - 128), ids, 1, axis=0).tolist() == [2**31 - 128]
