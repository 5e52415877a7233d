"""`Layer` as a value, with no framework. `tests/peers/test_sequentials.py` puts it in models."""

import copy
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from jaxpool import Layer

pytestmark = pytest.mark.usefixtures("unoptimized")
X = np.random.default_rng(0).normal(size=(2, 3, 9, 9)).astype(np.float32)
LAYERS = [
    Layer(jaxpool.max_pool2d, 3, 2, [(1, 0), [0, 1]], ceil_mode=True),
    Layer(jaxpool.max_pool, 2, axes=range(2, 4), empty_value=math.nan),
    Layer(jaxpool.flax.max_pool, (2, 2)),
    Layer(jaxpool.global_avg_pool, axes=[2, 3]),
]


def test_it_calls_the_function_and_ignores_randomness_that_it_has_no_use_for():
    layer = Layer(jaxpool.max_pool2d, 3, 2, return_indices=True)
    expected = jaxpool.max_pool2d(X, 3, 2, return_indices=True)
    for randomness in ({}, {"key": jax.random.key(0)}, {"rngs": pytest.fail}):
        np.testing.assert_array_equal(layer(X, **randomness), expected)


def test_a_function_that_takes_a_key_gets_it():
    layer, key = Layer(jaxpool.fractional_max_pool2d, 2, 6), jax.random.key(3)
    expected = jaxpool.fractional_max_pool2d(X, 2, 6, key=key)
    for randomness in ({"key": key}, {"rngs": lambda: key}, {"key": key, "rngs": pytest.fail}):
        np.testing.assert_array_equal(layer(X, **randomness), expected)
    with pytest.raises(ValueError, match="key"):
        layer(X)
    assert Layer(lambda x, key: key)(X, key=key) is key
    assert Layer(lambda x, key=key: key)(X) is key


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_it_is_a_value(layer):
    leaves, structure = jax.tree.flatten(layer)
    assert leaves == []
    shown = eval(repr(layer), {"Layer": Layer, "jaxpool": jaxpool, "nan": float("nan")})
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), shown):
        assert twin == layer
        assert hash(twin) == hash(layer)
        assert jax.tree.structure(twin) == structure
    assert LAYERS.count(layer) == 1
    with pytest.raises(AttributeError):
        layer.stride = 1


def test_equality_follows_the_meaning_of_the_arguments():
    def pool(*args, **kwargs):
        return Layer(jaxpool.max_pool, *args, axes=(2, 3), **kwargs)

    assert len({pool([2, 2]), pool((2, np.int64(2))), pool(kernel_size=[2, 2])}) == 1
    assert pool(2, stride=1, padding=1) == pool(2, padding=1, stride=1)
    assert len({pool(1), pool(1.0), pool(True), pool(2), pool(1, 1)}) == 5
    assert Layer(jnp.multiply, np.float32(2)) != Layer(jnp.multiply, 2.0)
    assert pool(1, empty_value=0.0) != pool(1, empty_value=-0.0)


def test_it_does_not_follow_a_list_that_changes():
    sizes = [2, 2]
    layers = Layer(jaxpool.max_pool2d, sizes), Layer(jaxpool.max_pool2d, kernel_size=sizes)
    sizes[0] = 9
    assert [layer(X).shape for layer in layers] == [(2, 3, 4, 4)] * 2


def test_jit_traces_once_for_equal_layers():
    traced = []
    apply = jax.jit(lambda layer, x: traced.append(layer) or layer(x))
    lengths = [apply(Layer(jaxpool.avg_pool2d, [k, k]), X).shape[-1] for k in (2, 3, 2)]
    assert lengths == [4, 3, 4]
    assert len(traced) == 2


@pytest.mark.parametrize("transform", [jax.jit, jax.checkpoint])
def test_it_can_be_transformed_itself(transform):
    np.testing.assert_array_equal(transform(LAYERS[0])(X), LAYERS[0](X))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Layer(3), "function must be callable"),
        (lambda: Layer(jaxpool.max_pool, 2), "jaxpool.max_pool.*missing.*'axes'"),
        (lambda: Layer(jaxpool.max_pool2d, 2, strides=2), "max_pool2d.*'strides'"),
        (lambda: Layer(jaxpool.max_pool2d, 2, input=1), "max_pool2d.*'input'"),
        (lambda: Layer(jaxpool.adaptive_avg_pool2d, 2, 2), "too many positional"),
        (lambda: Layer(jaxpool.max_pool2d, np.array([2, 2])), "no arrays, but kernel_size"),
        (lambda: Layer(jaxpool.max_pool2d, 2, 2, [(1, jnp.array(1))]), "no arrays, but padding"),
        (lambda: Layer(jaxpool.gem_pool, axes=1, p=jnp.array(3.0)), "no arrays, but p"),
        (lambda: Layer(jax.tree_util.Partial(jnp.add, X)), "no arrays, but function"),
        (lambda: Layer(jaxpool.sum_pool, 2, axes={1}), "axes must be hashable"),
        (lambda: Layer(jaxpool.fractional_max_pool2d, 2, 4, key=jax.random.key(0)), "key=key"),
    ],
)
def test_mistakes_are_refused_when_it_is_made(make, words):
    with pytest.raises(TypeError, match=words):
        make()
