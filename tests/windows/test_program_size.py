"""A program does not grow with its input or its window."""

import math
import re

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, routes
from tests.support.compiling import QUICKLY
from tests.support.steps import assert_answers, with_gradient

SAMPLES = {"samples": np.float32([0.3]), "return_indices": True}
INDICES, UNCOUNTED = {"return_indices": True}, {"count_include_pad": False}
# An operator, a shape whose first axis is not pooled, and the arguments after the input.
CALLS = {
    "adaptive_max": ("adaptive_max_pool", (2, 1_000_003), (1000,), INDICES),
    "adaptive_avg": ("adaptive_avg_pool", (2, 2**31 - 1), (1_000_003,), {}),
    "upsampling": ("adaptive_max_pool", (2, 1009), (10**7,), {}),
    "many_covers": ("adaptive_max_pool", (1, 200, 200, 200), (2999,), {}),
    "many_tables": ("adaptive_max_pool", (1, 68, 68, 68), (1020,), INDICES),
    "adaptive_3d": ("adaptive_max_pool", (2, 1021, 1021, 1021), (67,), INDICES),
    "fractional": ("fractional_max_pool", (2, 10**7), (3,), {"output_size": 10**6} | SAMPLES),
    "oversized": ("avg_pool", (8, 4096), (32768, 4, 32768), {}),
    "oversized_max": ("max_pool", (8, 4096), (32768, 4, 32768), INDICES),
    "long_padded": ("avg_pool", (2, 10**7), (3, 1, 1), UNCOUNTED),
    "padded_image": ("avg_pool", (2, 2000, 2000), (3, 1, 1), UNCOUNTED),
    "long_stride": ("max_pool", (2, 10**8), (3, 10**6, 1), INDICES),
    "long_kernel": ("max_pool", (2, 10**8), (999_983, 1, "SAME"), {}),
    "long_sum": ("sum_pool", (2, 10**8), (999_983, 1, "SAME"), {}),
    "long_norm": ("lp_pool", (2, 10**8), (999_983, 1, "SAME"), {"p": 2}),
    "long_median": ("median_pool", (2, 10**8), (999_983, 1, "SAME"), {}),
    "short_median": ("median_pool", (2, 1000, 1000), (7, 1, "SAME"), {}),
    "long_blur": ("blur_pool", (2, 10**8), (999_983,), {}),
    "long_boundary": ("max_pool", (2, 7), (3, 1, 10**8), {"boundary": "reflect"} | INDICES),
}


def step_and_input(call):
    name, shape, arguments, options = CALLS[call]
    axes = range(1, len(shape))
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, *arguments, axes=axes, **options))
    return jax.jit(step), jax.ShapeDtypeStruct(shape, np.float32)


def largest_table(text):
    """Returns the most entries of any constant that is not one value repeated."""
    shapes = re.findall(r'dense<["\[].*> : tensor<((?:\d+x)+)', text)
    shapes += re.findall(r"tensor<((?:\d+x)+)\w+> \{jax.const", text)  # JAX 0.12 passes them in
    return max((math.prod(map(int, shape[:-1].split("x"))) for shape in shapes), default=0)


def test_the_measure_sees_a_table():
    table = np.arange(20_000, dtype=np.int32).reshape(2, -1)
    assert largest_table(jax.jit(lambda x: x + table).lower(table).as_text()) == table.size


@pytest.mark.parametrize("call", CALLS)
def test_a_call_with_its_gradient_lowers_to_little_text(call):
    step, x = step_and_input(call)
    traced = step.trace(x)
    for platform in routes.ROUTES:
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert len(text) < 10**6
        assert largest_table(text) <= 16_384


def test_the_most_stages_of_all_lower_to_little_text():
    def pool(x, mask):
        return jaxpool.max_pool(x, 1277, 1, "SAME", axes=(1, 2, 3), where=mask, **INDICES)

    x, mask = (jax.ShapeDtypeStruct((2, *[1290] * 3), dtype) for dtype in ("bfloat16", "bool"))
    assert len(jax.jit(with_gradient(pool)).lower(x, mask).as_text()) < 10**6


def test_a_window_far_longer_than_the_input_needs_little_scratch():
    step, x = step_and_input("oversized")
    with jax.default_device(jax.devices("cpu")[0]):
        memory = step.lower(x).compile(QUICKLY).memory_analysis()
    assert memory.temp_size_in_bytes < 10 * memory.output_size_in_bytes


def test_positions_wrap_around_without_a_warning():
    window, x = (33, 575934662165, [(6534524129497, 6862234037349)]), np.arange(23, dtype="f4")
    options = {"axes": 0, "dilation": 122167958641}
    step = with_gradient(lambda x: jaxpool.sum_pool(x, *window, **options))
    assert_answers(jax.jit(step)(x), oracle.sum_pool(x, *window, **options))


def test_the_edges_of_bins_are_exact_where_their_products_pass_int32():
    length, outputs = 1_000_003, 100_003
    bins = np.arange(outputs)
    starts, stops = bins * length // outputs, -(-(bins + 1) * length // outputs)
    ramp = np.arange(length, dtype=np.float32)
    step = jax.jit(with_gradient(lambda x: jaxpool.adaptive_max_pool1d(x, outputs, True)))
    _, indices, gradient = step(np.stack([-ramp, ramp]))
    np.testing.assert_array_equal(indices, [starts, stops - 1])
    np.testing.assert_array_equal(gradient[1], np.bincount(stops - 1, stops - 1, length))


LONG = jax.ShapeDtypeStruct((2**31 - 8,), np.float32)


def test_an_axis_too_long_to_count_with_its_padding_states_the_limit():
    with pytest.raises(ValueError, match=r"axis 0 with the padding .* limit of 2147483647"):
        jax.eval_shape(lambda x: jaxpool.avg_pool(x, 1024, None, 16, axes=0, **UNCOUNTED), LONG)


@pytest.mark.parametrize("length", [2**31 - 8, 2**33])
@pytest.mark.parametrize("name", ["max_pool", "sum_pool", "avg_pool"])
def test_calls_that_count_no_cells_take_longer_axes(name, length):
    pool = with_gradient(lambda x: getattr(jaxpool, name)(x, 1024, None, 16, axes=0))
    values, _, gradient = jax.eval_shape(pool, LONG.update(shape=(length,)))
    assert (values.shape, gradient.shape) == (((length + 32) // 1024,), (length,))
