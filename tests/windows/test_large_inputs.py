"""The rules hold at sizes where XLA vectorises, which has changed what it does with NaN."""

import numpy as np
import pytest

from tests.support import sampling
from tests.support.agreement import assert_agrees, loses_nan_here
from tests.support.routes import WITH_OWN

LAYOUTS = {"channels_first": ((4, 16, 18, 34), (2, 3)), "channels_last": ((4, 14, 18, 40), (1, 2))}
STEM = {"kernel_size": 3, "stride": 2, "padding": 1}
WINDOWS = {
    "k2_s2": {"kernel_size": 2},
    "k3_s2": STEM,
    "k3_s1": {"kernel_size": 3, "stride": 1, "padding": 1},
}
FIRST, LAST = LAYOUTS
FRACTIONAL = {"kernel_size": 2, "output_size": (9, 13), "samples": np.float32([0.2, 0.7])}
OTHERS = [
    ("max_pool", {"kernel_size": 5, "stride": 1, "padding": 2}, LAST),
    ("max_pool", {"kernel_size": (1, 17), "stride": 1, "padding": "CAUSAL"}, FIRST),
    ("min_pool", {"kernel_size": 2}, LAST),
    ("adaptive_max_pool", {"output_size": (3, 5)}, LAST),
    ("adaptive_max_pool", {"output_size": 1}, FIRST),
    ("adaptive_max_pool", {"output_size": 1}, LAST),
]
WITHOUT_KERNELS = [
    ("avg_pool", STEM | {"ceil_mode": True}, FIRST),
    ("avg_pool", STEM | {"count_include_pad": False}, LAST),
    ("adaptive_avg_pool", {"output_size": (3, 5)}, FIRST),
    ("fractional_max_pool", FRACTIONAL, FIRST),
]


def rare_nan(rng, shape, dtype):
    """Returns cells with so few NaN that most windows, even whole planes, hold none."""
    return sampling.sprinkle(rng, sampling.distinct(rng, shape, dtype), [np.nan], 0.001)


def check(name, options, layout, route, dtype="float32"):
    rng = sampling.generator(name, layout, route, dtype)
    shape, axes = LAYOUTS[layout]
    kinds = [sampling.ties, sampling.lowest]
    if not loses_nan_here(route):
        kinds += [sampling.with_nan, rare_nan]
    inputs = [kind(rng, shape, dtype) for kind in kinds]
    assert_agrees(name, options | {"axes": axes}, inputs, rng, route)


# Only the CPU's routes choose by the input's size or layout, so the others meet just one case here.
@pytest.mark.parametrize("route", [None, "cpu"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("window", WINDOWS)
def test_common_max_pools(route, window, layout):
    check("max_pool", WINDOWS[window], layout, route)


@pytest.mark.parametrize("route", WITH_OWN)
def test_bfloat16_max_pool(route):
    check("max_pool", STEM, "channels_last", route, "bfloat16")


@pytest.mark.parametrize(("name", "options", "layout"), OTHERS)
@pytest.mark.parametrize("route", [None, "cpu"])
def test_other_pools_with_native_kernels(route, name, options, layout):
    check(name, options, layout, route)


@pytest.mark.parametrize(("name", "options", "layout"), WITHOUT_KERNELS)
def test_pools_without_native_kernels(name, options, layout):
    check(name, options, layout, None)


@pytest.mark.parametrize("p", [2, np.inf])
def test_lp_pool(p):
    rng = sampling.generator(p)
    shape, axes = LAYOUTS["channels_last"]
    options = {"kernel_size": 2, "axes": axes, "p": p}
    special = [sampling.with_nan(rng, shape, "float32")]
    assert_agrees("lp_pool", options, [sampling.distinct(rng, shape)], rng, None, special)


@pytest.mark.parametrize("route", ["cpu", "cuda"])
def test_a_global_maximum_over_lengths_that_no_run_divides(route):
    rng, shape = sampling.generator(route), (3, 19, 53, 8)
    kinds = [sampling.ties, sampling.lowest, sampling.with_nan, rare_nan]
    inputs = [kind(rng, shape, "float32") for kind in kinds]
    assert_agrees("adaptive_max_pool", {"output_size": 1, "axes": (1, 2)}, inputs, rng, route)
