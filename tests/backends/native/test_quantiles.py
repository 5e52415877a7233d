"""The kernel that picks the cells of quantiles."""

import functools

import jax
import numpy as np
import pytest

import jaxpool
from tests.backends.native.comparing import assert_routes_agree, refused, training
from tests.support import sampling

# A shape, the pooled axes, and a kernel size, stride and padding; then a dilation.
QUANTILES = {
    "few windows": ((3, 70), (1,), 64, 1, 0, 1),
    "a series in tiles": ((2, 900, 2), (1,), 51, 1, "SAME", 1),
    "phases of a dilation": ((700,), (0,), 50, 4, [(400, 400)], 6),
    "an expanding window, which counts blocks": ((140_000,), (0,), 140_000, 1, "CAUSAL", 1),
    "an image in tiles": ((2, 40, 70), (1, 2), (7, 19), (1, 2), [(9, 0), (3, 20)], 1),
    "sliding down the columns": ((80, 9), (0, 1), (30, 2), (1, 3), 1, 1),
    "a volume": ((9, 20, 8), (2, 0, 1), (4, 3, 5), 1, 4, (1, 2, 1)),
    "windows that do not overlap": ((30, 30), (0, 1), 8, 11, 0, 1),
}


@pytest.mark.parametrize("kind", QUANTILES)
def test_quantiles_pick_the_same_cells(kind):
    rng, (shape, axes, *window, dilation) = sampling.generator(kind), QUANTILES[kind]
    number = list(QUANTILES).index(kind)
    options = {"axes": axes, "dilation": dilation, "q": [(0.3, 1), 0.5][number % 2]}
    options["method"] = ["midpoint", "nearest", "higher", "lower"][number * 3 % 4]
    dtype = "float64" if number % 3 == 2 else "float32"
    x = rng.integers(-2, 2, shape) * rng.choice([1, 1, 1, rng.random()], shape)
    gaps, mask = np.where(rng.random(shape) < 2 / x.size, np.nan, x), rng.random(shape) < 0.9

    def step(x, gaps, mask):
        pool = functools.partial(jaxpool.quantile_pool, **options)
        plain = training(lambda x: pool(x, *window), False)(x)
        return plain, pool(gaps, *window, where=mask)

    with jax.enable_x64(dtype == "float64"):
        assert_routes_agree(step, x.astype(dtype), gaps.astype(dtype), mask)


@pytest.mark.parametrize(
    "change",
    [
        {"windows": [8, 7, 3, 1, 1, 0]},
        {"windows": [8, 6, 3, 0, 1, 0]},
        {"windows": [8, 6, 3, 1, 1]},
        {"q": [1.5]},
        {"q": [0.5, 0.5]},
        {"picks": 2},
        {"arrays": [np.zeros(8, np.int16)]},
        {"arrays": [np.zeros(8, np.int32), np.ones(7, bool)]},
    ],
    ids=str,
)
def test_a_call_for_quantiles_that_does_not_fit_its_buffers_is_refused(change):
    def quantiles(arrays=None, windows=(8, 6, 3, 1, 1, 0), q=(0.5,), picks=1):
        numbers = {"instruction_set": 0, "windows": windows, "rounding": 0, "picks": picks}
        call = jax.ffi.ffi_call("jaxpool_quantiles", [jax.ShapeDtypeStruct((6,), np.int32)] * 2)
        attributes = {name: np.int64(value) for name, value in numbers.items()}
        arrays = arrays or [np.arange(8, dtype=np.int32)]
        return call(*arrays, q=np.array(q), has_nan=False, **attributes)[1].tolist()

    assert quantiles() == [1, 2, 3, 4, 5, 6]
    with refused():
        quantiles(**change)
