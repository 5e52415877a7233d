"""Every operator works under JAX's transformations, nested, and gives the oracle's answer."""

import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import AXES, OPERATORS, REFERENCES
from tests.support.steps import quickly

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (1, 2, 4, 6)
X, OTHER, V = (sampling.distinct(sampling.generator(seed), SHAPE) for seed in range(3))


def loss(f):
    return lambda x: jnp.sum(f(x) ** 2) / 2


def gradient(reference, x):
    answer = reference(x.astype(float))
    return answer.vjp(answer.values)


def curvature(reference):
    """Returns the loss's Hessian at X times V, by a step too short to change a winner."""
    step = 1e-6 * V.astype(float)
    return (gradient(reference, X + step) - gradient(reference, X - step)) / 2e-6


def scanned(f):
    def total(xs):
        return jax.lax.scan(lambda sum_, x: (sum_ + loss(f)(x), None), jnp.float32(0), xs)[0]

    return total


# Each takes an operator and its reference, and returns a function of X and what that should give.


def vmap_over_a_middle_axis(f, reference):
    mapped = jax.vmap(f, in_axes=3, out_axes=1)
    expected = np.stack([reference(X).values, reference(OTHER).values], 1)
    return lambda x: mapped(jnp.stack([x, OTHER], 3)), expected


def vmap_of_grad(f, reference):
    mapped = jax.vmap(jax.grad(loss(f)), in_axes=-1)
    expected = [gradient(reference, X), gradient(reference, OTHER)]
    return lambda x: mapped(jnp.stack([x, OTHER], -1)), expected


def grad_of_vmap_of_jit(f, reference):
    differentiated = jax.grad(loss(jax.vmap(jax.jit(f), in_axes=2)))
    expected = np.stack([gradient(reference, X), gradient(reference, OTHER)], 2)
    return lambda x: differentiated(jnp.stack([x, OTHER], 2)), expected


def linearize_and_transpose(f, reference):
    def both(x):
        values, linear = jax.linearize(f, x)
        return jnp.append(linear(V), jax.linear_transpose(linear, x)(values)[0])

    return both, np.append(reference(X).jvp(V), gradient(reference, X))


def grad_of_scan_of_checkpoint(f, reference):
    differentiated = jax.grad(scanned(jax.checkpoint(f)))
    expected = [gradient(reference, X), gradient(reference, OTHER)]
    return lambda x: differentiated(jnp.stack([x, OTHER])), expected


def grad_of_grad(f, reference):
    return jax.grad(lambda x: jnp.vdot(jax.grad(loss(f))(x), V)), curvature(reference)


def grad_of_jvp(f, reference):
    return jax.grad(lambda x: jax.jvp(loss(f), (x,), (V,))[1]), curvature(reference)


def hessian_of_scan(f, reference):
    hessian = jax.hessian(lambda x: scanned(f)(jnp.stack([x, OTHER])))
    return lambda x: jnp.sum(hessian(x).reshape(*SHAPE, -1) * V.reshape(1, 1, 1, 1, -1), -1), (
        curvature(reference)
    )


SECOND_ORDER = [grad_of_grad, grad_of_jvp, hessian_of_scan]
TRANSFORMATIONS = [
    vmap_over_a_middle_axis,
    vmap_of_grad,
    grad_of_vmap_of_jit,
    linearize_and_transpose,
    grad_of_scan_of_checkpoint,
    *SECOND_ORDER,
]
ROUTES = ["cpu", "cuda", "tpu", None]  # the last has the native kernels, if they are built


def combinations():
    """Yields cases in which each primitive meets every transformation, on routes that take turns.

    A transformation has a rule for each primitive, whatever the operator. `test_regions.py` maps
    the regions. JAXPOOL_EXAMPLES asks for every operator on every route.
    """
    if "JAXPOOL_EXAMPLES" in os.environ:
        yield from itertools.product(ROUTES, OPERATORS, TRANSFORMATIONS)
        return
    # The TPU's kernels and the native ones differ most from those of the other operators.
    yield from itertools.product(["tpu", None], ["max"], TRANSFORMATIONS)
    turns = itertools.cycle(["cpu", "cuda", "tpu"])
    for name in ["max_dilated_masked", "avg", "lp"]:
        yield from ((next(turns), name, each) for each in TRANSFORMATIONS)
    yield "cuda", "roi_pool", linearize_and_transpose
    yield "tpu", "roi_pool", grad_of_scan_of_checkpoint


@pytest.mark.parametrize(("route", "name", "transformation"), list(combinations()))
def test_nested_transformations(route, name, transformation):
    function, expected = transformation(OPERATORS[name], REFERENCES[name])
    assert_close(quickly(function)(X), expected)


@pytest.mark.parametrize(
    ("name", "route", "transformation"),
    list(zip(OPERATORS, itertools.cycle(ROUTES), itertools.cycle(SECOND_ORDER))),
)
def test_second_derivatives_outside_a_vmap(name, route, transformation):
    """One program needs the operator's values, JVP, VJP and second derivative, all mapped."""
    over_channels = jax.vmap(lambda x: OPERATORS[name](x[:, None])[:, 0], 1, 1)
    function, expected = transformation(over_channels, REFERENCES[name])
    assert_close(quickly(function)(X), expected)


def test_a_long_window_has_second_derivatives(route):
    def call(lib):
        return lambda x: lib.max_pool(x.reshape(-1), 19, 1, "CAUSAL", axes=0)

    function, expected = grad_of_jvp(call(jaxpool), call(oracle))
    assert_close(quickly(function)(X), expected.reshape(SHAPE))


TIED = np.round(X / np.abs(X).max() * 1.4)


