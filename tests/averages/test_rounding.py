"""On CPU, an average is its sum divided by its count, rounded once."""

from fractions import Fraction

import jax
import numpy as np
import pytest
from jax.experimental import sparse

import jaxpool
from tests.hunt.case import Case, Sharding
from tests.hunt.check import check
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal


@pytest.fixture(autouse=True)
def _on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex64"])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: jaxpool.avg_pool(x, 11, axes=(1, 2)),
        lambda x: jaxpool.avg_pool(x, 7, 3, 3, axes=(1, 2), count_include_pad=False),
        lambda x: jaxpool.adaptive_avg_pool(x, (1, 2), axes=(1, 2)),
        jax.vmap(lambda x: jaxpool.avg_pool(x, 11, axes=(0, 1))),
        jax.vmap(lambda x: jaxpool.avg_pool(x, (5, 11), axes=(0, 1), where=np.arange(11) >= 0)),
    ],
    ids=["global", "padded", "adaptive", "mapped_global", "mapped_masked"],
)
def test_a_flat_image_keeps_its_grey_level(pool, dtype):
    levels = np.arange(256).reshape(256, 1, 1)
    means = np.asarray(pool(np.broadcast_to(levels, (256, 11, 11)).astype(dtype)))
    assert (means == levels).all()


@pytest.mark.parametrize("size", [11, 33])
def test_an_average_can_still_be_transposed(size):
    def pool(x):
        return jaxpool.avg_pool(x, size, axes=0)

    x = np.ones(33, np.float32)
    assert_close(jax.linear_transpose(pool, x)(pool(x))[0], x / size)


def test_a_global_average_takes_a_sparse_array():
    x = np.float32([[0, 0, 6, 0, 0, 0, 0, 0, 0, 0, 5]])
    pool = sparse.sparsify(lambda x: jaxpool.adaptive_avg_pool(x, 1, axes=1))
    assert_close(sparse.todense(pool(sparse.BCOO.fromdense(x))), [[1]])


def test_an_average_of_a_broadcast_rounds_once():
    levels = np.arange(256, dtype=np.float32)
    sums = np.float32([[n, 0, 0, 0, 0, 0] for n in range(256)])
    pool = jax.jit(lambda x: jaxpool.avg_pool(jax.lax.broadcast(x, [2]), 6, axes=1))
    assert_equal(pool(sums.ravel())[1], levels / 6)


@pytest.mark.parametrize(
    ("name", "window"), [("avg_pool", (3, 2, 1)), ("avg_pool", (7,)), ("adaptive_avg_pool", (4,))]
)
def test_an_average_of_a_closed_over_input_rounds_once(name, window):
    x = sampling.generator(name).integers(-9, 10, (8, 7, 3)).astype(np.float32)
    means = jax.jit(lambda: getattr(jaxpool, name)(x, *window, axes=1))()
    assert_equal(means, getattr(oracle, name)(x, *window, axes=1).values.astype(np.float32))


def test_an_average_of_a_uniform_constant_rounds_once():
    x = np.full((2, 121, 3), 7, np.float32)
    assert (jax.jit(lambda: jaxpool.avg_pool(x, 41, axes=1))() == 7).all()


@pytest.mark.parametrize("shape", [(121,), (121, 3)])
@pytest.mark.parametrize("size", [11, 121], ids=["windows", "global"])
def test_a_mapped_average_of_a_uniform_constant_rounds_once(size, shape):
    pool = jax.vmap(lambda x: jaxpool.avg_pool(x, size, axes=0))
    levels = jax.jit(lambda: [pool(np.full((2, *shape), n, np.float32)) for n in range(1, 9)])()
    assert all((means == n).all() for n, means in enumerate(levels, 1))


def test_a_divisor_override_divides_too():
    levels = np.arange(256, dtype=np.float32)
    assert_equal(jaxpool.avg_pool(levels * 121, 1, axes=0, divisor_override=-121), -levels)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32"])
def test_a_flat_image_at_the_limits_of_its_dtype(dtype):
    limits = np.array(oracle.limits(dtype), dtype).reshape(2, 1, 1)
    means = jaxpool.adaptive_avg_pool(np.broadcast_to(limits, (2, 32, 32)), 1, axes=(1, 2))
    assert_equal(means, limits.astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("uint8", 70_001), ("int16", 999), ("int32", 3), ("uint32", 77), ("int64", 7)],
)
def test_no_float_is_nearer_to_the_mean_of_integers(dtype, size):
    x = sampling.every_bit(sampling.generator(dtype), (min(500, 10**6 // size), size), dtype)
    with jax.enable_x64(dtype == "int64"):
        means = np.asarray(jaxpool.avg_pool(x, size, axes=1)).ravel()
    for mean, total in zip(means, x.astype(object).sum(1), strict=True):
        neighbours = np.nextafter(mean, np.array([-np.inf, np.inf], mean.dtype))
        error, *others = (
            abs(Fraction(float(m)) - Fraction(total, size)) for m in (mean, *neighbours)
        )
        assert error <= min(others)


@pytest.mark.parametrize("size", [7, 300_001, 999_983])
def test_a_mean_of_integers_just_off_a_tie_rounds_to_its_own_side(size):
    # Midway between floats: above an even one, an odd one, and just under a power of two.
    ties = np.array([2**30 + 64, 2**30 + 192, 2**30 - 32, -(2**24) - 1])
    x = np.tile(ties.reshape(-1, 1, 1), (1, 2, size))
    x[..., 0] += [-1, 1]
    means = jaxpool.avg_pool(x.astype(np.int32), size, axes=2)
    assert_equal(means[..., 0], (ties[:, None] + [-0.25, 0.25]).astype(np.float32))


def test_a_mean_of_integers_on_a_tie_rounds_to_even():
    options = {"output_size": [679], "axes": (0,)}
    case = Case("adaptive_avg_pool", (2593, 3, 2), options, "int32", data=("every_bit",))
    check(case._replace(sharding=Sharding("Explicit", {2: 2, 1: 3}, "input")))


def test_integers_take_a_divisor_past_int32():
    means = jaxpool.avg_pool(np.int32([3, 5]), 2, axes=0, divisor_override=2**31)
    assert_equal(means, np.float32([2**-28]))


@pytest.mark.parametrize("shape", [(1, 2**20, 3), (2, 2**20, 1)], ids=str)
def test_a_long_mean_of_the_callers_products_keeps_its_digits(shape):
    x, weights = np.full(shape, 0.1, np.float32), np.ones(shape, np.float32)
    mean = jax.jit(lambda x, w: jaxpool.global_avg_pool(x * w, axes=1))
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, b, c"), np.float32)
    exported = jax.export.export(mean)(any_size, any_size).call
    np.testing.assert_allclose([mean(x, weights), exported(x, weights)], 0.1, 2e-6)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_a_real_average_never_divides_in_complex_numbers(platform):
    pool = jax.vmap(jax.value_and_grad(lambda x: jaxpool.global_avg_pool(x, axes=(0, 1)).sum()))
    traced = jax.jit(pool).trace(jax.ShapeDtypeStruct((2, 7, 7, 3), np.float32))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "divide" in text
    assert "complex" not in text


def test_the_gradient_of_a_global_average_rounds_once_too():
    x, levels = np.zeros((256, 11, 11), np.float32), np.arange(256, dtype=np.float32)
    _, pullback = jax.vjp(lambda x: jaxpool.global_avg_pool(x, axes=(1, 2)), x)
    assert (pullback(levels * 121)[0] == levels[:, None, None]).all()
