"""Segments have the rules and the accuracy of the window functions of their names."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal

inf, nan = np.inf, np.nan
pytestmark = pytest.mark.usefixtures("unoptimized")


def test_a_softmax_of_absent_and_infinite_cells():
    cells = [
        # A segment's cells, and their results.
        ([1e30, 1e30, -1e30], [0.5, 0.5, 0]),
        ([-inf, -inf, -inf], [0, 0, 0]),
        ([inf, 3, inf], [0.5, 0, 0.5]),
        ([nan, 1, 1], [0, 0.5, 0.5]),  # the NaN is masked
        ([nan, inf, 1], [0, 0, 0]),  # these are in no segment
    ]
    x, expected = np.float32(cells).swapaxes(0, 1).reshape(2, -1)
    ids, mask = np.repeat([0, 1, 2, 3, 9], 3), np.arange(15) != 9
    values, pullback = jax.vjp(lambda x: jaxpool.segment_softmax(x, ids, 5, axis=0, where=mask), x)
    assert_equal(values, expected)
    (gradient,) = pullback(np.where(expected == 0, nan, np.arange(15, dtype=np.float32)))
    assert_equal(gradient[expected == 0], np.zeros(9, np.float32))
    assert_close(gradient[:2], [-0.25, 0.25])


def test_a_log_sum_exp_is_accurate_near_zero(route):
    x, ids = np.float32([-1e-8, 0, -30, -15]), np.int32([0, 1, 0, 1])
    y = jaxpool.segment_logsumexp_pool(x, ids, 3, axis=0)
    np.testing.assert_allclose(y, [-1e-8, 3.0590e-7, -inf], 1e-4)


def test_nan_wins_a_minimum(route):
    x, ids = np.float32([1, nan, 0, inf, -0.0, 0]), np.int32([0, 0, 0, 1, 2, 2])
    values, indices = jaxpool.segment_min_pool(x, ids, 4, axis=0, return_indices=True)
    assert_equal(values, np.float32([nan, inf, 0, inf]))
    assert indices.tolist() == [1, 3, 4, -1]


@pytest.mark.parametrize(
    ("kind", "route"), [("sum", "tpu"), ("var", "cuda"), ("std", "cpu"), ("logsumexp", "cpu")]
)
def test_long_segments_keep_their_digits(kind, route):
    noise, name = sampling.generator(kind).normal(size=100_000), f"segment_{kind}_pool"
    outlier = np.append(1e6, noise[1:])
    x = np.float32([np.full(noise.size, 293.15), 1e4 + noise, outlier]).T
    ids = np.int32(np.arange(noise.size) % 10 == 1)

    @jax.jit
    def step(x):
        values, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, ids, 2, axis=0), x)
        return values, pullback(jnp.ones_like(values))[0]

    (values, gradient), answer = step(x), getattr(oracle, name)(x, ids, 2, axis=0)
    np.testing.assert_allclose(values, answer.values, 4e-6, 1e-3 * (kind == "sum"))
    expected = answer.vjp(np.ones((2, 3)))
    usual = np.stack([np.median(abs(expected[ids == each]), 0) for each in (0, 1)])[ids]
    assert np.all(abs(gradient - expected) <= 1e-5 * (abs(expected) + usual))


@pytest.mark.parametrize("count", [1, 300, 30_000])
@pytest.mark.parametrize("name", ["segment_std_pool", "segment_softmax"])
def test_scratch_does_not_follow_the_cells_times_the_segments(name, count):
    def gradient(x, ids):
        return jax.grad(lambda x: (getattr(jaxpool, name)(x, ids, count, axis=0) ** 2).sum())(x)

    types = map(jax.ShapeDtypeStruct, [(100_000, 32), [100_000]], ["float32", "int32"])
    memory = jax.jit(gradient).lower(*types).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 4 * memory.output_size_in_bytes
