"""Sharding changes no result, and costs only the communication that the windows need."""

import contextlib
import functools
import itertools
import re

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import QUICKLY
from tests.support.meshes import PLANES, mesh_for, put, run
from tests.support.operators import AXES, OPERATORS, REFERENCES
from tests.support.steps import assert_answers, with_gradient

RNG = sampling.generator("sharding")
X = sampling.distinct(RNG, (4, 2, 4, 6))
TALL = sampling.distinct(RNG, (1, 2, 32, 4))
MASK = RNG.random(X.shape) < 0.7
SAMPLES = RNG.random((4, 2, 4, 1), np.float32)
ROWS = P(None, None, "a")
MESHES = ["auto", "explicit"]
MODES = [*MESHES, "shard_map"]


def assert_sharded(arrays, mesh, spec):
    for array in jax.tree.leaves(arrays):
        assert array.sharding.is_equivalent_to(NamedSharding(mesh, spec), array.ndim)


def on_planes(mode, function, *specs):
    """Returns `function`, mapped over the batch and the channels if the mode is "shard_map"."""
    if mode != "shard_map":
        return function
    return jax.shard_map(function, mesh=mesh_for(mode), in_specs=(PLANES, *specs), out_specs=PLANES)


def run_on_planes(mode, function, *others, allowed=()):
    """Shards the batch and the channels of X, and checks that each plane stays on its device."""
    mesh, function = mesh_for(mode), on_planes(mode, function, *(spec for _, spec in others))
    results, collectives = run(mesh, function, (X, PLANES), *others)
    assert collectives <= {*allowed}
    assert_sharded(results, mesh, PLANES)
    return results


def filled(x, mask):
    return oracle.Answer(np.where(mask, 2, x), lambda cotangent: cotangent * ~mask, None)


def operand(array, sharded):
    """Returns all of `array`, sharded like X, or one plane of it on every device."""
    return (array, PLANES) if sharded else (array[0, 0], P())


# In an Auto mesh, a replicated operand is like the constant ones of `OPERATORS`.
each_operand = pytest.mark.parametrize(
    ("mode", "sharded"),
    [*((mode, True) for mode in MODES), ("explicit", False), ("shard_map", False)],
)
# Only in an Auto mesh is XLA free to shard as it likes, so every operator is compiled there. The
# other modes have rules for each primitive, so they compile one or two operators of each.
COMPILED = [
    *((name, "auto") for name in OPERATORS),
    *itertools.product(["unpool", "segment_avg", "lp", "roi_pool"], MODES[1:]),
]


@pytest.mark.parametrize(("name", "mode"), COMPILED)
def test_sharded_batch_and_channels_need_no_collective(name, mode):
    """In an Auto mesh, the devices agree on how long to loop over regions."""
    allowed = ["all-reduce of counts"] if name.startswith("roi") and mode == "auto" else []
    assert_answers(run_on_planes(mode, OPERATORS[name], allowed=allowed), REFERENCES[name](X))


@pytest.mark.parametrize(
    ("name", "mode"), [each for each in itertools.product(OPERATORS, MODES) if each not in COMPILED]
)
def test_the_types_of_sharded_planes_ask_for_no_collective(name, mode):
    x = put(X, mesh_for(mode), PLANES)
    step = jax.jit(with_gradient(on_planes(mode, OPERATORS[name]))).trace(x)
    assert [each.sharding for each in step.jaxpr.out_avals] == [jax.typeof(x).sharding] * 2
    assert not re.search(r"stablehlo\.(all_|collective_|reduce_scatter)", step.lower().as_text())


@each_operand
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_a_mask_needs_no_collective(name, mode, sharded):
    mask, spec = operand(MASK, sharded)
    options = {"return_indices": True} if name == "max_pool" else {}

    def pool(x, mask):
        return getattr(jaxpool, name)(x, 2, axes=3, where=mask, **options)

    answer = getattr(oracle, name)(X, 2, axes=3, where=mask)
    assert_answers(run_on_planes(mode, pool, (mask, spec)), answer)


