"""`gem_pool` stays in range, and is differentiable in its power."""

import functools
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import nan

import jaxpool
from tests.statistics.one_window import LARGEST, close, whole
from tests.support import sampling
from tests.support.steps import quickly


def test_a_power_mean_leaves_the_range_only_with_its_result():
    x = np.float32([[LARGEST, LARGEST], [1e-37, 1e-37]])
    for p in (3, 2.5, jnp.float32(0.01), 1e39):
        values, _ = jax.vjp(functools.partial(jaxpool.gem_pool, axes=1, p=p, eps=0), x)
        np.testing.assert_allclose(values, x[:, :1], 1e-5)
    assert whole("gem_pool", [nan, 2], where=False) == (0, [0, 0])
    assert whole("gem_pool", [-5, 0], eps=0.5) == (close(0.5), [0, 0])


def exact_power_mean(cells, p):
    p = Decimal(p) or Decimal("1e-12")
    return (sum(Decimal(float(cell)) ** p for cell in cells) / len(cells)) ** (1 / p)


@pytest.mark.parametrize("p", [-40, -1, -1e-3, 0, 1e-6, 0.031, 0.032, 0.3, 3, 200])
def test_training_may_take_the_power_anywhere(p):
    x, p = np.float32([0.02, 0.5, 3, 40]), np.float32(p)
    value, (gradient, slope) = learn(x, p)
    step = Decimal("1e-5")
    above, below = (exact_power_mean(x, Decimal(float(p)) + each) for each in (step, -step))
    expected = float(exact_power_mean(x, float(p)))
    assert value == close(expected, 1e-5)
    assert slope == close(float((above - below) / 2 / step), 3e-4)
    np.testing.assert_allclose(
        gradient, (np.float64(x) / expected) ** (float(p) - 1) / 4, 1e-4, 1e-30
    )


@jax.jit
@functools.partial(jax.value_and_grad, argnums=(0, 1))
def learn(x, p):
    return jaxpool.gem_pool(x, axes=0, p=p)[0]


def test_a_power_for_each_channel_has_second_derivatives():
    x, p = abs(sampling.distinct(sampling.generator("p"), (5, 2))), np.float32([0.7, 3])

    def naive(x, p):
        return jnp.sum(jnp.mean(x ** p[None], 0) ** (2 / p))

    def ours(x, p):
        return jnp.sum(jaxpool.gem_pool(x, axes=0, p=p) ** 2)

    hessians = (jax.tree.leaves(quickly(jax.hessian(f, (0, 1)))(x, p)) for f in (ours, naive))
    for actual, expected in zip(*hessians, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-5)
