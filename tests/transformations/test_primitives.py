"""A call traces to a few named equations, whose own rules serve every transformation."""

import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpool
from jaxpool._ops import winners
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.compiling import QUICKLY
from tests.support.operators import AXES, OPERATORS, RECORDS, REFERENCES
from tests.support.refusals import array_argument, call
from tests.support.steps import assert_answers, with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")

X = sampling.distinct(sampling.generator("primitives"), (4, 2, 4, 6))
LARGE = jax.ShapeDtypeStruct((2, 3, 600, 600), np.float32)


def traced(function, x=LARGE):
    return str(jax.make_jaxpr(function)(x))


@pytest.mark.parametrize("name", ["max_pool", "min_pool", "avg_pool", "sum_pool"])
@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (5, 1, 2), (37, 3, 11), (5000, 9, 5000)])
def test_a_value_and_gradient_are_two_equations_whatever_the_window(name, window):
    text = traced(with_gradient(lambda x: getattr(jaxpool, name)(x, *window, axes=AXES)))
    assert len(re.findall(r"= pool_(winners|linear)\[", text)) == 2
    assert len(text.splitlines()) < 60
    assert not re.search("custom_linear_solve|remat|checkpoint|cond|while", text)


def test_indices_and_a_gradient_share_one_search():
    step = with_gradient(lambda x: jaxpool.max_pool2d(x, 3, 2, 1, return_indices=True))
    assert traced(step).count("= pool_winners[") == 1


def test_an_average_is_one_equation_that_carries_its_divisor():
    (call,) = jax.make_jaxpr(lambda x: jaxpool.avg_pool2d(x, 3, divisor_override=5))(LARGE).eqns
    pool, unread = call.params["jaxpr"].eqns
    assert (pool.primitive.name, pool.params["job"].divisor) == ("pool_linear", 5)
    assert unread.outvars[0] not in call.params["jaxpr"].jaxpr.outvars


def test_the_max_gradient_is_the_backward_pass_of_a_custom_vjp():
    def doubled(*arguments):
        return 2 * winners._backward(*arguments)[0], None

    assert isinstance(winners._reverse_mode, jax.custom_vjp)
    # Without `jit`, no cache keeps either backward pass.
    with mock.patch.object(winners._reverse_mode, "bwd", doubled), jax.disable_jit():
        gradient = with_gradient(OPERATORS["max"])(X)[2]
    answer = REFERENCES["max"](X)
    assert_close(gradient, 2 * answer.vjp(answer.values))


NAMED = [name for name in RECORDS if array_argument(name) in ("x", "input")]


@pytest.mark.parametrize("name", [name for name in NAMED if not name.endswith("_with_indices")])
def test_a_function_has_its_name_in_the_jaxpr_and_on_both_passes_of_the_program(name):
    x = RECORDS[name].valid[array_argument(name)]
    step = with_gradient(lambda x: call(name, **{array_argument(name): x}))
    assert re.search(rf"name='?{name}\b", traced(step, x))
    program = jax.jit(step).lower(x).as_text(debug_info=True)
    assert re.search(rf'"[^"\n]*transpose\([^"\n]*\b{name}\b', program)
    assert re.search(rf'"(?![^"\n]*transpose\()[^"\n]*jvp\([^"\n]*\b{name}\b', program)


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_the_name_reaches_the_compiled_program(name):
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, 3, 2, 1, axes=AXES))
    names = re.findall(r'op_name="([^"]*)"', jax.jit(step).lower(X).compile(QUICKLY).as_text())
    assert {"transpose(" in each for each in names if f"/{name}/" in each} == {False, True}


@pytest.mark.parametrize("name", ["max", "avg"])
def test_a_mapped_axis_stays_where_it_is(name):
    mapped = jax.vmap(with_gradient(OPERATORS[name]), 4, 4)
    assert "transpose[" not in traced(mapped, LARGE.update(shape=(*LARGE.shape, 8)))


def test_forward_mode_under_a_map_over_the_mask_alone(route):
    def tangents(mask):
        return jax.jvp(lambda x: jaxpool.max_pool(x, 2, axes=AXES, where=mask), (X,), (-X,))[1]

    masks = sampling.generator("masks").random((3, 4, 6)) < 0.6
    expected = [oracle.max_pool(X, 2, axes=AXES, where=mask).jvp(-X) for mask in masks]
    assert_close(jax.jit(jax.vmap(tangents), compiler_options=QUICKLY)(masks), expected)


def explicit_mesh():
    return jax.make_mesh(
        (2, 2), ("a", "b"), (AxisType.Explicit,) * 2, devices=jax.devices("cpu")[:4]
    )


@pytest.mark.parametrize("name", ["max_dilated_masked", "avg_masked", "fractional_max", "unpool"])
def test_a_map_over_an_explicitly_sharded_axis(name):
    mesh, spec = explicit_mesh(), P("a", None, "b")
    step = jax.vmap(with_gradient(OPERATORS[name]))
    with jax.set_mesh(mesh):
        x = jax.device_put(X[:, None], NamedSharding(mesh, spec))
        values, _, gradient = jax.jit(step, compiler_options=QUICKLY)(x)
    assert jax.typeof(values).sharding == jax.typeof(gradient).sharding == jax.typeof(x).sharding
    assert_answers((np.squeeze(values, 1), None, np.squeeze(gradient, 1)), REFERENCES[name](X))