@pytest.mark.parametrize(
    ("name", "mode", "sharded"),
    [
        ("avg", "auto", False),
        ("avg", "explicit", True),
        ("avg", "explicit", False),
        ("std", "explicit", False),
        ("avg", "shard_map", False),
    ],
)
def test_the_gradient_in_weights_gathers_nothing(name, mode, sharded):
    def pool(x, weights):
        return getattr(jaxpool, f"{name}_pool")(x, 2, axes=3, weights=weights)

    def slopes(pool):
        return jax.jit(jax.grad(lambda weights, x: pool(x, weights).sum()))

    (weights, spec), mesh = operand(abs(X), sharded), mesh_for(mode)
    arguments = put(weights, mesh, spec), put(X, mesh, PLANES)
    with jax.set_mesh(mesh):
        step = slopes(on_planes(mode, pool, spec)).lower(*arguments).compile(QUICKLY)
        gradient = step(*arguments)
    assert not re.search("all-gather|all-to-all|collective-permute", step.as_text())
    assert_close(gradient, slopes(pool)(weights, X))


@each_operand
def test_masked_fill_needs_no_collective(mode, sharded):
    mask, spec = operand(MASK, sharded)
    results = run_on_planes(mode, functools.partial(jaxpool.masked_fill, value=2), (mask, spec))
    assert_answers(results, filled(X, mask))


def fractional(x, **randomness):
    return jaxpool.fractional_max_pool(
        x, 2, output_size=4, axes=3, return_indices=True, **randomness
    )


@each_operand
def test_samples_need_no_collective(mode, sharded):
    samples, spec = operand(SAMPLES, sharded)
    results = run_on_planes(mode, lambda x, u: fractional(x, samples=u), (samples, spec))
    answer = oracle.fractional_max_pool(X, 2, output_size=4, axes=3, samples=samples)
    assert_answers(results, answer)


@pytest.mark.parametrize("mode", MODES)
def test_a_key_needs_no_collective(mode):
    key = jax.random.key(0)
    results = run_on_planes(mode, lambda x, key: fractional(x, key=key), (key, P()))
    # Under shard_map, each device draws for its own block.
    blocks = (2, 2, 1, 1) if mode == "shard_map" else (1, 1, 1, 1)
    samples = np.tile(jax.random.uniform(key, np.floor_divide(SAMPLES.shape, blocks)), blocks)
    answer = oracle.fractional_max_pool(X, 2, output_size=4, axes=3, samples=samples)
    assert_answers(results, answer)


def test_indices_count_the_whole_of_a_sharded_batch():
    options = {"axes": AXES, "index_axes": (0, 1, 2, 3)}
    results = run_on_planes(
        "explicit", lambda x: jaxpool.max_pool(x, 2, return_indices=True, **options)
    )
    assert_answers(results, oracle.max_pool(X, 2, **options))


