"""A window with too few cells is empty, in every pool that takes a mask."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import sampling
from tests.support.agreement import assert_agrees, assert_close, assert_equal
from tests.support.operators import RECORDS, takes
from tests.support.refusals import call, refused

pytestmark = pytest.mark.usefixtures("unoptimized")
POOLS = [name for name in RECORDS if takes(name, "x", "where") and name != "segment_softmax"]
# The NaN shares its windows with few cells. Some of those are also in windows that are full.
X = np.float32([[np.nan, 9, 2, 1, 4, 3, 7, 5], [np.nan, 9, 2, 9, 9, 9, 9, 9]])
MASK = X != 9


def options_for(name):
    if name.startswith("segment"):
        return {"segment_ids": np.int32([0, 0, 0, 1, 1, 1, -1, 1]), "num_segments": 3, "axis": 1}
    if name.startswith(("global", "adaptive")):
        return {"axes": 1} | ({"output_size": 3} if takes(name, "output_size") else {})
    required = {"lp_pool": {"p": 3}, "quantile_pool": {"q": 0.3}}
    return {"kernel_size": 3, "stride": 1, "axes": 1} | required.get(name, {})


@pytest.mark.parametrize("name", POOLS)
def test_an_empty_window_has_no_gradient_even_if_it_holds_nan(name):
    x = np.where([[name.startswith("global")], [False]], np.nan_to_num(X), X)
    options = options_for(name) | {"where": MASK, "min_count": 3}
    options |= {"empty_value": np.nan} if len(name) % 2 else {}
    assert_agrees(name, options, [x], sampling.generator(name), None)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("logsumexp_pool", {"kernel_size": None}),
        ("lp_pool", {"kernel_size": None, "p": 1.5}),
        ("std_pool", {"kernel_size": None, "weights": np.ones(8, np.float32)}),
    ],
)
def test_a_whole_axis_that_is_too_short_and_holds_nan(name, options):
    options |= {"axes": 1, "where": MASK, "min_count": 3}
    x = np.where([[True], [False]], np.nan_to_num(X), X)
    assert_agrees(name, options, [x], sampling.generator(name), None)


def test_gems_power_gets_no_gradient_from_an_empty_window():
    def total(p, x):
        return jaxpool.gem_pool(x, 3, 1, axes=1, p=p, where=MASK, min_count=3).sum()

    slope = jax.jit(jax.grad(total))
    assert_close(slope(np.float32(3), X), slope(np.float32(3), np.nan_to_num(X)))
    assert slope(np.float32(3), X) > 0


def test_padding_is_no_cell_but_a_boundary_gives_cells():
    x, window = np.int32([4, 8, 6]), {"kernel_size": 2, "stride": 1, "padding": 1, "axes": 0}
    values, indices = jaxpool.min_pool(x, **window, min_count=2, return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([2**31 - 1, 4, 6, 2**31 - 1], [-1, 0, 2, -1])
    means = jaxpool.avg_pool(x, **window, min_count=2, empty_value=np.nan)
    assert_equal(means, np.float32([np.nan, 6, 7, np.nan]))
    assert jaxpool.sum_pool(x, **window, min_count=2, boundary="constant").tolist() == [
        4,
        12,
        14,
        6,
    ]
    assert jaxpool.sum_pool(x, 3, axes=0, min_count=4, empty_value=-1).tolist() == [-1]


@pytest.mark.parametrize(("ddof", "empties"), [(0, 0), (1, 1), (1.5, 1), (2, 2), (1e300, 3)])
def test_a_variance_of_ddof_cells_is_empty(ddof, empties):
    x, options = np.float32([1, 2, 4]), {"axes": 0, "ddof": ddof, "empty_value": -1}
    for weights in (None, 1):
        y = jaxpool.var_pool(x, 3, 1, "CAUSAL", **options, weights=weights)
        assert (y == -1).tolist() == [i < empties for i in range(3)]


def test_a_traced_empty_value_has_a_gradient():
    def total(value):
        return jaxpool.median_pool(X, 2, axes=1, where=MASK, min_count=2, empty_value=value).sum()

    assert jax.grad(total)(np.float32(0)) == 5


@pytest.mark.parametrize("name", POOLS)
def test_a_bad_min_count(name):
    for value, error in [(0, ValueError), (2**31, ValueError), (2.0, TypeError), (True, TypeError)]:
        with refused(error, "min_count", value):
            call(name, min_count=value)
    with refused(TypeError, "min_count", "static_argnames"):
        jax.jit(lambda count: call(name, min_count=count))(2)


@pytest.mark.parametrize("name", ["global_avg_pool", "global_max_pool"])
def test_keepdims(name):
    assert jax.eval_shape(lambda: call(name, keepdims=True)).shape == (2, 3, 1, 1)
    with refused(TypeError, "keepdims"):
        jax.eval_shape(lambda: call(name, keepdims="yes"))
