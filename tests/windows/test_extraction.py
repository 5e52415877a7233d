"""`extract_windows` copies each window, and its gradient adds up the copies."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_agrees, assert_equal
from tests.support.refusals import call, refused
from tests.support.steps import with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")
WINDOWS = {
    "axes in another order": ((2, 3), (1, 2), 1, {"axes": (1, 0), "boundary": ("wrap", None)}),
    "a whole axis": ((None, 2), None, 0, {"axes": (0, 1), "ceil_mode": True}),
    "dilation within a stride": (5, 7, 3, {"axes": 1, "dilation": 2}),
    "long": (70, 1, "CAUSAL", {"axes": 1}),
    "long and strided": (61, 3, 20, {"axes": 1, "dilation": 2, "boundary": "reflect"}),
    "a vast stride": (20, 10**9, 10**9 - 5, {"axes": 1}),
    "a vast dilation": (3, 1, "SAME", {"axes": 1, "dilation": 2**40}),
}


@pytest.mark.parametrize("window", WINDOWS)
def test_windows(window):
    (size, stride, padding, options), rng = WINDOWS[window], sampling.generator(window)
    options |= {"kernel_size": size, "stride": stride, "padding": padding, "fill_value": -7}
    inputs = [kind(rng, (3, 91), "float32") for kind in (sampling.distinct, sampling.with_nan)]
    assert_agrees("extract_windows", options, inputs, rng, None)


@pytest.mark.parametrize("dtype", ["bool", "int4", "bfloat16", "complex64"])
def test_it_is_numpys_sliding_window_view(dtype):
    x = sampling.generator().integers(0, 3, (4, 2, 5)).astype(dtype)
    expected = np.lib.stride_tricks.sliding_window_view(x, (3, 2), (2, 0))
    assert_equal(jaxpool.extract_windows(x, (3, 2), 1, axes=(2, 0)), expected)


def test_a_long_window_has_a_short_program_with_no_scatter():
    step = with_gradient(lambda x: jaxpool.extract_windows(x, 99_991, 1, "SAME", axes=0))
    text = jax.jit(step).lower(jax.ShapeDtypeStruct([10**6], "float32")).as_text()
    assert len(text) < 10**5
    assert "scatter" not in text


def test_a_fill_value_may_be_traced_and_must_fit():
    def total(value):
        return jaxpool.extract_windows(np.ones(3, "f4"), 3, 1, 2, axes=0, fill_value=value).sum()

    assert jax.grad(total)(np.float32(1)) == 6
    with refused(ValueError, "fill_value", "uint8"):
        call("extract_windows", x=np.ones((2, 2, 2, 2), np.uint8), fill_value=-1)
