"""The kernels of whole axes, and of long rolling windows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.backends.native.comparing import (
    EXAMPLES,
    assert_routes_agree,
    compiled,
    on,
    refused,
    training,
)
from tests.support import routes, sampling
from tests.support.agreement import assert_close

SUMS = {"sum_pool": {}, "avg_pool": {}, "var_pool": {"ddof": 1}, "std_pool": {}}
POOLS = SUMS | {"max_pool": {}, "min_pool": {}, "logsumexp_pool": {}, "lp_pool": {"p": 2}}
POOLS |= {"gem_pool": {"p": 3}}


def _close(actual, expected, what):
    assert_close(actual, expected, what, expected.dtype.name)


def _mask(rng, shape):
    """Returns a mask with a long gap, so that some windows are empty."""
    mask = rng.random(shape) < 0.8
    mask.flat[: mask.size // 3] = False
    return mask


def _assert_pool_agrees(rng, name, shape, mask_shape, *window, **options):
    def step(x, mask):
        pool = functools.partial(getattr(jaxpool, name), axes=1, where=mask, **options)
        if name in ("max_pool", "min_pool"):
            return pool(x, *window), training(lambda x, **more: pool(x, *window, **more), True)(x)
        pushed = jax.jvp(lambda x: pool(x, *window), (x,), (jnp.cos(x),))
        return pool(x, *window), pushed, training(lambda x: pool(x, *window), False)(x)

    x, mask = sampling.distinct(rng, shape), mask_shape and _mask(rng, mask_shape)
    others = [sampling.ties(rng, shape, "float32")]
    if mask_shape:
        others.append(np.where(mask, x, np.float32(np.nan)))
    assert_routes_agree(step, x, mask, check=_close, again=others)


# Planes, a length and channels; then the shape of the mask.
WHOLE_AXES = [
    ((37, 49, 1), (37, 49, 1)),
    ((3, 29, 45), (3, 29, 1)),
    ((5, 2100, 1), (1, 2100, 1)),
    ((1, 19, 2100), (1, 19, 2100)),
]


@pytest.mark.parametrize("name", sorted(POOLS.keys() - {"sum_pool"}))  # that one is plain JAX
@pytest.mark.parametrize("turn", range(min(EXAMPLES, len(WHOLE_AXES))))
def test_a_whole_axis(name, turn):
    shapes = WHOLE_AXES[(turn + 2 * list(POOLS).index(name)) % len(WHOLE_AXES)]
    _assert_pool_agrees(sampling.generator(name, turn), name, *shapes, None, **POOLS[name])


@pytest.mark.parametrize("name", [name for name in POOLS if name not in ("sum_pool", "avg_pool")])
def test_a_long_whole_axis_without_a_mask(name):
    _assert_pool_agrees(sampling.generator(name), name, (5, 1100, 1), None, None, **POOLS[name])


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((8, 49, 32), "search"), ((8, 2000, 1), "summaries"), ((2, 100_000, 32), "summaries")],
    ids=str,
)
def test_the_search_of_a_whole_axis_has_a_kernel_at_any_length(shape, kernel):
    pool = functools.partial(jaxpool.global_max_pool, axes=1, return_indices=True)
    assert f"@jaxpool_{kernel}" in jax.jit(pool).lower(jnp.zeros(shape)).as_text()


# The same, then a kernel size and its padding.
ROLLING = [
    ((3, 1300, 1), (3, 1300, 1), 70, "CAUSAL"),
    ((2, 90, 21), (2, 90, 21), 12, [(20, 3)]),
    ((1, 5000, 1), None, 600, 0),
    ((2, 2700, 3), (1, 2700, 1), 33, "SAME"),
]


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("turn", range(min(EXAMPLES, len(ROLLING))))
def test_rolling_windows(name, turn):
    *shapes, size, padding = ROLLING[(turn + list(SUMS).index(name)) % len(ROLLING)]
    rng, options = sampling.generator(name, turn), SUMS[name] | {"min_count": size // 2}
    _assert_pool_agrees(rng, name, *shapes, size, 1, padding, empty_value=-1, **options)


@pytest.mark.parametrize("shape", [(70, 40, 1), (2, 40, 35)], ids=str)
def test_special_values_of_a_whole_axis_or_a_rolling_window(shape):
    def step(x, mask):
        options = {"axes": 1, "where": mask}
        whole = [getattr(jaxpool, name)(x, None, **options, **POOLS[name]) for name in POOLS]
        rolling = [getattr(jaxpool, name)(x, 12, 1, 3, **options, **SUMS[name]) for name in SUMS]
        return whole, rolling, jaxpool.max_pool(x, None, return_indices=True, **options)

    rng = sampling.generator(shape)
    special = [np.nan, np.inf, -np.inf, np.uint32(2**32 - 1).view(np.float32)]
    x = sampling.sprinkle(rng, sampling.ties(rng, shape, "float32"), special, 0.03)
    others = [kind(rng, shape, "float32") for kind in (sampling.lowest, sampling.highest)]
    assert_routes_agree(step, x, _mask(rng, shape), check=_close, again=others)


@pytest.mark.parametrize("shape", [(5, 300, 1), (1, 300, 17)], ids=str)
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_small_spread_about_a_large_mean_keeps_its_digits(shape, scale):
    x = np.float32(scale * (1e4 + sampling.generator(shape).normal(size=shape)))
    x[:, 0] *= 1000  # a window that no longer holds this cell must not feel it
    for size in (100, 300):
        windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), size, 1)
        actual = on(
            None, functools.partial(jaxpool.std_pool, kernel_size=size, stride=1, axes=1), x
        )
        np.testing.assert_allclose(actual, windows.std(-1), 5e-7)


def test_a_log_sum_exp_keeps_its_digits_near_zero_and_far_from_it():
    x = np.float32(np.linspace(-80, 0, 4000))[:, None].repeat(50, 1)
    x[:, 0] = 0
    actual = on(None, functools.partial(jaxpool.logsumexp_pool, kernel_size=None, axes=1), x)
    np.testing.assert_allclose(actual[:, 0], np.log1p(49 * np.exp(np.float64(x[:, 1]))), 5e-7)


@pytest.mark.parametrize("p", range(1, 8))
def test_a_norm_is_right_to_its_last_digit_at_any_magnitude(p):
    cells = np.float32(np.geomspace(1e-37, 1.7e38, 5000))[:, None]
    pool = functools.partial(jaxpool.lp_pool, kernel_size=None, p=p, axes=1)
    for name in routes.native_status().instruction_sets:
        norm = compiled(name, pool, cells.repeat(16, 1))
        np.testing.assert_array_equal(norm(cells * (np.arange(16) < 1)), cells)
        expected = np.float64(cells) * 2 ** (1 / p)
        np.testing.assert_allclose(norm(cells * (np.arange(16) < 2)), expected, 6e-8)


def test_a_ddof_that_rounds_to_the_count_leaves_no_variance():
    pool = functools.partial(jaxpool.var_pool, kernel_size=None, axes=1, ddof=16 - 1e-7)
    assert not np.any(on(None, pool, sampling.distinct(sampling.generator(), (4, 16))))


@pytest.mark.parametrize(
    "change",
    [
        {"window": [20]},
        {"window": [0, 0]},
        {"kind": 9},
        {"kind": 0, "window": [5, 0]},
        {"power": 0},
        {"result": (2, 1, 1)},
        {"masks": [np.ones((2, 20, 1), bool)]},
        {"masks": [np.ones((3, 19, 1), bool)]},
        {"masks": [np.ones((3, 20, 2), bool)]},
        {"masks": [np.ones((3, 20, 1), np.int8)]},
    ],
    ids=str,
)
def test_a_call_for_summaries_that_does_not_fit_its_buffers_is_refused(change):
    def sums(window=(20, 0), kind=2, power=1, result=(3, 1, 1), masks=()):
        numbers = {"instruction_set": 0, "window": window, "kind": kind, "power": power}
        attributes = {name: np.int64(value) for name, value in numbers.items()}
        attributes |= {"ddof": np.float64(0), "floor": np.float64(0), "counts_padding": False}
        call = jax.ffi.ffi_call("jaxpool_summaries", jax.ShapeDtypeStruct(result, np.float32))
        return call(np.ones((3, 20, 1), np.float32), *masks, **attributes).ravel().tolist()

    assert sums() == [20, 20, 20]
    with refused():
        sums(**change)


@pytest.mark.parametrize("change", [{"window": [3]}, {"least": 0}, {"result": (2, 3, 1)}], ids=str)
def test_a_call_for_presence_that_does_not_fit_its_buffers_is_refused(change):
    def presence(window=(3, 0), least=2, result=(1, 3, 1)):
        call = jax.ffi.ffi_call("jaxpool_presence", jax.ShapeDtypeStruct(result, bool))
        mask = np.array([1, 0, 1, 0, 0], bool).reshape(1, 5, 1)
        return call(mask, window=np.int64(window), least=np.int64(least)).ravel().tolist()

    assert presence() == [True, False, False]
    with refused():
        presence(**change)
