"""What a call keeps and computes, read from its program. Nothing here is timed."""

import math
import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxpool
from tests.max_pool.stock import stock_max_pool2d
from tests.support.compiling import UNOPTIMIZED
from tests.support.operators import AXES
from tests.support.steps import with_gradient

BATCH = 7
X = jax.ShapeDtypeStruct((BATCH, 2, 32, 32), np.float32)


def compiled(function, *arguments):
    with jax.default_device(jax.devices("cpu")[0]):
        return function.lower(*arguments).compile(UNOPTIMIZED)


def ours(x, size, stride, padding):
    return jaxpool.max_pool(x, size, stride, padding, axes=AXES)


def read_by_the_backward_pass(pool, window):
    """Returns the bytes of residuals that the compiled backward pass reads.

    The pullback also refers to the input, for the TPU route, and only the compiler drops that.
    Some versions of JAX list a few bytes of constants too, which have no batch axis.
    """
    y, pullback = jax.eval_shape(lambda x: jax.vjp(lambda x: pool(x, *window), x), X)
    residuals, structure = jax.tree.flatten(pullback)
    backward = jax.jit(lambda y, *residuals: structure.unflatten(residuals)(y), keep_unused=True)
    entry = compiled(backward, y, *residuals).as_text().partition("\nENTRY")[2]
    read = [
        residuals[int(number) - 1]
        for name, number in re.findall(r"(%\S+) = \S+ parameter\(([1-9]\d*)\)", entry)
        if re.search(rf"{re.escape(name)}[,)]", entry)
    ]
    return sum(each.size * each.dtype.itemsize for each in read if each.size % BATCH == 0)


def kept_by_each_step_of_a_scan(pool, window):
    """Returns the bytes by which one more pooling layer grows a compiled training step.

    Every layer's residuals are alive when the backward pass starts, while scratch space is reused.
    """

    def layer(x, _):
        y = pool(x, *window)
        return jnp.pad(y, [(0, old - new) for old, new in zip(x.shape, y.shape, strict=True)]), None

    def memory(depth):
        step = jax.value_and_grad(lambda x: jnp.sum(lax.scan(layer, x, length=depth)[0] ** 2))
        return compiled(jax.jit(step), X).memory_analysis().temp_size_in_bytes

    return (memory(200) - memory(100)) / 100


def outputs(window):
    return math.prod(jaxpool.output_shape(X.shape, *window, axes=AXES))


each_measure = pytest.mark.parametrize(
    "measure", [read_by_the_backward_pass, kept_by_each_step_of_a_scan]
)


@each_measure
@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (10, 2, 4)], ids=str)
def test_a_training_step_keeps_one_byte_for_each_output(window, measure):
    assert 0 < measure(ours, window) <= outputs(window)


@each_measure
def test_the_same_measure_shows_stock_pooling_keeping_its_input(measure):
    assert measure(stock_max_pool2d, (3, 2, 1)) >= X.size * X.dtype.itemsize


def arithmetic(pool, window, dtype, platform):
    """Counts a lowered training step's operations, except those that only arrange values."""
    step = jax.jit(with_gradient(lambda x: pool(x, *window)))
    lowered = step.trace(X.update(dtype=dtype)).lower(lowering_platforms=(platform,))
    arranging = {
        "broadcast_in_dim",
        "case",
        "constant",
        "pad",
        "reduce_precision",
        "return",
        "slice",
    }
    names = re.findall(r"stablehlo\.(\w+)", lowered.as_text())
    return Counter(name for name in names if name not in arranging)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (3, 1, 1)], ids=str)
def test_only_a_tpu_trains_with_the_arithmetic_of_stock_pooling(window, dtype):
    expected = arithmetic(stock_max_pool2d, window, dtype, "tpu")
    assert expected["reduce_window"] == expected["select_and_scatter"] == 1
    assert arithmetic(ours, window, dtype, "tpu") == expected
    assert "select_and_scatter" not in arithmetic(ours, window, dtype, "cuda")


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x, **more: jaxpool.max_pool(x, 3, 2, 1, axes=AXES, **more),
        lambda x, **more: jaxpool.min_pool(x, 2, axes=AXES, where=x > 0, **more),
        lambda x, **more: jaxpool.adaptive_max_pool(x, 5, axes=3, **more),
    ],
    ids=["max", "min_masked", "adaptive_max"],
)
def test_a_call_for_values_alone_computes_no_offsets(pool, platform):
    def has_offsets(function):
        lowered = jax.jit(function).trace(X).lower(lowering_platforms=(platform,))
        return any(word in lowered.as_text() for word in ("xui8>", "@jaxpool_search"))

    assert not has_offsets(pool)
    assert has_offsets(lambda x: pool(x, return_indices=True))


@pytest.mark.parametrize("route", ["cpu"])
@pytest.mark.parametrize("pool", [jaxpool.min_pool, jaxpool.avg_pool], ids=["min", "avg"])
def test_the_gradient_of_a_chain_computes_each_pool_once(route, pool):
    def operations(rounds):
        def chain(x):
            for _ in range(rounds):
                x = jnp.minimum(*(pool(x, 3, 1, 1, axes=axis) for axis in AXES))
            return x

        return compiled(jax.jit(with_gradient(chain)), X).cost_analysis()["flops"]

    assert operations(6) < 1.25 * 6 * operations(1)
