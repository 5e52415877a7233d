"""The manual's rows for quantiles give what pandas, bottleneck and SciPy do."""

import numpy as np
import pytest
from scipy import ndimage

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_close, assert_equal

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = sampling.generator("rolling quantiles")
SERIES = np.where(RNG.random(300) < 0.2, np.nan, RNG.normal(size=300)).astype(np.float32)
GAPS = {"axes": 0, "where": ~np.isnan(SERIES), "min_count": 40, "empty_value": np.nan}


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_a_rolling_quantile_of_pandas(method):
    rolling = pytest.importorskip("pandas").Series(SERIES).rolling(52, min_periods=40)
    y = jaxpool.quantile_pool(SERIES, 52, 1, "CAUSAL", q=0.25, method=method, **GAPS)
    assert_close(y, rolling.quantile(0.25, interpolation=method))


def test_a_moving_median_of_bottleneck():
    expected = pytest.importorskip("bottleneck").move_median(SERIES, 52, min_count=40)
    assert_close(jaxpool.median_pool(SERIES, 52, 1, "CAUSAL", **GAPS), expected)


@pytest.mark.parametrize(("size", "percentile"), [(2, 50), (8, 30), (9, 100)])
def test_a_percentile_filter_of_scipy(size, percentile):
    image, n = sampling.distinct(sampling.generator("image"), (12, 20)), size * size
    q = min(int(n * percentile / 100), n - 1) / (n - 1)
    options = {"axes": (0, 1), "boundary": "symmetric", "q": q, "method": "nearest"}
    y = jaxpool.quantile_pool(image, size, 1, "SAME_LOWER", **options)
    assert_equal(y, ndimage.percentile_filter(image, percentile, size))
