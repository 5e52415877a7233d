"""`jaxpool.flax` gives the values and gradients of `flax.linen`, but for the listed differences.

Set `JAXPOOL_PEER_SEEDS` for a longer sweep.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool.flax
from tests.support.steps import quickly

pooling = pytest.importorskip("flax.linen.pooling")

SEEDS = range(int(os.environ.get("JAXPOOL_PEER_SEEDS", "4")))
BATCHES = [(), (2,), (2, 3)]
POOLS = {
    "max": ("max_pool", {}),
    "min": ("min_pool", {}),
    "avg": ("avg_pool", {}),
    "avg of real cells": ("avg_pool", {"count_include_pad": False}),
}


def value_and_vjp(pool):
    @quickly
    def run(x):
        y, pullback = jax.vjp(pool, x)
        return y, *pullback(jnp.arange(y.size, dtype=y.dtype).reshape(y.shape) % 7 + 1)

    return run


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_gradients(pool, seed):
    name, options = POOLS[pool]
    turn = list(POOLS).index(pool)
    rng = np.random.default_rng([turn, seed])
    batch, rank = BATCHES[seed % 3], (seed + seed // 3 + turn) % 3 + 1
    window = tuple(rng.integers(1, 4, rank).tolist())
    strides = tuple(rng.integers(1, 4, rank).tolist()) if rng.random() < 0.7 else None
    if (seed + turn) % 2:
        padding = [tuple(rng.integers(0, size, 2).tolist()) for size in window]
    else:
        padding = ["SAME", "VALID", "SAME_LOWER"][(seed // 2 + turn) % 3]
    shape = (*batch, *rng.integers(3, 9, rank).tolist(), 2)

    def call(module, x):
        return getattr(module, name)(x, window, strides, padding, **options)

    def flax(x):
        if len(batch) > 1 and not isinstance(padding, str):
            return jax.vmap(lambda x: call(pooling, x))(x)  # It pads for one batch axis only.
        return call(pooling, x)

    ours, theirs = value_and_vjp(lambda x: call(jaxpool.flax, x)), value_and_vjp(flax)
    for x in (rng.standard_normal(shape), rng.integers(-3, 0, shape)):
        x = x.astype(np.float32)
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            expected = theirs(x)
        for got, want in zip(ours(x), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


def test_a_window_that_does_not_fit_raises_where_flax_returns_nothing():
    x = np.ones((1, 2, 1), np.float32)
    assert pooling.max_pool(x, (3,)).size == 0
    with pytest.raises(ValueError, match="window_shape"):
        jaxpool.flax.max_pool(x, (3,))


def test_negative_padding_raises_where_flax_crops():
    x = np.ones((1, 4, 1), np.float32)
    assert pooling.max_pool(x, (2,), padding=[(-1, 0)]).shape == (1, 2, 1)
    with pytest.raises(ValueError, match="padding"):
        jaxpool.flax.max_pool(x, (2,), padding=[(-1, 0)])


def test_a_mean_over_no_cell_is_zero_where_flax_gives_nan():
    arguments = np.ones((1, 2, 1), np.float32), (2,), (2,), [(2, 0)], False
    np.testing.assert_array_equal(pooling.avg_pool(*arguments).ravel(), [np.nan, 1])
    np.testing.assert_array_equal(jaxpool.flax.avg_pool(*arguments).ravel(), [0, 1])


def test_half_precision_stays_half_where_flax_widens_it():
    x = jnp.ones((1, 2, 1), jnp.bfloat16)
    with jax.numpy_dtype_promotion("standard"):
        assert pooling.avg_pool(x, (2,), count_include_pad=False).dtype == jnp.float32
    assert jaxpool.flax.avg_pool(x, (2,), count_include_pad=False).dtype == jnp.bfloat16
