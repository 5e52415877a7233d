"""`blur_pool` has binomial or Gaussian weights, and does not overflow."""

import math

import jax
import numpy as np
import pytest
import scipy.ndimage

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees, assert_close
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


def test_a_gaussian_is_scipys():
    """The longer axis takes a loop."""
    rng = sampling.generator("gaussian")
    x, options = sampling.distinct(rng, (9, 50)), {"axes": (1, 0), "boundary": "symmetric"}
    expected = scipy.ndimage.gaussian_filter(x.astype(float), (0.8, 5), radius=(2, 20))
    assert_close(jaxpool.blur_pool(x, (41, 5), 1, **options, sigma=np.float32([5, 0.8])), expected)
    options |= {"kernel_size": (40, 4), "sigma": (9, 1)}
    assert_agrees("blur_pool", options, [x], rng, None)


@pytest.mark.parametrize(("sigma", "weights"), [(1e-300, [0, 0.5, 0.5, 0]), (1e300, [0.25] * 4)])
def test_a_gaussian_of_any_width_sums_to_one(sigma, weights):
    blurred = jaxpool.blur_pool(np.eye(4, dtype=np.float32), 4, 1, 0, axes=0, sigma=sigma)
    assert blurred.tolist() == [weights]
