"""Sharded calls that meet a fault or a corner of XLA's partitioner, or of an Explicit mesh."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool
from tests.hunt.case import Case, Sharding
from tests.hunt.check import check
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import QUICKLY
from tests.support.routes import as_lowered_for_a_tpu
from tests.support.steps import assert_answers, quickly, with_gradient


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


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: jaxpool.avg_pool(x, 3, 2, 1, axes=1, count_include_pad=False),
        lambda x: jaxpool.lp_pool1d(x, 2, 4, ceil_mode=True),
        lambda x: jaxpool.global_avg_pool(x, axes=1),
        lambda x: jaxpool.masked_fill(x, np.arange(9) < 4, 0),
        lambda x: jaxpool.max_pool(x, 2, 2, 2, axes=1, empty_value=0),
    ],
    ids=["avg", "torch_lp", "global_avg", "masked_fill", "empty_value"],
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


def test_bins_too_many_for_a_table_on_a_mesh():
    x = sampling.distinct(sampling.generator("mesh"), (2, 2501))
    planes = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), P("d"))
    step = quickly(with_gradient(lambda x: jaxpool.adaptive_avg_pool(x, 2100, axes=1)))
    assert_answers(step(jax.device_put(x, planes)), oracle.adaptive_avg_pool(x, 2100, axes=1))
