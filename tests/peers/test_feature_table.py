"""The cells of the README's feature table that depend on behaviour, not on a missing name.

When a peer gains a feature, a test here fails, and the table needs the new answer.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxpool

RAMP = np.arange(5, dtype=np.float32)[None]


@pytest.fixture(autouse=True)
def default_promotion():
    """Runs the peers under the settings that their users have."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def equinox():
    return pytest.importorskip("equinox.nn")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["flax", "equinox"])
def peer_pool(request):
    """Returns a JAX peer's "max" or "avg" of a whole matrix."""
    if request.param == "flax":
        linen = pytest.importorskip("flax.linen")
        return lambda kind, x: getattr(linen, f"{kind}_pool")(x[..., None], x.shape).squeeze()
    layers = request.getfixturevalue("equinox")
    return lambda kind, x: getattr(layers, f"{kind.title()}Pool2d")(x.shape)(x[None]).squeeze()


def test_equinoxs_ceil_mode_raises_where_torch_drops_a_window(equinox):
    with pytest.raises(RuntimeError, match="Paddings"):
        equinox.MaxPool1d(2, 2, 1, use_ceil=True)(RAMP)
    assert_array_equal(jaxpool.max_pool1d(RAMP, 2, 2, 1, ceil_mode=True), [[0, 2, 4]])


def test_equinoxs_ceil_mode_counts_the_overhang(equinox):
    assert_allclose(equinox.AvgPool1d(2, 2, use_ceil=True)(RAMP), [[0.5, 2.5, 2]])
    assert_allclose(jaxpool.avg_pool1d(RAMP, 2, 2, ceil_mode=True), [[0.5, 2.5, 4]])


def test_equinoxs_adaptive_bins_are_not_torchs(equinox):
    assert_allclose(equinox.AdaptiveAvgPool1d(3)(RAMP), [[0.5, 2.5, 4]])
    assert_allclose(jaxpool.adaptive_avg_pool1d(RAMP, 3), [[0.5, 2, 3.5]], rtol=1e-6)


def test_jax_peers_wrap_around_in_an_integer_average(peer_pool):
    x = jnp.array([[200, 210], [220, 230]], jnp.uint8)
    assert peer_pool("max", x) == 230
    assert peer_pool("avg", x) == 23
    assert jaxpool.avg_pool(x, 2, axes=(0, 1)) == 215


def test_torch_averages_no_integer_but_int64(torch):
    x = torch.ones((1, 2, 2), dtype=torch.uint8)
    assert torch.nn.functional.max_pool2d(x, 2).item() == 1
    with pytest.raises(RuntimeError, match="not implemented"):
        torch.nn.functional.avg_pool2d(x, 2)


def test_jax_peers_sum_half_precision_in_half_precision(peer_pool):
    x = jnp.ones((32, 32), jnp.bfloat16)
    assert peer_pool("avg", x) < 1
    assert jaxpool.avg_pool(x, 32, axes=(0, 1)) == 1


def test_torch_sums_half_precision_in_float32_but_not_everywhere(torch):
    x = torch.ones((1, 32, 32), dtype=torch.bfloat16)
    assert torch.nn.functional.avg_pool2d(x, 32).item() == 1
    assert torch.nn.functional.adaptive_avg_pool3d(x.expand(1, 2, 32, 32), (2, 1, 1)).max() < 1


def test_jax_peers_have_forward_mode(peer_pool):
    assert jax.jvp(lambda x: peer_pool("max", x), (RAMP,), (RAMP,))[1] == 4
    assert jax.jvp(lambda x: jaxpool.max_pool(x, 5, axes=1), (RAMP,), (RAMP,))[1] == 4
