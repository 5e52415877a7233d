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


@pytest.mark.parametrize("count", [3, 20_000])
def test_long_segments_keep_their_digits(count):
    ids = np.full((2, 10**6), count - 1, np.int32)
    ids[1, ::2], ids[1, :10], ids[1, -9:] = 1, 0, count
    x = np.float32(0.1) + np.float32(ids == 1) + 2 * np.float32(ids == 0)
    means = np.asarray(jaxpool.segment_avg_pool(x, ids, count, axis=1))[:, [0, 1, -1]]
    np.testing.assert_allclose(means, [[0, 0, 0.1], [2.1, 1.1, 0.1]], 1e-4)  # one sum is 1% out
    large = np.full(10**6, 2**31 - 128, np.int32)
    assert jaxpool.segment_avg_pool(large, ids[0], count, axis=0)[-1] == 2.0**31 - 128
    np.testing.assert_allclose(jaxpool.segment_avg_pool(x[0], ids[0], count, axis=0)[-1], 0.1, 1e-4)
