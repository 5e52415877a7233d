"""What holds for all statistics, at every magnitude. NumPy in float64 is the peer."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_equal
from tests.support.steps import with_gradient


def power_mean(windows, p):
    peak = windows.max(-1) if p > 0 else windows.min(-1)
    return peak * np.mean((windows / peak[..., None]) ** p, -1) ** (1 / p)


def gem(p):
    return functools.partial(jaxpool.gem_pool, p=p, eps=0), functools.partial(power_mean, p=p)


def lp(p):
    def peer(windows):
        return power_mean(windows, p) * windows.shape[-1] ** (1 / p)

    return functools.partial(jaxpool.lp_pool, p=p), peer


def runs_near(levels, spread):
    """Returns runs of 40 cells, each near one of the `levels`."""
    noise = sampling.generator("runs").random((len(levels), 40))
    return np.float32(np.array(levels)[:, None] * (1 + spread * noise)).ravel()


MAGNITUDES = runs_near([1e-30, 1e30, 1, 1e-12, 1e36, 1e-35], 3)
OFFSETS = runs_near([1e6, 3, -1e4, 1e15, 1e-8], 1e-6)
PEERS = {
    "var": (jaxpool.var_pool, functools.partial(np.var, axis=-1), OFFSETS),
    "std": (jaxpool.std_pool, functools.partial(np.std, axis=-1), np.append(OFFSETS, MAGNITUDES)),
    "logsumexp": (
        jaxpool.logsumexp_pool,
        functools.partial(special.logsumexp, axis=-1),
        runs_near([-1e4, 20, 1e30, -300, -1e38, 90], 0.3),
    ),
    **{f"lp_{p}": (*lp(p), MAGNITUDES) for p in (2, 2.5, 2000)},
    **{f"gem_{p}": (*gem(p), MAGNITUDES) for p in (3, 0.01, 70.5)},
}


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("size", [3, 19])
def test_no_window_suffers_from_a_distant_neighbour(name, size):
    pool, peer, x = PEERS[name]
    expected = peer(sliding_window_view(x.astype(float), size))
    np.testing.assert_allclose(
        pool(x, size, 1, axes=0), expected, 3e-5 if name == "gem_0.01" else 3e-6
    )


@pytest.mark.parametrize(
    ("name", "options", "peer"),
    [
        ("std_pool", {}, "std"),
        ("logsumexp_pool", {}, "logsumexp"),
        ("lp_pool", {"p": 2.5}, "lp_2.5"),
        ("gem_pool", {"p": 3, "eps": 0}, "gem_3"),
    ],
)
def test_no_gradient_suffers_from_a_distant_neighbour(name, options, peer):
    x, window = PEERS[peer][2], {"kernel_size": 19, "stride": 2, "padding": 4, "axes": 0}
    expected = getattr(oracle, name)(x, **window, **options)
    values, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, **window, **options), x)
    ones = np.ones(values.shape, np.float32)
    np.testing.assert_allclose(pullback(ones)[0], expected.vjp(ones), 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["lp_pool", "var_pool", "logsumexp_pool"])
def test_a_gradient_for_a_gpu_scatters_nothing(name):
    options = {"axes": 0} | ({"p": 2} if name == "lp_pool" else {})
    step = with_gradient(lambda x: getattr(jaxpool, name)(x, 200, 100, 150, **options))
    program = jax.jit(step).trace(np.ones(16, np.float32)).lower(lowering_platforms=("cuda",))
    assert "stablehlo.scatter" not in program.as_text()


@pytest.mark.parametrize(
    "name", ["var_pool", "std_pool", "median_pool", "logsumexp_pool", "gem_pool", "blur_pool"]
)
def test_nan_and_infinity_reach_only_the_windows_that_hold_them(name):
    x = np.float32([1, 2, 4, nan, 3, 1, 2, 5, inf, 1, 3, 2, 7, -inf, 2, 1, 4, 3])
    expected = getattr(oracle, name)(x, 2, 1, 0, axes=0)
    is_clean = np.isfinite(sliding_window_view(x, 2)).all(1)
    values, pullback = jax.vjp(lambda x: getattr(jaxpool, name)(x, 2, 1, 0, axes=0), x)
    np.testing.assert_allclose(values, expected.values, 1e-6)
    ones, far = (
        np.ones(is_clean.shape, np.float32),
        np.flatnonzero(is_clean[1:] & is_clean[:-1]) + 1,
    )
    np.testing.assert_allclose(
        np.asarray(pullback(ones)[0])[far], expected.vjp(ones)[far], 1e-5, 1e-6
    )


@pytest.mark.parametrize("window", [(None,), (4,), (3, 1)], ids=["global", "apart", "overlapping"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("logsumexp_pool", {}), ("var_pool", {}), ("std_pool", {}), ("gem_pool", {"p": 1e9})],
)
def test_a_product_is_rounded_before_it_is_pooled(name, options, window):
    def pool(x):
        return getattr(jaxpool, name)(x, *window, axes=0, **options)

    @jax.jit
    def step(x, factor):
        values, pullback = jax.vjp(pool, x * factor)
        tangent = jnp.cumsum(jnp.ones_like(x), 0)
        return values, pullback(jnp.ones_like(values)), jax.jvp(pool, (x * factor,), (tangent,))

    x, factor = np.tile(np.float32([-1e10, 3.3e7, 1e10]), (8, 1)), np.float32(0.3)
    jax.tree.map(assert_equal, step(x, factor), step(x * factor, np.float32(1)))


@pytest.mark.parametrize(
    ("pool", "peer"),
    [lp(1), gem(2.5), *(PEERS[name][:2] for name in ("var", "std", "logsumexp"))],
    ids=["lp", "gem", "var", "std", "logsumexp"],
)
def test_a_long_window_of_symbolic_length_keeps_its_digits(pool, peer):
    x = np.tile(np.float32([0.1, 0.7]), (3, 2**17))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("3, n"), "f4")
    program = jax.export.export(jax.jit(lambda x: pool(x, kernel_size=None, axes=1)))(shape)
    np.testing.assert_allclose(program.call(x)[:, 0], peer(np.float64(x)), 2e-6)