@pytest.mark.parametrize(
    ("route", "dtype", "options"),
    [
        ("cpu", "float32", {}),
        ("cpu", "bfloat16", {"dilation": (1, 2)}),
        ("cuda", "float32", {"return_indices": True}),
        ("tpu", "float32", {}),
    ],
)
def test_ties_keep_their_winner_where_a_scan_strips_custom_rules(route, dtype, options):
    """The inner derivative leaves the pool alone, so the outer one meets it without its rule."""

    def first_step(weight, x):
        def step(x, _):
            values = jax.tree.leaves(jaxpool.max_pool(x, 3, 2, 1, axes=AXES, **options))[0]
            return x + 1, weight * values.sum()

        return jax.lax.scan(step, x, length=2)[1][0]

    answer = oracle.max_pool(TIED, 3, 2, 1, axes=AXES, dilation=options.get("dilation", 1))
    actual = jax.jit(jax.grad(jax.grad(first_step), 1))(jnp.ones((), dtype), TIED.astype(dtype))
    assert_equal(actual, answer.vjp(np.ones_like(answer.values)).astype(actual.dtype))


@pytest.mark.parametrize("return_indices", [False, True])
def test_third_derivatives(return_indices):
    def cubes(x):
        result = jaxpool.max_pool(x, 2, 1, axes=0, return_indices=return_indices)
        return jnp.sum(jax.tree.leaves(result)[0] ** 3)

    third = jax.jit(jax.jacrev(jax.hessian(cubes)))(np.float32([1, 2, 2, 0]))
    expected = np.zeros((4, 4, 4), np.float32)
    expected[1, 1, 1], expected[2, 2, 2] = 12, 6  # the windows' winners are cells 1, 1 and 2
    assert_equal(third, expected)


def shard_map_over_channels(f):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "channels")
    spec = jax.sharding.PartitionSpec(None, "channels")
    return jax.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec)


@pytest.mark.parametrize("name", ["max", "unpool", "avg"])
def test_second_derivatives_outside_a_shard_map(name):
    function, expected = grad_of_grad(shard_map_over_channels(OPERATORS[name]), REFERENCES[name])
    assert_close(quickly(function)(X), expected)


def test_forward_mode_in_a_shard_map_on_each_route(route):
    mapped = shard_map_over_channels(OPERATORS["max"])
    assert_close(
        jax.jit(lambda x, v: jax.jvp(mapped, (x,), (v,))[1])(X, V), REFERENCES["max"](X).jvp(V)
    )


@pytest.mark.parametrize("name", ["sum", "avg", "adaptive_avg"])
def test_linear_pools_can_be_transposed(name):
    answer = REFERENCES[name](X)
    (actual,) = jax.jit(jax.linear_transpose(OPERATORS[name], X))(np.float32(answer.values))
    assert_close(actual, answer.vjp(answer.values))


def test_jit_can_be_disabled():
    with jax.disable_jit():
        actual = jax.grad(loss(OPERATORS["max_disjoint"]))(X)
    assert_close(actual, gradient(REFERENCES["max_disjoint"], X))


def test_nan_in_one_member_of_a_vmap_leaves_the_others_alone(route):
    xs = np.stack([X, sampling.sprinkle(sampling.generator(), OTHER.copy(), [np.nan], 0.2)])
    pool = jax.vmap(lambda x: jaxpool.max_pool2d_with_indices(x, 3, 2, 1))
    expected = oracle.max_pool(xs, 3, 2, 1, axes=(3, 4))
    values, indices = jax.jit(pool)(xs)
    assert_equal(values, expected.values)
    assert_equal(indices, expected.indices)


def assert_maps_over(argument, batch, name, **options):
    """Checks a `vmap` over `argument` alone, with the gradient inside the map and outside it."""

    def pool(x, member):
        return getattr(jaxpool, name)(x, **options, **{argument: member})

    def program(x, batch):
        mapped = jax.vmap(pool, (None, 0))
        inside = jax.vmap(lambda member: jax.grad(loss(lambda x: pool(x, member)))(x))(batch)
        return mapped(x, batch), inside, jax.grad(loss(lambda x: mapped(x, batch)))(x)

    answers = [getattr(oracle, name)(X, **options, **{argument: member}) for member in batch]
    gradients = [answer.vjp(answer.values) for answer in answers]
    values, inside, outside = quickly(program)(X, batch)
    assert_close(values, [answer.values for answer in answers])
    assert_close(inside, gradients)
    assert_close(outside, sum(gradients))


MASKS = np.arange(3 * 24).reshape(3, 4, 6) % 5 != 2


def test_vmap_over_only_the_mask_of_max_pool(route):
    assert_maps_over("where", MASKS, "max_pool", kernel_size=2, stride=(1, 2), axes=AXES)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("avg_pool", {"kernel_size": 2}),
        ("lp_pool", {"kernel_size": 2, "p": 2}),
        ("adaptive_avg_pool", {"output_size": 3}),
        ("adaptive_max_pool", {"output_size": 3}),
    ],
)
def test_vmap_over_only_the_mask(name, options):
    assert_maps_over("where", MASKS, name, axes=AXES, **options)


@pytest.mark.parametrize("name", ["avg_pool", "var_pool"])
def test_vmap_over_only_the_weights(name):
    assert_maps_over("weights", np.float32(MASKS) + 0.5, name, kernel_size=2, axes=AXES)


def test_vmap_over_only_the_samples():
    samples = sampling.generator().random((3, 1, 2, 2), np.float32)
    options = {"kernel_size": 2, "output_size": (2, 4), "axes": AXES}
    assert_maps_over("samples", samples, "fractional_max_pool", **options)


def test_vmap_over_only_the_indices(route):
    indices = sampling.generator().integers(-1, 35, (3, *SHAPE), np.int32)
    assert_maps_over("indices", indices, "max_unpool", output_size=(5, 7), axes=AXES)
