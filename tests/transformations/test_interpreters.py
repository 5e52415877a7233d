"""A primitive hides its insides from JAX's other interpreters. These still see what they need."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, jet, pallas, sparse

import jaxpool
from jaxpool._versions import BROADCAST_DIVISOR_IS_INVERTED
from tests.support import sampling
from tests.support.agreement import assert_close
from tests.support.operators import OPERATORS, REFERENCES

pytestmark = pytest.mark.usefixtures("unoptimized")

X = sampling.distinct(sampling.generator("interpreters"), (1, 2, 4, 6))
OPPOSITE_INFINITIES = np.float32([np.inf, -np.inf, *range(10)])
each_linear_pool = pytest.mark.parametrize(
    "pool",
    [
        lambda x: jaxpool.sum_pool(x, 2, axes=0),
        lambda x: jaxpool.avg_pool(x, 3, 1, 1, axes=0),
        lambda x: jaxpool.adaptive_avg_pool(x, 5, axes=0),
        lambda x: jaxpool.adaptive_avg_pool(x, 1, axes=0),
    ],
    ids=["sum", "avg", "adaptive", "global"],
)


def complaint(function, x):
    return jax.jit(checkify.checkify(function, checkify.float_checks))(x)[0].get()


@each_linear_pool
def test_checkify_sees_a_nan_that_a_sum_makes(pool):
    assert "nan generated" in complaint(pool, OPPOSITE_INFINITIES)
    assert complaint(pool, np.nan_to_num(OPPOSITE_INFINITIES, posinf=1, neginf=-1)) is None


@pytest.mark.parametrize("pool", [jaxpool.max_pool, jaxpool.sum_pool])
def test_checkify_sees_a_nan_that_a_gradient_makes(pool):
    def gradient(cotangent):
        return jax.vjp(lambda x: pool(x, 2, 1, axes=0), np.float32([0, 1, 0]))[1](cotangent)

    assert "nan generated" in complaint(gradient, OPPOSITE_INFINITIES[:2])
    assert complaint(gradient, OPPOSITE_INFINITIES[2:4]) is None


@each_linear_pool
@pytest.mark.parametrize("without_jit", [False, True])
def test_debug_nans_sees_it_too(pool, without_jit):
    with jax.debug_nans(), jax.disable_jit(without_jit), pytest.raises(FloatingPointError):
        pool(OPPOSITE_INFINITIES)


@pytest.mark.parametrize("without_jit", [False, True])
def test_debug_nans_sees_a_nan_that_a_maximum_passes_on(without_jit):
    x = jnp.array([1, np.nan])
    with jax.debug_nans(), jax.disable_jit(without_jit), pytest.raises(FloatingPointError):
        jaxpool.max_pool(x, 2, axes=0)


def test_padding_raises_no_alarm_without_jit():
    with jax.debug_infs(), jax.disable_jit():
        assert_close(OPERATORS["max"](X), REFERENCES["max"](X).values)


@pytest.mark.parametrize("length", [12, 16])
def test_a_sparse_array_has_a_sparse_global_average(length):
    x = np.eye(3, length, dtype=np.float32) * 6
    pool = sparse.sparsify(lambda x: jaxpool.adaptive_avg_pool(x, 1, axes=1))
    means = jax.jit(lambda x: pool(sparse.BCOO.fromdense(x, nse=3)).todense())(x)
    assert_close(means, x.mean(1, keepdims=True))


@pytest.mark.parametrize(
    "pool", [OPERATORS["lp"], lambda x: jaxpool.adaptive_avg_pool2d(x, 1)], ids=["lp", "global"]
)
def test_jet_gives_the_derivatives_that_jvp_does(pool):
    def slope(x):
        return jax.jvp(pool, (x,), (direction,))[1]

    x, direction = jnp.asarray(X), jnp.asarray(X[..., ::-1])
    _, terms = jax.jit(lambda x: jet.jet(pool, (x,), ((direction, 0 * direction),)))(x)
    np.testing.assert_allclose(
        terms, jax.jit(lambda x: jax.jvp(slope, (x,), (direction,)))(x), atol=1e-4
    )


def in_a_kernel(pool, x, **options):
    def kernel(source, target):
        target[...] = pool(source[...])

    return jax.jit(pallas.pallas_call(kernel, out_shape=jax.eval_shape(pool, x), **options))


@pytest.mark.parametrize(("name", "rows"), [("sum_pool", 24), ("avg_pool", 16), ("avg_pool", 24)])
def test_pallas_lowers_a_whole_axis_for_a_tpu(name, rows):
    if name == "avg_pool" and rows == 24 and BROADCAST_DIVISOR_IS_INVERTED:
        pytest.skip("its division needs a kernel of ours")
    x = jax.ShapeDtypeStruct((rows, 128), np.float32)
    call = in_a_kernel(lambda x: getattr(jaxpool, name)(x, rows, axes=0), x)
    assert "tpu_custom_call" in call.trace(x).lower(lowering_platforms=("tpu",)).as_text()


@pytest.mark.parametrize("name", ["max", "avg"])
def test_pallas_interprets_any_pool(name):
    assert_close(in_a_kernel(OPERATORS[name], X, interpret=True)(X), REFERENCES[name](X).values)
