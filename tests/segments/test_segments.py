"""Segments are windows whose cells are named by ids."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal
from tests.support.operators import RECORDS

POOLS = [name for name in RECORDS if name.startswith("segment")]


def test_they_equal_those_of_jax_ops():
    rng = sampling.generator("segments")
    x, ids = sampling.distinct(rng, (30, 2)), rng.integers(-2, 8, 30)
    cells = jax.ops.segment_sum(np.ones((30, 1), np.float32), ids, 7)
    assert_equal(jaxpool.segment_max_pool(x, ids, 7, axis=0), jax.ops.segment_max(x, ids, 7))
    means = jax.ops.segment_sum(x, ids, 7) / jnp.maximum(cells, 1)
    assert_close(jaxpool.segment_avg_pool(x, ids, 7, axis=0), means)


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize("name", POOLS)
def test_packed_rows_with_a_mask(name):
    rng, shape = sampling.generator(name), (2, 9, 3)
    options = {"segment_ids": rng.integers(-1, 5, shape[:2]), "num_segments": 4, "axis": -2}
    inputs = [kind(rng, shape, "float32") for kind in (sampling.ties, sampling.with_nan)]
    options["where"] = rng.random(shape[1:]) < 0.8
    tame = 1 if RECORDS[name].is_curved else 2
    assert_agrees(name, options, inputs[:tame], rng, None, values_only=inputs[tame:])


def test_ids_may_have_length_one_on_earlier_axes():
    rng, shape = sampling.generator("shared rows"), (2, 3, 9)
    options = {"segment_ids": rng.integers(-1, 5, (2, 1, 9)), "num_segments": 4, "axis": 2}
    assert_agrees("segment_max_pool", options, [sampling.ties(rng, shape, "float32")], rng, None)


@pytest.mark.parametrize(("length", "count"), [(0, 2), (3, 0), (0, 0)])
def test_statistics_of_no_cells_or_no_segments(length, count):
    x, segments = np.ones((2, length), np.float32), (np.zeros(length, np.int32), count)

    def pools(x):
        return [
            jaxpool.segment_sum_pool(x, *segments, axis=1, weights=x, min_count=2),
            jaxpool.segment_std_pool(x, *segments, axis=1, weights=x),
            jaxpool.segment_logsumexp_pool(x, *segments, axis=1, empty_value=0),
            jaxpool.segment_softmax(x, *segments, axis=1),
        ]

    values, pullback = jax.vjp(jax.jit(pools), x)
    assert [each.shape for each in values] == [(2, count)] * 3 + [x.shape]
    assert not any(map(np.any, [*values, *pullback(jax.tree.map(jnp.ones_like, values))]))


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


def averager(count, is_exported):
    """Averages the rows of a matrix, directly or in an export whose sizes are all symbolic."""
    pool = jax.jit(lambda x, ids, like: jaxpool.segment_avg_pool(x, ids, like.size, axis=0))
    if is_exported:
        length, channels, segments = jax.export.symbolic_shape("n, c, k")
        shapes = (length, channels), (length,), (segments,)
        types = map(jax.ShapeDtypeStruct, shapes, ("float32", "int32", "bool"))
        pool = jax.jit(jax.export.export(pool)(*types).call)
    return lambda x, ids: np.asarray(pool(x, np.int32(ids), np.zeros(count, bool)))


def true_means(x, ids, count):
    kept = (ids >= 0) & (ids < count)
    sums = [np.bincount(ids[kept], channel[kept], count) for channel in x.T]
    return np.transpose(sums / np.maximum(np.bincount(ids[kept], minlength=count), 1))


@pytest.mark.parametrize(
    ("route", "is_exported"),
    [("cpu", False), ("cuda", False), ("tpu", False), ("cpu", True), ("cuda", True)],
)
def test_a_mean_keeps_its_digits_at_any_length(route, is_exported):
    """Each constant just over 1 loses the most to sums of one length."""
    rng, length = sampling.generator("long segments"), 200_000
    constants = [0.1, 293.15, *(1 + (2**bits - 1) * 2.0**-23 for bits in range(4, 14))]
    varying = [np.arange(length), np.arange(length) // 1000 % 2 + 0.1, rng.normal(0.5, 1, length)]
    x = np.column_stack([np.tile(constants, (length, 1)), *varying]).astype(np.float32)
    runs = np.repeat(np.arange(-1, 399), np.arange(400))  # some are absent, and some ids too high
    strided = [np.arange(length) % stride for stride in (1, 32, 144, 377)]
    average = averager(390, is_exported)
    for ids in (np.resize(runs, length), np.pad(runs, (0, length - runs.size)), *strided):
        means, expected = average(x, ids), true_means(x, ids, 390)
        np.testing.assert_allclose(means[:, :-1], expected[:, :-1], rtol=2e-6)
        np.testing.assert_allclose(means[:, -1], expected[:, -1], atol=2e-6)


# A GPU sums in float64 at any length. The others choose by the length, in the same way.
@pytest.mark.parametrize(
    ("route", "length"), [("cpu", 32), ("cpu", 64), ("cpu", 1000), ("tpu", 64), ("cuda", 1000)]
)
def test_one_large_cell_does_not_swallow_the_small_ones(route, length):
    """Each small cell is just under half a unit in the last place of the first."""
    x, ids = np.full((length, 2), 5.9e-8, np.float32), np.zeros(length, np.int32)
    x[0] = 1
    np.testing.assert_allclose(averager(1, False)(x, ids), true_means(x, ids, 1), 2e-6)


@pytest.mark.parametrize(("route", "is_exported"), [("cpu", False), ("tpu", True)])
def test_a_count_past_the_digits_of_float32(route, is_exported):
    ones = np.ones((2**24 + 2**16, 1), np.float32)
    np.testing.assert_allclose(averager(1, is_exported)(ones, np.zeros(len(ones), "i4")), 1, 2e-6)


@pytest.mark.parametrize("route", ["cuda", "tpu"])
@pytest.mark.parametrize(
    "value", [np.float16(0.1), np.complex64(0.1 - 0.7j), np.int32(2**31 - 128)]
)
def test_long_packed_rows_of_other_dtypes(route, value):
    ids = np.zeros((2, 300_000), np.int32)
    ids[1, ::2], ids[1, :10], ids[1, -9:] = 2, 1, 3
    mask = np.arange(ids.shape[1]) % 3 > 0
    means = jaxpool.segment_avg_pool(np.full(ids.shape, value), ids, 3, axis=1, where=mask)
    np.testing.assert_allclose(means, np.where([[1, 0, 0], [1, 1, 1]], value, 0), 2e-6)


def test_nan_and_infinities_stay_in_their_own_long_segments(route):
    x, ids = np.ones((6000, 3), np.float32), np.arange(6000, dtype=np.int32) % 6 - 1
    x[:5], x[10] = np.float32([[np.nan], [np.inf], [np.nan], [-np.inf], [np.inf]]), -np.inf
    means = jaxpool.segment_avg_pool(x, ids, 5, axis=0)
    assert_equal(np.asarray(means)[:, 0], np.float32([np.inf, np.nan, -np.inf, np.nan, 1]))


@pytest.mark.parametrize("count", [7, 40])
def test_evenly_spread_segments(count):
    rng = sampling.generator("spread", count)
    x, ids = sampling.distinct(rng, (2, 3000, 3)), rng.integers(-1, count + 1, 3000, np.int32)
    expected = [true_means(plane, ids, count) for plane in x]
    assert_close(jaxpool.segment_avg_pool(x, ids, count, axis=1), expected)


def test_a_program_for_a_tpu_has_no_float64():
    pool = jax.jit(lambda x, ids: jaxpool.segment_avg_pool(x, ids, 3, axis=0))
    program = jax.export.export(pool, platforms=["tpu"])(np.ones(999, "f4"), np.ones(999, "i4"))
    assert "f64>" not in program.mlir_module()
