"""Long sums keep their digits, although a runtime may add their terms one by one."""

import math
from functools import partial

import numpy as np
import pytest

import jaxpool
from tests.to_onnx.runtime import RUNTIMES, check, export, operators, run

SIDE, AXES, LEVEL = 250, (2, 3), float(np.float32(0.7))
CELLS, FLAT = SIDE**2, np.full((1, 1, SIDE, SIDE), LEVEL, np.float32)
WHOLE = {"kernel_size": None, "axes": AXES}
SLIDING = {"kernel_size": SIDE - 1, "stride": 1, "axes": AXES}


def assert_gives(expected, function, *arrays, symbols=(), runtimes=RUNTIMES):
    model = export(function, arrays, symbols, opset=21)
    for runtime in runtimes:
        np.testing.assert_allclose(runtime(model, arrays)[0], expected, rtol=2e-6)


@pytest.mark.parametrize("symbols", [[], [{2: "h", 3: "w"}]], ids=["static", "symbolic"])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (partial(jaxpool.global_avg_pool, axes=AXES), LEVEL),
        (partial(jaxpool.adaptive_avg_pool, output_size=2, axes=AXES), LEVEL),
        (partial(jaxpool.avg_pool, **SLIDING), LEVEL),
        (partial(jaxpool.sum_pool, **WHOLE), LEVEL * CELLS),
        (partial(jaxpool.avg_pool, **WHOLE, weights=0.1), LEVEL),
        (partial(jaxpool.lp_pool, **WHOLE, p=1), LEVEL * CELLS),
        (partial(jaxpool.lp_pool, **SLIDING, p=2), LEVEL * (SIDE - 1)),
    ],
)
def test_flat_input(function, expected, symbols):
    assert_gives(expected, function, FLAT, symbols=symbols)


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (partial(jaxpool.var_pool, **WHOLE), np.var),
        (partial(jaxpool.logsumexp_pool, **WHOLE), lambda x: math.log(np.exp(x).sum())),
        (partial(jaxpool.gem_pool, axes=AXES, p=3), lambda x: np.mean(x**3) ** (1 / 3)),
        (partial(jaxpool.lp_pool, **WHOLE, p=1.5), lambda x: np.sum(x**1.5) ** (1 / 1.5)),
    ],
)
def test_statistics_of_a_peak_among_equal_cells(function, formula):
    x = FLAT.copy()
    x[0, 0, 0, 0] = 1
    assert_gives(formula(x.astype(np.float64)), function, x, symbols=[{2: "h", 3: "w"}])


@pytest.mark.parametrize(("length", "symbols"), [(250, []), (4000, [{0: "n"}, {0: "n"}])])
def test_a_segments_mean(length, symbols):
    x, ids = np.full(length, 293.15, np.float32), np.zeros(length, np.int32)
    function = partial(jaxpool.segment_avg_pool, num_segments=1, axis=0)
    assert_gives(x[0], function, x, ids, symbols=symbols)


def test_unpooling_that_adds_up_one_index():
    x, indices = np.full(4000, LEVEL, np.float32), np.zeros(4000, np.int32)
    function = partial(jaxpool.max_unpool, output_size=1, axes=0, repeated="sum")
    assert_gives(4000 * LEVEL, function, x, indices)


@pytest.mark.parametrize("ratio", [-1, 200])
def test_a_bin_of_many_samples(ratio):
    """The reference evaluator is left out, because it would take seconds."""
    function = partial(jaxpool.roi_align, output_size=1, sampling_ratio=ratio)
    assert_gives(LEVEL, function, FLAT, np.float32([[0, 0, 0, 240, 240]]), runtimes=[run])


def test_float64_gives_a_bin_no_more_samples_than_float32_does():
    """These boxes are 2 cells wide only after rounding."""
    x = np.random.default_rng(0).normal(size=(1, 1, 17, 17)).astype(np.float32)
    boxes = np.float32([[0, low, low, low + 2, low + 2] for low in (0.1, 0.2, 0.3, 0.4, 0.7)])
    check(partial(jaxpool.roi_align, output_size=2), x, boxes, opset=21)


def test_integers_wrap_exactly_past_the_digits_of_float64():
    x = np.full(2**22 + 3, 2**31 - 1, np.int32)
    model = export(lambda x: jaxpool.sum_pool(x, None, axes=0), [x])
    for runtime in RUNTIMES:
        assert runtime(model, [x])[0] == x.sum(dtype=np.int32)


def test_a_long_sliding_window_is_not_gathered():
    """A gather would take memory for every tap of every window."""
    x = np.random.default_rng(0).normal(size=(1, 1, 900)).astype(np.float32)
    assert "Gather" not in operators(check(lambda x: jaxpool.avg_pool1d(x, 401, 1, 200), x))
