"""`blur_pool` has binomial weights, and does not overflow."""

import math

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees
from tests.support.steps import assert_answers, with_gradient


@pytest.mark.parametrize("route", ["cpu", "cuda"])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (2, 1), ((3, 2), 1), ((1, 40), 1)])
def test_a_blur_of_large_cells_does_not_overflow(size, stride, route):
    x = np.float32([-1e38, 3e38])[:, None, None] * np.ones((4, 4), np.float32)
    options = {"kernel_size": size, "stride": stride, "axes": (1, 2), "boundary": "wrap"}
    step = jax.jit(with_gradient(lambda x: jaxpool.blur_pool(x, **options)))
    assert_answers(step(x), oracle.blur_pool(x, **options))


@pytest.mark.parametrize("size", [1, 4, 40])
def test_a_blur_has_binomial_weights(size):
    impulse = np.float32(np.arange(2 * size - 1) == size - 1)
    weights = [math.comb(size - 1, j) / 2 ** (size - 1) for j in range(size)]
    np.testing.assert_allclose(jaxpool.blur_pool(impulse, size, 1, 0, axes=0), weights, 1e-6)
    rng = sampling.generator(size)
    options = {"kernel_size": (size, 2), "axes": (1, 0), "boundary": (None, "reflect")}
    assert_agrees("blur_pool", options, [sampling.distinct(rng, (3, 9))], rng, None)
