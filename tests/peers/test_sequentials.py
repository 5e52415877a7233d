"""`Layer` in each framework's `Sequential`: through training, and through saving and restoring."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from jaxpool import Layer

eqx = pytest.importorskip("equinox")
nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # it fails to import on JAX 0.12
linen = pytest.importorskip("flax.linen")
serialization = pytest.importorskip("flax.serialization")
optax = pytest.importorskip("optax")
orbax = pytest.importorskip("orbax.checkpoint")

pytestmark = pytest.mark.usefixtures("unoptimized")
X = np.random.default_rng(0).normal(size=(4, 9, 9, 2)).astype(np.float32)
KEY = jax.random.key(1)
OPTIMIZER = optax.sgd(0.05)


def pools(axes):
    return [
        Layer(jaxpool.max_pool, 2, axes=axes, ceil_mode=True),
        Layer(jaxpool.fractional_max_pool, 2, output_size=3, axes=axes),
        Layer(jaxpool.global_avg_pool, axes=axes),
    ]


def assert_falls(losses):
    assert losses[-1] < 0.8 * losses[0]


def test_nnx(tmp_path):
    def make(seed=0):
        return nnx.Sequential(nnx.Conv(2, 3, (2, 2), rngs=nnx.Rngs(seed)), *pools([1, 2]))

    @nnx.jit
    def step(model, optimizer, rngs):
        loss, slopes = nnx.value_and_grad(lambda m, r: jnp.mean(m(X, rngs=r) ** 2))(model, rngs)
        optimizer.update(model, slopes)
        return loss

    model, rngs = make(), nnx.Rngs(0)
    optimizer = nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)
    assert_falls([step(model, optimizer, rngs) for _ in range(8)])
    assert rngs.default.count[...] == 8
    assert len(jax.tree.leaves(nnx.state(model))) == 2

    structure, empty = nnx.split(nnx.eval_shape(lambda: make(seed=5)))
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "model", nnx.state(model))
        checkpointer.wait_until_finished()
        state = checkpointer.restore(tmp_path / "model", nnx.state(make(seed=5)))
    assert jax.tree.structure(state) == jax.tree.structure(empty)
    expected = model(X, rngs=nnx.Rngs(2))
    for restored in (nnx.merge(structure, state), nnx.clone(model)):
        np.testing.assert_array_equal(restored(X, rngs=nnx.Rngs(2)), expected)


def test_the_streams_of_nnx():
    layer = pools((1, 2))[1]
    expected = layer(X, key=nnx.Rngs(7)())
    for rngs in (nnx.Rngs(7), nnx.Rngs(0, dropout=7), nnx.Rngs(7).default):
        np.testing.assert_array_equal(layer(X, rngs=rngs), expected)
        assert not np.array_equal(layer(X, rngs=rngs), expected)


def test_linen():
    fixed, _, whole = pools([1, 2])
    model = linen.Sequential([linen.Conv(3, (2, 2)), fixed, whole])
    variables = start = model.init(KEY, X)
    step, losses = jax.jit(jax.value_and_grad(lambda v: jnp.mean(model.apply(v, X) ** 2))), []
    for _ in range(8):
        loss, slopes = step(variables)
        variables = jax.tree.map(lambda v, slope: v - 0.05 * slope, variables, slopes)
        losses.append(loss)
    assert_falls(losses)
    assert list(variables["params"]) == ["layers_0"]

    restored = serialization.from_bytes(start, serialization.to_bytes(variables))
    twin = linen.Sequential([linen.Conv(3, (2, 2)), *pickle.loads(pickle.dumps([fixed, whole]))])
    assert twin == model
    np.testing.assert_array_equal(twin.apply(restored, X), model.apply(variables, X))


def test_equinox(tmp_path):
    def make(seed):
        convolution = eqx.nn.Conv2d(2, 3, 2, key=jax.random.key(seed))
        return eqx.nn.Sequential([convolution, *pools([1, 2])])

    @jax.jit  # no filter is needed, since a layer has no leaves
    def predict(model):
        images, keys = X.transpose(0, 3, 1, 2), jax.random.split(KEY, len(X))
        return jax.vmap(lambda x, key: model(x, key=key))(images, keys)

    model, losses = make(0), []
    step = eqx.filter_jit(eqx.filter_value_and_grad(lambda model: jnp.mean(predict(model) ** 2)))
    for _ in range(8):
        loss, slopes = step(model)
        model = eqx.apply_updates(model, OPTIMIZER.update(slopes, OPTIMIZER.init(model))[0])
        losses.append(loss)
    assert_falls(losses)
    assert "Layer(jaxpool.global_avg_pool, axes=[1, 2])" in repr(model)

    eqx.tree_serialise_leaves(tmp_path / "model.eqx", model)
    restored = eqx.tree_deserialise_leaves(tmp_path / "model.eqx", make(5))
    for twin in (restored, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(predict(twin), predict(model))
