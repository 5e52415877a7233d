"""Pools inside models and transformations, and the process in which they were exported."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from jaxpool import Layer
from tests.to_onnx.runtime import as_it_runs, check, export, jax2onnx, operators

eqx = pytest.importorskip("equinox")
nnx = pytest.importorskip("flax.nnx")
linen = pytest.importorskip("flax.linen")

pytestmark = pytest.mark.usefixtures("unoptimized")
X, BATCH = np.random.default_rng(0).normal(size=(2, 9, 9, 3)).astype(np.float32), [{0: "b"}]
POOLS = [
    Layer(jaxpool.max_pool, 2, axes=(1, 2), ceil_mode=True),
    Layer(jaxpool.global_avg_pool, axes=(1, 2)),
]


def assert_has_both_pools(model):
    assert operators(model)["MaxPool"] == operators(model)["GlobalAveragePool"] == 1


def test_a_flax_model_exports_as_it_did_with_flaxs_own_pool(tmp_path):
    convolution = nnx.Conv(3, 4, (3, 3), rngs=nnx.Rngs(0))
    theirs, ours = (
        check(
            lambda x, lib=lib: lib.max_pool(
                nnx.relu(convolution(x)), window_shape=(3, 3), strides=(2, 2), padding="SAME"
            ),
            X,
            symbols=BATCH,
        )
        for lib in (nnx, jaxpool.flax)
    )
    assert as_it_runs(ours, tmp_path) == [*as_it_runs(theirs, tmp_path), "Expand"]  # at the output


def test_nnx():
    model = nnx.Sequential(nnx.Conv(3, 4, (3, 3), rngs=nnx.Rngs(0)), *POOLS)
    assert_has_both_pools(check(lambda x: model(x), X, symbols=BATCH))


def test_linen():
    model = linen.Sequential([linen.Conv(4, (3, 3)), *POOLS])
    variables = model.init(jax.random.key(0), X)
    assert_has_both_pools(check(lambda x: model.apply(variables, x), X, symbols=BATCH))


def test_equinox_under_vmap():
    model = eqx.nn.Sequential([eqx.nn.Conv2d(9, 4, 2, key=jax.random.key(0)), *POOLS])
    assert_has_both_pools(check(lambda x: jax.vmap(model)(x), X, symbols=BATCH))


def test_a_chain_of_pools_is_transposed_only_at_its_ends(tmp_path):
    def chain(x):
        for pool in (jaxpool.sum_pool, jaxpool.min_pool, jaxpool.min_pool, jaxpool.avg_pool):
            x = pool(x, 2, 1, axes=(1, 2))
        return jaxpool.lp_pool(x, 2, axes=(1, 2), p=np.inf)

    assert as_it_runs(check(chain, X, symbols=BATCH), tmp_path).count("Transpose") == 2


def _same(x):
    return jaxpool.max_pool(x, 3, 1, 1, axes=(1, 2))


@pytest.mark.parametrize(
    "head",
    [
        lambda y: (y, jaxpool.global_avg_pool(y, axes=(1, 2))),
        lambda y: (y, jaxpool.roi_align(y, np.float32([[0, 1, 1, 5, 5]]), 2, channels_last=True)),
        lambda y: (y, jaxpool.take_winners(y, np.zeros((1, 2, 2, 1), np.int32), axes=(1, 2))),
        lambda y: (z := _same(y), _same(z)),
        lambda y: (z := nnx.relu(_same(y)), _same(z)),
        lambda y: _same(jnp.maximum(_same(y), np.arange(8, dtype=np.float32)[None, None, None])),
        lambda y: jax.lax.cond(y.sum() > 0, jnp.sin, jnp.cos, _same(y)),
    ],
)
def test_jax2onnx_moves_none_of_our_transposes(head):
    """All the lengths are equal, so that a lost transpose would raise no error."""
    convolution = nnx.Conv(8, 8, (3, 3), rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(2, 8, 8, 8)).astype(np.float32)
    check(lambda x: head(nnx.relu(convolution(x))), x, symbols=BATCH, opset=21)


def _masked(x, mask):
    return jaxpool.max_pool(x, 3, 1, 1, axes=(0, 1), where=mask, empty_value=0)


@jax2onnx.onnx_function
def block(x):
    return jaxpool.avg_pool(jax.vmap(_masked)(x, x > 0), 3, 2, 1, axes=(1, 2), ceil_mode=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.vmap(_masked, (3, None), 3)(x, x[..., 0] > 0),
        lambda x: jax.lax.scan(lambda y, _: (_masked(y, y > 0) - 1, None), x, length=3)[0],
        lambda x: jax.checkpoint(jax.jit(_masked))(x, x > 0),
        lambda x: block(x),
    ],
    ids=["vmap", "scan", "checkpoint", "onnx_function"],
)
def test_under_a_transformation(function):
    check(function, X, symbols=BATCH)


def test_a_trace_serves_either_an_export_or_a_run():
    @jax.jit
    def function(x):
        return jaxpool.global_avg_pool(jaxpool.masked_fill(x, x < 0, 0), axes=(1, 2))

    before = str(jax.make_jaxpr(function)(X))
    assert operators(export(function, [X]))["GlobalAveragePool"] == 1
    export(function, [X[:1]])
    assert str(jax.make_jaxpr(function)(X)) == before
    slopes = jax.grad(lambda x: function(x).sum())(X[:1])
    np.testing.assert_allclose(slopes, (X[:1] >= 0) / 81, rtol=1e-6)


def test_long_segments_work_although_jax2onnx_has_replaced_cumsum():
    export(lambda x: x, [X])
    means = jaxpool.segment_avg_pool(jnp.ones(9000), jnp.zeros(9000, int), 2, axis=0)
    assert means.tolist() == [1, 0]
