"""64-bit arrays keep their bits where JAX allows them, and are narrowed where it does not."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxpool
from tests.hunt.arrival import explicit_64_bits
from tests.hunt.case import Case, Sharding
from tests.hunt.check import check
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import OPERATORS, REFERENCES
from tests.support.steps import quickly, with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")

X = sampling.distinct(sampling.generator("arrival"), (1, 2, 4, 6))


def explicitly(cells):
    """Returns a JAX array with all 64 bits, which JAX 0.10.2 keeps only from a NumPy array."""
    cells = np.asarray(cells)
    return jnp.asarray(cells, cells.dtype)


def test_explicit_float64_with_two_sharded_axes():
    case = Case("adaptive_max_pool", (103, 4, 2), {"output_size": [2], "axes": (1,)}, "float64")
    check(case._replace(sharding=Sharding("Auto", {1: 4, 2: 2}, "all"), library="jax", x64="allow"))


def test_64_bit_numpy_input_under_disable_jit():
    with jax.disable_jit():
        assert_equal(jaxpool.max_pool(np.arange(6), 2, axes=0), np.int32([1, 3, 5]))
        assert_equal(jaxpool.min_pool(np.arange(4), 2, 2, 1, axes=0), np.int32([0, 1, 3]))
        assert_equal(jaxpool.lp_pool(np.array([3.0, 4.0]), 2, axes=0, p=2), np.float32([5]))


def test_explicit_64_bit_dtypes_keep_their_bits():
    with explicit_64_bits():
        reals, integers = explicitly([3.0, 4.0]), explicitly([1 << 40, 2 << 40])
        assert_equal(jaxpool.lp_pool(reals, 2, axes=0, p=2), np.float64([5]))
        assert_equal(jaxpool.sum_pool(integers, 2, axes=0), np.int64([3 << 40]))
        assert_equal(jaxpool.max_pool(integers, 2, 2, 1, axes=0), integers)
        filled = jaxpool.masked_fill(reals, np.array([True, False]), 0.1)
        assert_equal(filled, np.float64([0.1, 4]))


@pytest.mark.parametrize("name", ["max", "avg", "lp", "adaptive_max"])
def test_explicit_float64_has_gradients_to_full_precision(name):
    x = sampling.every_bit(sampling.generator(name), X.shape, "float64")
    with explicit_64_bits():
        values, _, gradient = quickly(with_gradient(OPERATORS[name]))(explicitly(x))
    answer = REFERENCES[name](x)
    assert_close(values, answer.values, dtype="float64")
    assert_close(gradient, answer.vjp(answer.values), dtype="float64")


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("adaptive_avg_pool", (1,), {}),
        ("avg_pool", (3, 1, 1), {}),
        ("max_unpool", (np.int32([3, 0, 1]),), {"output_size": 5}),
    ],
    ids=["global", "padded", "unpool"],
)
def test_linear_operators_have_gradients_in_explicit_64_bits(name, arguments, options, dtype):
    x, phase = np.array([1, 0.1, 3]), {"float64": 1, "complex128": 2 + 1j}[dtype]
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, *arguments, axes=0, **options))
    with explicit_64_bits():
        values, _, gradient = quickly(step)(explicitly(x * phase))
    answer = getattr(oracle, name)(x, *arguments, axes=0, **options)
    assert values.dtype == gradient.dtype == dtype
    np.testing.assert_allclose(values, answer.values * phase, rtol=1e-14)
    np.testing.assert_allclose(gradient, answer.vjp(answer.values) * phase, rtol=1e-14)


def test_an_explicit_float64_norm_keeps_its_bits_in_shard_map():
    x, options = np.array([0, 2, 0.1, 3]), {"axes": 0, "p": 1.7}
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "d")
    pool = jax.shard_map(
        lambda x: jaxpool.lp_pool(x, 2, **options), mesh=mesh, in_specs=P("d"), out_specs=P("d")
    )
    with explicit_64_bits():
        values, _, gradient = quickly(with_gradient(pool))(explicitly(x))
    answer = oracle.lp_pool(x, 2, **options)
    assert_close(values, answer.values, dtype="float64")
    assert_close(gradient, answer.vjp(answer.values), dtype="float64")


def test_explicit_int64_under_disable_jit():
    x = np.arange(8).reshape(4, 2) << 40
    with explicit_64_bits(), jax.disable_jit():
        assert_equal(jaxpool.max_pool(explicitly(x), 2, 1, axes=0), x[1:])


def test_explicit_64_bit_indices_and_samples_keep_their_bits():
    with explicit_64_bits():
        indices = explicitly([1, (1 << 32) + 2])
        unpool = jax.jit(lambda i: jaxpool.max_unpool(np.int32([7, 8]), i, output_size=4, axes=0))
        assert unpool(indices).tolist() == [0, 7, 0, 0]
        # In float32 this sample is over 2/3, and the second window starts a cell sooner.
        sample = explicitly([2 / 3 - 1e-12])
        options = {"output_size": 3, "axes": 0, "samples": sample}
        assert jaxpool.fractional_max_pool(np.arange(4), 1, **options).tolist() == [0, 2, 3]


def test_explicit_64_bit_indices_that_are_closed_over():
    with explicit_64_bits():
        x, indices = np.float32([7, 8, 9, 6, 5]), explicitly([1, 0, -1, -1, -1])
        unpooled = jax.jit(lambda: jaxpool.max_unpool(x, indices, output_size=2, axes=0))()
    assert unpooled.tolist() == [8, 7]


def test_explicit_float64_exports_for_several_platforms():
    step = jax.jit(with_gradient(OPERATORS["max"]))
    with explicit_64_bits():
        x = explicitly(X.astype(np.float64))
        values, _, gradient = jax.export.export(step, platforms=["cpu", "tpu"])(x).call(x)
    answer = REFERENCES["max"](X.astype(np.float64))
    assert_close(values, answer.values, dtype="float64")
    assert_close(gradient, answer.vjp(answer.values), dtype="float64")


def test_a_float64_array_that_outlives_x64_is_treated_as_jnp_treats_it():
    with jax.enable_x64():
        x = jnp.array([1.0, 2.0, 3.0])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype")
        expected = np.array([1, 3], jnp.max(x).dtype)
        assert_equal(jaxpool.max_pool(x, 2, 2, 1, axes=0), expected)