@pytest.mark.parametrize("name", ["max", "avg"])
def test_a_second_derivative_outside_a_shard_map_over_some_explicit_axes(name):
    mesh, answer = explicit_mesh(), REFERENCES[name](X)
    pool = jax.shard_map(OPERATORS[name], in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    gradient = jax.grad(lambda x: jnp.sum(pool(x) ** 2) / 2)
    with jax.set_mesh(mesh):
        x = jax.device_put(X, NamedSharding(mesh, P("a", "b")))
        curvature = jax.jit(jax.grad(lambda x: gradient(x).sum()), compiler_options=QUICKLY)(x)
    assert_close(curvature, answer.vjp(answer.jvp(np.ones(X.shape))))


@pytest.mark.parametrize("name", ["max", "avg", "unpool"])
def test_a_program_may_turn_x64_on_for_one_call(route, name):
    x = sampling.every_bit(sampling.generator(name), X.shape, "float64")
    with jax.enable_x64():
        program = jax.jit(with_gradient(OPERATORS[name])).trace(x)
    step = program.lower().compile(QUICKLY)
    with jax.enable_x64():
        values, _, gradient = step(x)
    answer = REFERENCES[name](x)
    assert_close(values, answer.values, dtype="float64")
    assert_close(gradient, answer.vjp(answer.values), dtype="float64")


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("index_axes", [(2, 3), (3, 0, 2)])
def test_unpooling_maps_over_values_that_share_their_indices(index_axes, dtype):
    options = {"output_size": (5, 7), "axes": AXES, "index_axes": index_axes}
    indices = sampling.generator().integers(-1, 35, X.shape, np.int32)
    xs = np.arange(3 * X.size).reshape(*X.shape, 3).astype(dtype)
    mapped = jax.vmap(lambda x: jaxpool.max_unpool(x, indices, **options), 4)(xs)
    expected = [oracle.max_unpool(xs[..., i], indices, **options).values for i in range(3)]
    assert_equal(mapped, np.stack(expected).astype(dtype))


def test_a_plane_with_a_bad_index_has_no_derivative():
    def unpool(x):
        return jaxpool.max_unpool(x, jnp.asarray(indices) + 0, output_size=3, axes=1)

    x, indices = np.float32([[1, 2], [3, 4]]), np.int32([[0, 3], [0, 2]])
    values, tangents = jax.jit(lambda x: jax.jvp(unpool, (x,), (x,)))(x)
    assert np.isnan(values[0]).all()
    assert tangents.tolist() == [[0, 0, 0], [3, 0, 4]]
    assert jax.jit(jax.grad(lambda x: unpool(x).sum()))(x).tolist() == [[0, 0], [1, 1]]


def test_a_pullback_keeps_the_input_only_if_some_route_reads_it():
    def keeps_input(name):
        pullback = jax.eval_shape(lambda x: jax.vjp(OPERATORS[name], x)[1], X)
        return any(each.shape == X.shape for each in jax.tree.leaves(pullback))

    assert keeps_input("max")
    assert not any(map(keeps_input, ["max_dilated_masked", "adaptive_max", "avg"]))


@pytest.mark.parametrize(
    ("name", "batch"), [("max", 4), ("max", "b"), ("avg", "b"), ("unpool", "b")]
)
def test_an_export_may_turn_x64_on_for_one_call(name, batch):
    def widened(x):
        with jax.enable_x64():
            return with_gradient(OPERATORS[name])(x.astype(np.float64))[2].astype(np.float32)

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"{batch}, 2, 4, 6"), np.float32)
    program = jax.export.export(jax.jit(widened), platforms=["cpu", "cuda", "tpu"])(x)
    answer = REFERENCES[name](X)
    assert_close(jax.jit(program.call, compiler_options=QUICKLY)(X), answer.vjp(answer.values))


@pytest.mark.parametrize("name", ["max", "sum", "avg"])
def test_a_weakly_typed_input_has_a_weak_gradient(name):
    gradient = jax.eval_shape(jax.grad(lambda x: OPERATORS[name](x).sum()), jnp.full(X.shape, 1.0))
    assert gradient.weak_type


def test_a_jaxpr_runs_in_a_shard_map_whose_mask_does_not_vary():
    mask, mesh = X[0, 0] > 0, jax.sharding.Mesh(jax.devices("cpu")[:2], "d")
    jaxpr = jax.make_jaxpr(lambda x: jaxpool.max_pool(x, 3, 2, 1, axes=AXES, where=mask))(X[:2])
    replay = jax.shard_map(jaxpr_as_fun(jaxpr), mesh=mesh, in_specs=P("d"), out_specs=P("d"))
    expected = oracle.max_pool(X, 3, 2, 1, axes=AXES, where=mask).values
    assert_equal(jax.jit(replay, compiler_options=QUICKLY)(X)[0], expected)


def test_a_global_average_of_an_array_in_host_memory():
    host = NamedSharding(
        jax.sharding.Mesh(jax.devices("cpu")[:1], "d"), P(), memory_kind="pinned_host"
    )
    x = jax.device_put(np.float32([[1, 2, 3], [4, 5, 6]]), host)
    assert jaxpool.adaptive_avg_pool(x, 1, axes=1).tolist() == [[2], [5]]


def test_a_tpu_gets_no_complex128():
    with jax.enable_x64():
        pool = jax.jit(lambda x: jaxpool.adaptive_avg_pool(x, 1, axes=3)).trace(np.float64(X))
        assert "complex<f64>" not in pool.lower(lowering_platforms=("tpu",)).as_text()
