"""A small CNN learns scikit-learn's digits through `max_pool2d`, with stock pooling's gradients."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxpool
from tests.max_pool.stock import stock_max_pool2d
from tests.support.routes import ROUTES
from tests.support.steps import quickly

datasets = pytest.importorskip("sklearn.datasets")

HELD_OUT, BATCH, EPOCHS = 357, 48, 12


def logits(weights, images, pool):
    first, second, dense = weights
    x = pool(jax.nn.relu(lax.conv(images, first, (1, 1), "SAME")), 3, 2, 1)
    x = pool(jax.nn.relu(lax.conv(x, second, (1, 1), "SAME")), 2, 2, 0)
    return x.reshape(len(x), -1) @ dense


def loss(weights, images, labels, pool):
    scores = jax.nn.log_softmax(logits(weights, images, pool))
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


@jax.jit
def step(weights, velocity, images, labels):
    gradients = jax.grad(loss)(weights, images, labels, jaxpool.max_pool2d)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradients)
    return jax.tree.map(lambda w, v: w - 0.03 * v, weights, velocity), velocity


@pytest.fixture(scope="module")
def digits():
    data = datasets.load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    return np.float32(data.images[order, None] / 16 - 0.3), np.int32(data.target[order])


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(1)
    layers = [((16, 1, 3, 3), 9), ((32, 16, 3, 3), 144), ((128, 10), 128)]
    return [np.float32(rng.normal(0, fan_in**-0.5, shape)) for shape, fan_in in layers]


def test_the_network_learns_digits(digits, weights):
    images, labels = digits
    velocity = jax.tree.map(np.zeros_like, weights)
    rng = np.random.default_rng(2)
    for _ in range(EPOCHS):
        for batch in rng.permutation(np.arange(HELD_OUT, len(images))).reshape(-1, BATCH):
            weights, velocity = step(weights, velocity, images[batch], labels[batch])
    scores = jax.jit(logits, static_argnums=2)(weights, images[:HELD_OUT], jaxpool.max_pool2d)
    assert np.mean(np.argmax(scores, axis=1) == labels[:HELD_OUT]) > 0.95


def gradients_with(pool, digits, weights):
    with jax.default_matmul_precision("highest"):
        return quickly(jax.grad(partial(loss, pool=pool)))(weights, *(a[:BATCH] for a in digits))


@pytest.fixture(scope="module")
def stock_gradients(digits, weights):
    return gradients_with(stock_max_pool2d, digits, weights)


@pytest.mark.parametrize("route", ROUTES)
def test_the_gradients_are_those_of_stock_pooling(route, digits, weights, stock_gradients):
    ours = gradients_with(jaxpool.max_pool2d, digits, weights)
    for actual, expected in zip(ours, stock_gradients, strict=True):
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
