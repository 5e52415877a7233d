"""A stride, dilation or kernel far larger than the input costs no more than the input does."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_agrees

pytestmark = pytest.mark.usefixtures("unoptimized")
WINDOWS = {
    "stride": lambda n: {"kernel_size": 2, "stride": n},
    "stride_and_padding": lambda n: {"kernel_size": 2, "stride": n, "padding": n},
    "dilation_of_one_tap": lambda n: {"kernel_size": 1, "dilation": n},
    "dilation": lambda n: {"kernel_size": 3, "stride": 1, "padding": "SAME", "dilation": n},
    "kernel_with_ceil_mode": lambda n: {"kernel_size": n, "ceil_mode": True},
    "causal_kernel": lambda n: {"kernel_size": n, "stride": 1, "padding": "CAUSAL"},
    "centred_kernel": lambda n: {"kernel_size": n, "stride": 2, "padding": "SAME"},
}
HUGE = pytest.mark.parametrize("huge", [10**9, 2**70], ids=["1e9", "2**70"])


def check(name, options, route=None):
    rng = sampling.generator(name)
    assert_agrees(name, options | {"axes": 1}, [sampling.distinct(rng, (2, 5))], rng, route)


@HUGE
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_huge_windows_give_the_right_answer(name, window, huge):
    check(name, WINDOWS[window](huge))


@pytest.mark.parametrize("window", ["stride_and_padding", "dilation", "causal_kernel"])
def test_huge_windows_work_on_each_route(route, window):
    check("min_pool", WINDOWS[window](10**9), route)


@pytest.mark.parametrize("window", ["stride_and_padding", "causal_kernel"])
@pytest.mark.parametrize("name", ["lp_pool", "var_pool", "median_pool"])
def test_a_huge_statistic(name, window):
    check(name, WINDOWS[window](2**70) | ({"p": 2} if name == "lp_pool" else {}))


@HUGE
def test_huge_padding_counts_in_an_average(huge):
    values = jaxpool.avg_pool(np.float32([1, 2, 3]), huge, 1, "CAUSAL", axes=0)
    np.testing.assert_allclose(values, [1 / huge, 3 / huge, 6 / huge], rtol=1e-6)


def test_a_window_with_more_cells_than_offsets_can_number_says_so():
    x = jax.ShapeDtypeStruct((2**16, 2**16), np.float32)

    def peak(x):
        return jaxpool.adaptive_max_pool(x, 1, axes=(0, 1)).sum()

    assert jax.eval_shape(peak, x).shape == ()
    with pytest.raises(ValueError, match=r"limit of 2\*\*32 - 1"):
        jax.eval_shape(jax.grad(peak), x)