@pytest.mark.parametrize("name", ["max_disjoint", "avg"])
def test_shard_map_may_leave_some_mesh_axes_explicit(name):
    mesh = mesh_for("explicit")
    over_batch = jax.shard_map(in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    with jax.set_mesh(mesh):
        results, collectives = run(mesh, over_batch(OPERATORS[name]), (X, PLANES))
        # JAX 0.10.2 gathers the unmapped axes whatever the function is.
        _, unavoidable = run(mesh, over_batch(jax.lax.sin), (X, PLANES))
    assert_answers(results, REFERENCES[name](X))
    assert_sharded(results, mesh, PLANES)
    assert collectives <= unavoidable


def test_a_mask_gives_its_sharding_to_a_replicated_input():
    mesh = mesh_for("explicit")
    values = jaxpool.max_pool(X, 2, axes=AXES, where=put(MASK, mesh, PLANES))
    assert_equal(values, oracle.max_pool(X, 2, axes=AXES, where=MASK).values)
    assert_sharded(values, mesh, PLANES)


def test_masked_fill_takes_a_mask_that_is_sharded_along_another_axis():
    mesh = mesh_for("explicit")
    fill = functools.partial(jaxpool.masked_fill, value=2)
    results, _ = run(mesh, fill, (X, ROWS), (MASK, P("a")))
    assert_answers(results, filled(X, MASK))
    assert_sharded(results, mesh, ROWS)


HALOS = {
    "windows": ("extract_windows", (3, 2, 1), {"fill_value": 1}),
    "std_weighted": ("std_pool", ((3, 1), 1, "SAME"), {"weights": abs(TALL[0, 0, 0])}),
    "max": ("max_pool", (3, 2, 1), {}),
    "min_dilated": ("min_pool", ((2, 1), 1, "SAME"), {"dilation": 3}),
    "avg": ("avg_pool", ((3, 1), 2, [1, 0]), {"count_include_pad": False}),
    "sum_long": ("sum_pool", ((9, 1), 1, "CAUSAL"), {}),
    "lp": ("lp_pool", ((3, 1), 2, "SAME"), {"p": 2}),
    "var": ("var_pool", ((3, 1), 1, "SAME"), {}),
    "median": ("median_pool", ((3, 2), 1, "SAME"), {}),
    "blur": ("blur_pool", (), {"boundary": None}),
}


@pytest.mark.parametrize(
    ("case", "mode"),
    [*itertools.product(HALOS, ["auto"]), *itertools.product(["max", "avg", "lp"], ["explicit"])],
)
def test_fixed_windows_on_a_sharded_axis_exchange_only_halos(case, mode):
    name, window, options = HALOS[case]
    indices = {"return_indices": True} if name == "max_pool" else {}

    def pool(x):
        return getattr(jaxpool, name)(x, *window, axes=AXES, **options, **indices)

    mesh = mesh_for(mode, (4, 1))
    results, collectives = run(mesh, pool, (TALL, ROWS))
    assert_answers(results, getattr(oracle, name)(TALL, *window, axes=AXES, **options))
    assert_sharded(results, mesh, ROWS)
    assert collectives == {"collective-permute"}


@pytest.mark.parametrize("mode", MESHES)
def test_windows_that_tile_each_shard_exchange_nothing(mode):
    results, collectives = run(mesh_for(mode, (4, 1)), OPERATORS["max_disjoint"], (TALL, ROWS))
    assert_answers(results, REFERENCES["max_disjoint"](TALL))
    assert not collectives


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *itertools.product(["max_dilated_masked", "adaptive_max"], ["auto"]),
        *itertools.product(["adaptive_avg", "fractional_max", "unpool"], MESHES),
    ],
)
def test_any_window_on_a_sharded_axis_gives_the_unsharded_result(name, mode):
    """Each device has one row, and the number of devices does not divide the result's length."""
    results, _ = run(mesh_for(mode, (4, 1)), OPERATORS[name], (X, ROWS))
    assert_answers(results, REFERENCES[name](X))


@pytest.mark.parametrize(("name", "window"), [("max_pool", (3, 2, 1)), ("sum_pool", (3, 1, 1))])
def test_a_replicated_cotangent_reaches_a_sharded_axis(route, name, window):
    """XLA partitions a negative pad from a replicated array to a sharded one wrongly."""
    mesh, answer = mesh_for("auto", (4, 1)), getattr(oracle, name)(TALL, *window, axes=2)

    def pull(x, cotangent):
        return jax.vjp(lambda x: getattr(jaxpool, name)(x, *window, axes=2), x)[1](cotangent)[0]

    pull = jax.jit(pull, out_shardings=NamedSharding(mesh, ROWS), compiler_options=QUICKLY)
    cotangent = sampling.distinct(sampling.generator(name), answer.values.shape)
    assert_close(pull(put(TALL, mesh, ROWS), put(cotangent, mesh, P())), answer.vjp(cotangent))


def test_same_padding_with_batch_and_width_on_a_2x4_explicit_mesh():
    mesh = mesh_for("explicit", (2, 4))
    x = sampling.distinct(sampling.generator(), (16, 128, 7))
    results, _ = run(mesh, lambda x: jaxpool.max_pool(x, 2, 2, "SAME", axes=1), (x, P("a", "b")))
    assert_answers(results, oracle.max_pool(x, 2, 2, "SAME", axes=1))
    assert_sharded(results, mesh, P("a", "b"))


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize("set_mesh", [False, True])
@pytest.mark.parametrize("mode", MESHES)
def test_eager_calls_keep_the_sharding(mode, set_mesh):
    mesh = mesh_for(mode)
    x = put(X, mesh, PLANES)
    with jax.set_mesh(mesh) if set_mesh else contextlib.nullcontext():
        values, indices = jaxpool.max_pool2d(x, 2, return_indices=True)
        unpooled = jaxpool.max_unpool2d(values, indices, 2)
        fill = jaxpool.masked_fill(x, MASK, 2)
        sums = with_gradient(lambda x: jaxpool.sum_pool(x, 2, axes=3, where=MASK))(x)
    pooled = oracle.max_pool(X, 2, axes=AXES)
    assert_equal(indices, pooled.indices)
    assert_equal(unpooled, pooled.vjp(pooled.values).astype(X.dtype))
    assert_equal(fill, filled(X, MASK).values)
    assert_answers(sums, oracle.sum_pool(X, 2, axes=3, where=MASK))
    assert_sharded((values, indices, unpooled, fill, sums), mesh, PLANES)


