"""The GPU's route chooses its kernels by shape and by sharding, and each agrees with the oracle."""

import functools
import re

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxpool
from benchmarks.stock import with_gradient
from tests.support import meshes, oracle, sampling
from tests.support.agreement import assert_agrees, assert_equal
from tests.support.steps import assert_answers, quickly

pytestmark = pytest.mark.parametrize("route", ["cuda"])

LAST, FIRST = (1, 2), (2, 3)
# The shape, the axes, the window's size, stride and padding, and whether covers are gathered.
WINDOWS = {
    "tiled": ((1, 6, 8, 4), LAST, (2, 2, 0), False),
    "cropped": ((1, 2, 7, 5), FIRST, (2, 2, 0), True),
    "aligned": ((1, 2, 6, 8), FIRST, (3, 2, 1), False),
    "aligned, with vectors": ((1, 6, 8, 4), LAST, (3, 2, 1), True),
    "odd": ((1, 2, 7, 9), FIRST, (3, 2, 0), True),
    "fewer windows than covers": ((1, 2, 3, 4), FIRST, (4, 1, [(0, 1)]), True),
    "empty windows": ((1, 4, 3, 2), LAST, (2, 3, [(5, 4)]), True),
    "stride 1": ((1, 2, 5, 6), FIRST, (3, 1, 1), False),
    "a stage for each axis": ((1, 9, 5, 4), LAST, ((13, 3), 1, [6, 1]), True),
}


def options_of(axes, window):
    return dict(zip(("kernel_size", "stride", "padding"), window, strict=True), axes=axes)


def lowered(pool, x):
    y = jax.eval_shape(pool, x)
    return jax.jit(with_gradient(pool)).lower(x, y).as_text()


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("case", WINDOWS)
def test_each_way_to_read_covers_agrees_with_the_oracle(route, case, name):
    (shape, axes, window, gathers), rng = WINDOWS[case], sampling.generator(case, name)
    options = options_of(axes, window)
    kinds = [sampling.ties, sampling.distinct]
    if name == "max_pool":
        kinds += [sampling.with_nan, sampling.lowest]
    else:
        options["count_include_pad"] = axes == LAST
    inputs = [kind(rng, shape, "bfloat16") for kind in kinds]
    text = lowered(functools.partial(getattr(jaxpool, name), **options), inputs[0])
    assert ("stablehlo.gather" in text) == gathers
    assert "scatter" not in text
    assert_agrees(name, options, inputs, rng, route)


@pytest.mark.parametrize(
    ("batch", "dtype", "stride", "further_stages"),
    [
        (1, "bfloat16", 1, 0),
        (128, "bfloat16", 1, 2),
        (128, "float32", 1, 0),
        (128, "bfloat16", 2, 0),
    ],
)
def test_a_5x5_maximum_takes_further_stages_only_where_they_pay(
    route, batch, dtype, stride, further_stages
):
    pool = functools.partial(jaxpool.max_pool, kernel_size=5, stride=stride, padding=2, axes=FIRST)
    text = lowered(pool, jax.ShapeDtypeStruct((batch, 64, 56, 56), dtype))
    # A stage passes two arrays to the next.
    assert len(re.findall(r":2 = stablehlo.optimization_barrier", text)) == further_stages


@pytest.mark.parametrize("count", [2**15, 2**15 + 1])
def test_unpooling_keeps_the_last_value_at_the_limit_of_16_bits(route, count):
    x = np.arange(count * 2, dtype=np.float32).reshape(1, count, 2)
    indices = (np.arange(count * 2, dtype=np.int32) % 6).reshape(x.shape)
    unpool = functools.partial(jaxpool.max_unpool, indices=indices, output_size=6, axes=1)
    answer = oracle.max_unpool(x, indices, output_size=6, axes=1)
    cotangent = np.ones(answer.values.shape, np.float32)
    values, gradient = quickly(with_gradient(unpool))(x, cotangent)
    assert_equal(values, np.float32(answer.values))
    assert_equal(gradient, np.float32(answer.vjp(cotangent)))


def test_a_bad_index_spoils_only_its_own_plane(route):
    indices = np.int32([[[0, 3], [1, -1]], [[2, 0], [-2, 1]]])
    unpool = functools.partial(jaxpool.max_unpool, output_size=3, axes=1)
    y = quickly(unpool)(np.ones(indices.shape, np.float32), indices)
    nan = np.nan
    assert_equal(y, np.float32([[[1, nan], [1, nan], [0, nan]], [[nan, 1], [nan, 1], [nan, 0]]]))


X = sampling.distinct(sampling.generator("gpu shards"), (4, 16, 7, 4))
SHARDED = {
    "max": ("max_pool", options_of(LAST, (3, 2, 1))),
    "max, stride 1": ("max_pool", options_of(LAST, (3, 1, 1))),
    "blur": ("blur_pool", {"axes": LAST, "boundary": (None, "reflect")}),
}


def run_sharded(case, mode, spec):
    """Checks a sharded call, and returns its collectives and whether it gathers."""
    (name, options), mesh = SHARDED[case], meshes.mesh_for(mode, (4, 1))
    pool = functools.partial(getattr(jaxpool, name), **options)
    results, collectives = meshes.run(mesh, pool, (X, spec))
    assert_answers(results, getattr(oracle, name)(X, **options))
    step = jax.jit(jax.grad(lambda x: pool(x).sum()))
    with jax.set_mesh(mesh):
        text = step.lower(meshes.put(X, mesh, spec)).as_text()
    return collectives, "gather" in text


@pytest.mark.parametrize("mode", ["auto", "explicit"])
@pytest.mark.parametrize("case", SHARDED)
def test_a_sharded_pooled_axis_exchanges_only_halos(route, case, mode):
    collectives, _ = run_sharded(case, mode, P(None, "a"))
    assert collectives == {"collective-permute"}


@pytest.mark.parametrize("case", SHARDED)
def test_an_explicit_batch_is_gathered_with_no_collective(route, case):
    assert run_sharded(case, "explicit", P("a")) == (set(), True)


def test_an_array_with_a_reduced_spec_is_pooled(route):
    x = np.arange(8, dtype=np.float32)
    with jax.set_mesh(mesh := meshes.mesh_for("explicit")):
        y = jaxpool.max_pool(meshes.put(x, mesh, P(reduced={"a"})), 2, axes=0)
    assert_equal(y, x[1::2])


@pytest.mark.parametrize(("size", "halos"), [(3, 12), (13, 48)])
def test_a_maximum_at_stride_1_exchanges_one_halo_for_each_tap_and_cover(route, size, halos):
    x = meshes.put(np.ones((1, 128, 16, 4), np.float32), meshes.mesh_for("auto"), P(None, "a"))
    step = jax.grad(lambda x: (jaxpool.max_pool(x, size, 1, size // 2, axes=LAST) ** 2).sum())
    text = quickly(step).lower(x).compile().as_text()
    assert 0 < len(re.findall(r" collective-permute(-start)?\(", text)) <= halos
