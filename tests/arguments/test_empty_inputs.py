"""An empty batch or channel axis gives empty results, of the right shape and dtype."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support.agreement import assert_equal
from tests.support.operators import OPERATORS, REFERENCES
from tests.support.steps import quickly, with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.parametrize("name", OPERATORS)
def test_no_channels_give_empty_values_and_derivatives(name):
    f, x = OPERATORS[name], np.zeros((2, 0, 4, 6), "bfloat16")
    pooled = np.zeros((2, 0, *REFERENCES[name](np.ones((1, 1, 4, 6))).values.shape[2:]), x.dtype)
    first = jax.grad(lambda x: (f(x) ** 2).sum())
    second = jax.grad(lambda x: first(x).sum())
    actual = quickly(lambda x: (f(x), *jax.jvp(f, (x,), (x,)), first(x), second(x)))(x)
    jax.tree.map(assert_equal, actual, (pooled, pooled, pooled, x, x))


@pytest.mark.parametrize("shape", [(0, 2, 4, 6), (2, 0, 4, 6)])
@pytest.mark.parametrize("index_axes", [None, (0, 1, 2, 3)])
@pytest.mark.parametrize(
    "pool",
    [
        partial(jaxpool.max_pool, kernel_size=2),
        partial(jaxpool.adaptive_max_pool, output_size=(2, 3)),
        lambda x, **options: jaxpool.fractional_max_pool(
            x, 2, output_size=(2, 3), key=jax.random.key(0), **options
        ),
    ],
    ids=["fixed", "adaptive", "fractional"],
)
def test_empty_indices_are_int32_and_can_be_unpooled(pool, index_axes, shape):
    x, options = np.zeros(shape, np.int8), {"axes": (2, 3), "index_axes": index_axes}
    values, indices = pool(x, return_indices=True, **options)
    assert_equal(values, np.zeros((*shape[:2], 2, 3), np.int8))
    assert_equal(indices, np.zeros((*shape[:2], 2, 3), np.int32))
    assert_equal(jaxpool.max_unpool(values, indices, output_size=(4, 6), **options), x)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_empty_batch_in_a_vmap_over_nothing(name):
    xs = np.zeros((0, 0, 2, 4, 6), np.float32)
    values, _, gradient = quickly(jax.vmap(with_gradient(OPERATORS[name])))(xs)
    pooled = REFERENCES[name](np.ones((1, 2, 4, 6))).values
    assert_equal(values, np.zeros((0, 0, *pooled.shape[1:]), np.float32))
    assert_equal(gradient, xs)


def test_an_empty_batch_is_still_checked():
    with pytest.raises(ValueError, match="stride"):
        jaxpool.max_pool2d(jnp.zeros((0, 1, 4, 4)), 2, 0)
