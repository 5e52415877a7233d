"""The answer does not depend on how the input arrives, nor on JAX's settings."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool
from tests.hunt.arrival import explicit_64_bits
from tests.hunt.case import Case, Sharding
from tests.hunt.check import check
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import OPERATORS, REFERENCES
from tests.support.routes import as_lowered_for_a_tpu
from tests.support.steps import QUICKLY, assert_answers, with_gradient

X = sampling.distinct(sampling.generator("arrival"), (1, 2, 4, 6))
# One for each kernel, and each kind of window.
FEW = ["max_dilated_masked", "avg_masked", "lp", "adaptive_max", "fractional_max", "unpool"]


def explicitly(cells):
    """With all 64 bits, which JAX 0.10.2 keeps only for a NumPy array."""
    cells = np.asarray(cells)
    return jnp.asarray(cells, cells.dtype)


def quickly(function):
    return jax.jit(function, compiler_options=QUICKLY)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_an_adaptive_maximum_of_a_closed_over_input(route, dtype):
    x = np.arange(42, dtype=dtype).reshape(1, 6, 7)
    step = with_gradient(lambda x: jaxpool.adaptive_max_pool2d(x, (4, 3), True))
    results = jax.jit(lambda: step(x))()
    assert results[0].ravel()[:4].tolist() == [9, 11, 13, 16]
    assert_answers(results, oracle.adaptive_max_pool(x, (4, 3), axes=(1, 2)))


@pytest.mark.parametrize("name", ["max_disjoint", "lp"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_a_closed_over_input_that_comes_out_of_a_gather(route, name):
    columns = np.int32([0, 2, 4, 5]).reshape(1, 1, 1, -1)
    x = X * np.float32(4) ** np.arange(6, dtype=np.float32).reshape(1, 1, 1, -1)
    step = with_gradient(OPERATORS[name])
    results = quickly(lambda: step(jnp.take_along_axis(x, columns, 3, mode="clip")))()
    assert_answers(results, REFERENCES[name](x[..., columns.ravel()]))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
@pytest.mark.parametrize(
    ("name", "cells", "size", "expected"),
    [
        ("max_pool", [1, 2, 3, 4], 4, 4),
        ("avg_pool", [1, 2, 3, 4], 4, 2.5),
        ("adaptive_max_pool", range(16), 1, 15),
        ("max_pool", range(8), 7, 6),
    ],
)
def test_a_sharded_axis_with_few_cells_on_each_device(name, cells, size, expected, kind):
    x = np.float32(cells)
    mesh = jax.make_mesh((4,), ("d",), (kind,), devices=jax.devices("cpu")[:4])
    options = {"return_indices": True} if "max" in name else {}
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, size, axes=0, **options))
    results = quickly(step)(jax.device_put(x, NamedSharding(mesh, P("d"))))
    assert results[0].tolist() == [expected]
    assert_answers(results, getattr(oracle, name)(x, size, axes=0))


@pytest.mark.parametrize("name", ["max_pool", "sum_pool"])
@pytest.mark.parametrize(("length", "size"), [(6, 3), (12, 6), (6, 6)])
def test_padding_as_long_as_the_cells_left_over_on_a_sharded_axis(route, name, length, size):
    x = np.arange(1, length + 1, dtype=np.float32)
    cells = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:6], "d"), P("d"))
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, size, size, "CAUSAL", axes=0))
    answer = getattr(oracle, name)(x, size, size, "CAUSAL", axes=0)
    assert_answers(quickly(step)(jax.device_put(x, cells)), answer)


@pytest.mark.parametrize("name", ["max_pool", "min_pool"])
@pytest.mark.parametrize("window", [(2, 1, 0), (3, 1, 1)])
def test_nan_wins_where_each_device_has_one_long_row(name, window):
    x = sampling.with_nan(sampling.generator("rows"), (8, 4400), "float32")
    rows = NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), "d"), P("d"))
    values = getattr(jaxpool, name)(jax.device_put(x, rows), *window, axes=0)
    assert_equal(values, getattr(oracle, name)(x, *window, axes=0).values)


@pytest.mark.parametrize("name", ["max_pool", "sum_pool"])
def test_a_replicated_tangent_of_a_sharded_input(name):
    rng, mesh = sampling.generator(name), jax.sharding.Mesh(jax.devices("cpu")[:3], "d")
    x, tangent = (sampling.distinct(rng, (5, 9)) for _ in range(2))
    options = {"kernel_size": 2, "stride": 1, "padding": "SAME", "axes": (0, 1), "dilation": 3}
    columns = NamedSharding(mesh, P(None, "d"))

    def push(x, tangent):
        return jax.jvp(lambda x: getattr(jaxpool, name)(x, **options), (x,), (tangent,))[1]

    pushed = jax.jit(push, in_shardings=(columns, NamedSharding(mesh, P())), out_shardings=columns)
    assert_close(pushed(x, tangent), getattr(oracle, name)(x, **options).jvp(tangent))


@pytest.mark.parametrize(
    ("name", "window"),
    [("max_pool", (3, 1, 1)), ("max_pool", (5, 2, 1)), ("sum_pool", (2, 6, 7))],
    ids=["overlapping", "strided", "empty_windows"],
)
def test_the_tpus_own_gradients_of_a_sharded_axis(name, window):
    x, mesh = -np.arange(24, dtype=np.float32), jax.sharding.Mesh(jax.devices("cpu")[:3], "d")
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, *window, axes=0))
    sharded = jax.device_put(x, NamedSharding(mesh, P("d")))
    results = quickly(as_lowered_for_a_tpu(step, sharded))(sharded)
    assert_answers(results, getattr(oracle, name)(x, *window, axes=0))


@pytest.mark.parametrize(
    ("name", "devices", "length", "window", "dilation"),
    [
        ("sum_pool", 3, 18, (2, 2, 0), 1),
        ("sum_pool", 3, 6, (18, 4, [(2, 10)]), 1),
        ("sum_pool", 4, 12, (3, 2, [(0, 1)]), 1),
        ("sum_pool", 4, 24, (16, 2, [(1, 2)]), 1),
        ("sum_pool", 7, 35, (18, 2, [(4, 15)]), 2),
        ("lp_pool", 4, 20, (17, 2, [(4, 3)]), 1),
        ("lp_pool", 4, 20, (5, 2, [(8, 0)]), 3),
    ],
)
def test_transposed_strides_on_a_sharded_axis(route, name, devices, length, window, dilation):
    x, rng = np.arange(1, length + 1, dtype=np.float32), sampling.generator(name)
    options = {"axes": 0, "dilation": dilation} | ({"p": 2} if name == "lp_pool" else {})
    answer = getattr(oracle, name)(x, *window, **options)
    cotangent = sampling.distinct(rng, answer.values.shape)

    def pool(x):
        return getattr(jaxpool, name)(x, *window, **options)

    def pull(x, cotangent):
        transposed = jax.linear_transpose(pool, x)(cotangent) if name == "sum_pool" else ()
        return *jax.vjp(pool, x)[1](cotangent), *transposed

    mesh = jax.sharding.Mesh(jax.devices("cpu")[:devices], "d")
    cells, whole = NamedSharding(mesh, P("d")), NamedSharding(mesh, P())
    pull = jax.jit(pull, in_shardings=(cells, whole), out_shardings=cells, compiler_options=QUICKLY)
    for gradient in pull(x, cotangent):
        assert_close(gradient, answer.vjp(cotangent))


@pytest.mark.parametrize("size", [3, 9], ids=["windows", "global"])
def test_an_eager_gradient_of_an_average_in_an_explicit_mesh(size):
    x = sampling.distinct(sampling.generator("eager"), (2, 9))
    mesh = jax.make_mesh((2,), ("d",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    step = with_gradient(lambda x: jaxpool.avg_pool(x, size, axes=1))
    with jax.set_mesh(mesh):
        results = step(jax.device_put(x, NamedSharding(mesh, P("d"))))
    assert_answers(results, oracle.avg_pool(x, size, axes=1))


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: jaxpool.avg_pool(x, 3, 2, 1, axes=1, count_include_pad=False),
        lambda x: jaxpool.lp_pool1d(x, 2, 4, ceil_mode=True),
    ],
    ids=["avg", "torch_lp"],
)
def test_an_eager_gradient_of_a_scan_in_an_explicit_mesh(pool):
    x = sampling.distinct(sampling.generator("scan"), (1, 2, 9))
    mesh = jax.make_mesh((2,), ("d",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    gradient = jax.grad(lambda x: jax.lax.map(pool, x).sum())
    expected = gradient(x)
    with jax.set_mesh(mesh):
        assert_close(gradient(jax.device_put(x, NamedSharding(mesh, P(None, "d")))), expected)


def test_covers_of_several_lengths_on_a_sharded_axis():
    case = Case(
        "max_pool", (16, 1), {"kernel_size": 13, "stride": 2, "axes": (0,), "ceil_mode": True}
    )
    check(case._replace(sharding=Sharding("Auto", {0: 4}, "all"), library="jax"))


def test_explicit_float64_with_two_sharded_axes():
    case = Case("adaptive_max_pool", (103, 4, 2), {"output_size": [2], "axes": (1,)}, "float64")
    check(case._replace(sharding=Sharding("Auto", {1: 4, 2: 2}, "all"), library="jax", x64="allow"))


def test_bins_too_many_for_a_table_on_a_mesh():
    x = sampling.distinct(sampling.generator("mesh"), (2, 2501))
    planes = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), P("d"))
    step = quickly(with_gradient(lambda x: jaxpool.adaptive_avg_pool(x, 2100, axes=1)))
    assert_answers(step(jax.device_put(x, planes)), oracle.adaptive_avg_pool(x, 2100, axes=1))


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


@pytest.mark.parametrize("name", ["max_pool", "adaptive_max_pool"])
@pytest.mark.parametrize("value", [1.0, 1])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_a_weakly_typed_input_gives_a_weak_maximum_in_every_mode(route, name, value):
    def pool(x, **options):
        return getattr(jaxpool, name)(x, 3, axes=0, **options)

    modes = [pool, lambda x: pool(x, return_indices=True)[0]]
    modes += [lambda x: pool(x, where=np.arange(7) > 1)]
    if isinstance(value, float):
        modes += [lambda x: jax.vjp(pool, x)[0], lambda x: jax.jvp(pool, (x,), (x,))[0]]
    weak = jnp.full(7, value)
    for mode in modes:
        assert jax.eval_shape(mode, weak).weak_type
        assert not jax.eval_shape(mode, weak.astype(weak.dtype)).weak_type


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("window", [(2,), (3, 1, 1), (1, 2, 2)], ids=["tiles", "overlaps", "gaps"])
@pytest.mark.parametrize("route", [None, "cpu"])
def test_pooling_and_unpooling_pass_index_checks(route, window, dtype):
    def round_trip(x):
        values, indices = jaxpool.max_pool(x, *window, axes=1, return_indices=True)
        return jaxpool.max_unpool(values, indices, output_size=4, axes=1)

    x = np.array([[1, 5, 2, 4], [8, 3, 6, 7]], dtype)
    error, restored = quickly(checkify.checkify(round_trip, checkify.index_checks))(x)
    assert error.get() is None
    pooled = oracle.max_pool(x, *window, axes=1)
    expected = oracle.max_unpool(pooled.values, pooled.indices, output_size=4, axes=1)
    assert_equal(restored, expected.values)


@pytest.mark.parametrize("name", FEW)
def test_an_eager_gradient_of_finite_data_raises_no_alarm_and_moves_nothing(name):
    mask = jnp.asarray(np.indices(X.shape).sum(0) % 3 > 0)
    samples = jnp.array([0.3, 0.8])
    pool = {
        "max_dilated_masked": lambda x: jaxpool.max_pool(
            x, 2, 1, axes=(2, 3), where=mask, return_indices=True
        )[0],
        "avg_masked": lambda x: jaxpool.avg_pool(x, 2, 2, 1, axes=(2, 3), where=mask),
        "fractional_max": lambda x: jaxpool.fractional_max_pool2d(x, 2, 3, samples=samples),
    }.get(name, OPERATORS[name])
    x = jnp.asarray(X)
    with jax.debug_infs(), jax.debug_nans(), jax.transfer_guard("disallow"):
        values, pullback = jax.vjp(pool, x)
        (gradient,) = pullback(values)
    assert np.isfinite(gradient).all()
    assert np.any(gradient)