def test_a_segment_keeps_its_nan_from_another_device():
    x = put(np.float32([1, np.nan, 3, 2]), mesh_for("auto", (4, 1)), P("a"))
    assert_equal(
        jaxpool.segment_max_pool(x, np.int32([0, 0, 0, 1]), 2, axis=0), np.float32([np.nan, 2])
    )


@pytest.mark.parametrize("mode", MESHES)
@pytest.mark.parametrize("name", ["segment_max_pool", "segment_avg_pool"])
@pytest.mark.parametrize(
    ("shape", "axis", "spec", "ids_spec"),
    [((16, 8), 0, P("b", "a"), P("a")), ((2, 80, 8), 1, P(None, "b", "a"), P(None, "a"))],
    ids=["shared", "packed"],
)
def test_ids_may_be_sharded_unlike_the_input(shape, axis, spec, ids_spec, name, mode):
    rng, mesh = sampling.generator(name), mesh_for(mode, (2, 4))
    x, ids = sampling.distinct(rng, shape), rng.integers(-1, 4, shape[: axis + 1], np.int32)
    mask = rng.random(shape) < 0.7 if axis else None

    def pool(x, ids, mask):
        return getattr(jaxpool, name)(x, ids, 4, axis=axis, where=mask)

    results, _ = run(mesh, pool, (x, spec), (ids, ids_spec), (mask, spec))
    assert_answers(results, getattr(oracle, name)(x, ids, 4, axis=axis, where=mask))


def test_indices_may_be_sharded_unlike_the_cells_that_they_take():
    mesh, rng = mesh_for("auto", (2, 4)), sampling.generator("take")
    x, indices = sampling.distinct(rng, (8, 8)), rng.integers(8, size=(8, 1), dtype=np.int32)
    take = functools.partial(jaxpool.take_winners, axes=0)
    take = jax.jit(take, out_shardings=NamedSharding(mesh, P("b")), compiler_options=QUICKLY)
    assert_equal(take(put(x, mesh, P(None, "a")), put(indices, mesh, P("a"))), x[indices[:, 0]])


def in_host_memory(array):
    return jax.device_put(
        array, NamedSharding(mesh_for("auto", (1, 1)), P(), memory_kind="pinned_host")
    )


@pytest.mark.parametrize("name", OPERATORS)
def test_an_input_in_host_memory_is_moved_to_the_device(name):
    (values,) = jax.jit(OPERATORS[name]).trace(in_host_memory(X)).jaxpr.out_avals
    assert values.memory_space == jax.memory.Space.Device


def test_an_average_of_arrays_in_host_memory():
    step = with_gradient(lambda x, mask: jaxpool.avg_pool(x, 3, 1, 1, axes=1, where=mask))
    assert_answers(step(in_host_memory(X), None), oracle.avg_pool(X, 3, 1, 1, axes=1))
    assert_answers(step(X, in_host_memory(MASK)), oracle.avg_pool(X, 3, 1, 1, axes=1, where=MASK))


@pytest.mark.parametrize(
    ("route", "dtype"),
    [("cpu", "float32"), ("cpu", "bfloat16"), ("cuda", "bfloat16"), ("tpu", "float32")],
)
def test_a_whole_axis_keeps_its_nan_from_another_device(route, dtype):
    def pools(x):
        return (
            jaxpool.global_max_pool(x, axes=0, return_indices=True),
            jaxpool.global_max_pool(x, axes=0),
            jaxpool.min_pool(x, None, axes=0),
            jaxpool.lp_pool(x, None, axes=0, p=np.inf),
            jaxpool.logsumexp_pool(x, None, axes=0),
        )

    x = np.where(np.eye(4).repeat(10, 0), np.nan, 1).astype(dtype)  # each device has one column's
    (values, indices), *others = jax.jit(pools)(put(x, mesh_for("auto", (4, 1)), P("a")))
    assert all(np.isnan(np.float32(each)).all() for each in (values, *others))
    assert indices.tolist() == [9, 19, 29, 39]
