"""An operator traces to the same equations whether or not jax2onnx is exporting it."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support.operators import AXES, OPERATORS
from tests.to_onnx.runtime import check, export, operators

X = np.random.default_rng(0).normal(size=(2, 5, 4, 8)).astype(np.float32)
MASK = X[0, 0] > 0
PLAIN = {
    "whole_sum": partial(jaxpool.sum_pool, kernel_size=None, axes=AXES, where=MASK),
    "whole_average": partial(jaxpool.global_avg_pool, axes=AXES),
    "divided_sum": partial(jaxpool.avg_pool, kernel_size=None, axes=AXES, divisor_override=-4),
    "masked_fill": lambda x: jaxpool.masked_fill(x, MASK, 2),
}
CALLS = {name: call for name, call in (OPERATORS | PLAIN).items() if name != "fractional_max"} | {
    "odd_average": partial(jaxpool.global_avg_pool, axes=1),
    "max_norm": partial(jaxpool.lp_pool, kernel_size=2, axes=AXES, p=np.inf),
    "half_with_boundary": lambda x: jaxpool.max_pool(
        x.astype(jnp.float16), 3, 1, 1, axes=AXES, boundary="wrap", return_indices=True
    ),
    "lengths": lambda x: jaxpool.output_lengths(x.astype(np.int32), 3, 2),
    "list_of_boxes": lambda x: jaxpool.roi_align(x, [x[0, 0, :, :4], x[1, 0, :, :4]], 2),
    "mapped": jax.vmap(partial(jaxpool.avg_pool, kernel_size=2, axes=1), 2),
}


def test_exporting_changes_no_equation():
    def traced():
        texts = {name: str(jax.make_jaxpr(partial(call))(X)) for name, call in CALLS.items()}
        return {name: re.sub("0x[0-9a-f]+", "", text) for name, text in texts.items()}

    while_exporting = {}
    export(lambda x: while_exporting.update(traced()) or x, [X])
    assert while_exporting == traced()


@pytest.mark.parametrize("name", PLAIN)
def test_an_operator_in_plain_jax_exports_under_vmap(name):
    check(jax.vmap(PLAIN[name], 3, 1), np.stack([X, -X], 3))


def test_the_tangent_of_an_average_in_plain_jax_exports():
    check(lambda x: jax.jvp(PLAIN["whole_average"], (x,), (-x,)), X)


def test_plain_operators_cast_and_take_axes_of_length_1():
    def function(x):
        means = jaxpool.avg_pool(x[:, :1, :1], None, axes=1, divisor_override=2)[..., :1]
        return jaxpool.sum_pool(x, None, axes=AXES), jaxpool.global_avg_pool(x, axes=3), means

    check(function, (X * 40).astype(np.int8))
    check(partial(jaxpool.global_avg_pool, axes=0), X[0, 0, 0, :1])


@pytest.mark.parametrize("images", [1, 2])
def test_an_average_in_plain_jax_is_one_node(images):
    model = check(partial(jaxpool.adaptive_avg_pool2d, output_size=1), X[:images])
    assert [node.op_type for node in model.graph.node] == ["GlobalAveragePool"]


def test_a_jit_of_the_model_is_left_to_jax2onnx():
    assert operators(check(jax.jit(lambda x: x.sum(1)), X))["ReduceSum"] == 1
