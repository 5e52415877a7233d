"""One exported program serves every platform, every batch and, for fixed windows, every size."""

import ast
import re

import jax
import numpy as np
import pytest
from jax import export

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_close
from tests.support.compiling import QUICKLY
from tests.support.operators import AXES, OPERATORS, REFERENCES
from tests.support.steps import assert_answers, with_gradient


def exported(function, shape, constraints=()):
    x = jax.ShapeDtypeStruct(export.symbolic_shape(shape, constraints=constraints), np.float32)
    return export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(x)


def sample(shape):
    return sampling.distinct(sampling.generator(shape), shape)


def assert_serves(function, reference, shape, sizes, constraints=()):
    program = exported(with_gradient(function), shape, constraints)
    for x in map(sample, sizes):
        assert_answers(jax.jit(program.call, compiler_options=QUICKLY)(x), reference(x))


# `test_regions.py` exports the regions, with every length symbolic.
@pytest.mark.parametrize("name", [name for name in OPERATORS if not name.startswith("roi")])
def test_a_symbolic_batch(name):
    assert_serves(OPERATORS[name], REFERENCES[name], "b, 2, 4, 6", [(3, 2, 4, 6)])


def test_a_key_draws_for_a_symbolic_batch():
    key, options = jax.random.key(0), {"output_size": 4, "axes": 1}

    def reference(x):
        samples = np.asarray(jax.random.uniform(key, (len(x), 1)))
        return oracle.fractional_max_pool(x, 2, samples=samples, **options)

    def pool(x):
        return jaxpool.fractional_max_pool(x, 2, key=key, **options)

    assert_serves(pool, reference, "b, 6", [(1, 6), (5, 6)])


def test_masked_fill_broadcasts_over_symbolic_axes():
    program = exported(lambda x: jaxpool.masked_fill(x, x[0] > 0, 7), "b, n")
    for x in map(sample, [(1, 1), (3, 5)]):
        assert_close(program.call(x), np.where(x[0] > 0, 7, x))


# Name, window and options. A `where` is a function of the input.
WINDOWS = {
    "max_ceil": ("max_pool", ((3, 2), 2, 1), {"ceil_mode": True, "index_axes": (0, 1, 2, 3)}),
    "max_masked": ("max_pool", (2, 2, [(0, 1)]), {"where": lambda x: x < 1}),
    "max_long": ("max_pool", ((9, 1), 1, "CAUSAL"), {}),
    "min_same_dilated": ("min_pool", (2, (2, 3), "SAME"), {"dilation": (2, 1)}),
    "sum_long": ("sum_pool", ((11, 1), (3, 1), "SAME_LOWER"), {}),
    "sum_in_runs_with_a_tail": ("sum_pool", ((19, 1), (19, 1), "SAME"), {}),
    "avg_ceil": ("avg_pool", (3, 2, 1), {"ceil_mode": True}),
    "avg_same_masked": (
        "avg_pool",
        ((3, 2), 2, "SAME"),
        {"count_include_pad": False, "where": lambda x: x < 1},
    ),
    "lp": ("lp_pool", (2, 2, "SAME"), {"p": 3}),
    "global_avg": ("adaptive_avg_pool", (1,), {}),
    "global_max": ("adaptive_max_pool", (1,), {}),
}
# Each side both odd and even, and both shorter and longer than the windows.
SIZES = [(1, 1, 1, 6), (2, 1, 12, 1)]


@pytest.mark.parametrize("case", WINDOWS)
def test_symbolic_height_and_width(case):
    name, window, options = WINDOWS[case]
    indices = {"return_indices": True} if "max" in name else {}

    def call(lib, x, **more):
        mask = {"where": options["where"](x)} if "where" in options else {}
        return getattr(lib, name)(x, *window, axes=AXES, **(options | mask | more))

    assert_serves(
        lambda x: call(jaxpool, x, **indices), lambda x: call(oracle, x), "b, 1, h, w", SIZES
    )


def test_unpooling_to_a_symbolic_height_and_width():
    def unpool(x):
        values, indices = jaxpool.max_pool2d(x, 2, return_indices=True)
        return jaxpool.max_unpool2d(values, indices, 2, output_size=x.shape)

    def reference(x):
        pooled = oracle.max_pool(x, 2, axes=AXES)
        size = x.shape[2:]
        return oracle.chain(
            pooled, oracle.max_unpool(pooled.values, pooled.indices, output_size=size, axes=AXES)
        )

    sizes = [(1, 1, 2, 2), (2, 1, 7, 4)]
    assert_serves(unpool, reference, "b, 1, h, w", sizes, ["h >= 2", "w >= 2"])


@pytest.mark.parametrize("rows", [2, 3, 4, 6])
def test_concrete_bins_before_a_symbolic_axis_that_is_pooled_whole(rows):
    def call(lib, **options):
        return lambda x: lib.adaptive_max_pool(x, (rows, 1), axes=(0, 1), **options)

    assert_serves(call(jaxpool, return_indices=True), call(oracle), "6, w", [(6, 1), (6, 5)])


def test_an_exported_forward_pass_can_be_differentiated():
    program, x = exported(lambda x: jaxpool.max_pool(x, 3, 2, 1, axes=0), "n"), sample((7,))
    assert_answers(with_gradient(program.call)(x), oracle.max_pool(x, 3, 2, 1, axes=0))


@pytest.mark.parametrize(
    ("options", "shortest"),
    [({}, 5), ({"padding": 1}, 3), ({"dilation": 2}, 9), ({"ceil_mode": True}, 4)],
)
def test_a_missing_constraint_is_spelled_out(options, shortest):
    def pool(x):
        return jaxpool.sum_pool(x, 5, 2, axes=0, **options)

    with pytest.raises(ValueError, match=r"kernel_size=5 .* jax\.export\.symbolic_shape") as error:
        exported(pool, "n")
    constraints = ast.literal_eval(re.search(r"constraints=(\[.*\])", str(error.value))[1])
    program, x = exported(pool, "n", constraints), sample((shortest,))
    assert_close(program.call(x), oracle.sum_pool(x, 5, 2, axes=0, **options).values)
    with pytest.raises(ValueError, match="do not match"):
        program.call(x[1:])


@pytest.mark.parametrize("name", ["adaptive_avg", "adaptive_max", "fractional_max"])
def test_windows_that_move_with_the_length_refuse_a_symbolic_one(name):
    with pytest.raises(ValueError, match="need a concrete length for pooled axis 2"):
        exported(OPERATORS[name], "1, 1, h, 6", ["h >= 8"])


LONG_AVERAGES = {
    "global": lambda x: jaxpool.global_avg_pool(x, axes=(0, 1)),
    "masked": lambda x: jaxpool.global_avg_pool(x, axes=0, where=x > 0),
    "adaptive": lambda x: jaxpool.adaptive_avg_pool(x, (1, None), axes=(0, 1)),
    "window": lambda x: jaxpool.avg_pool(x, 2**18, 2**18, "SAME", axes=0, count_include_pad=False),
    "region": lambda x: jaxpool.roi_align(x[None, None], np.float32([[0, 0, 0, 4, 2**18]]), 1),
}


@pytest.mark.parametrize("name", LONG_AVERAGES)
def test_a_long_average_keeps_its_digits_with_symbolic_sizes(name):
    x = np.full((2**18, 4), 0.1, np.float32)
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, w"), x.dtype)
    program = jax.export.export(jax.jit(LONG_AVERAGES[name]))(symbolic)
    np.testing.assert_allclose(program.call(x), 0.1, 1e-5 if name == "region" else 2e-6)
