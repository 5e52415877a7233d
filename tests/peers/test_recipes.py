"""Each of the manual's recipes gives what its peer does, with its gradient if the peer has one."""

import ast
import types

import jax
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.stats
from numpy.testing import assert_array_equal

from tests.support import sampling
from tests.support.agreement import assert_close
from tests.support.pages import ROOT, code_in

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.fixture
def recipes():
    """Returns the page's functions, which run under the settings that users have."""
    tree, module = ast.parse(code_in(ROOT / "docs/recipes.md")), types.ModuleType("recipes")
    tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.FunctionDef)]
    exec(compile(tree, "recipes.md", "exec"), vars(module))
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield module


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def normal(*shape):
    return sampling.generator("recipes", *shape).normal(size=shape).astype(np.float32)


def assert_matches_torch(torch, ours, theirs, *arrays):
    """Compares the values, and the gradient in each of `arrays`. torch runs in float64."""
    tensors = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    expected = theirs(*tensors)
    cotangent = normal(*expected.shape)
    expected.backward(torch.tensor(cotangent))

    @jax.jit
    def step(*arrays):
        values, pullback = jax.vjp(ours, *arrays)
        return values, *pullback(cotangent)

    wanted = [expected.detach(), *(tensor.grad for tensor in tensors)]
    for actual, each in zip(step(*arrays), wanted, strict=True):
        assert_close(actual, each.numpy())


@pytest.mark.parametrize("min_periods", [1, 4])
def test_a_trailing_mean_and_std_are_those_of_pandas(recipes, min_periods):
    prices = 1000 + normal(200, 3)
    prices[normal(200, 3) > 0.2] = np.nan
    peer = pytest.importorskip("pandas").DataFrame(prices.astype(float)).rolling(7, min_periods)
    mean, std = recipes.rolling(prices, 7, min_periods)
    assert_close(mean, peer.mean())
    assert_close(std, peer.std())


def test_coarsening_is_xarrays_weighted_mean(recipes):
    xarray, field = pytest.importorskip("xarray"), 280 + normal(2, 12, 16)
    field[field > 280.5], field[0, :4, :4], latitudes = np.nan, np.nan, np.linspace(-82, 82, 12)
    blocks = xarray.DataArray(field, {"lat": latitudes}, ("time", "lat", "lon")).coarsen(
        lat=4, lon=4
    )
    blocks = blocks.construct(lat=("y", "row"), lon=("x", "column"))
    expected = blocks.weighted(np.cos(np.deg2rad(blocks.lat))).mean(("row", "column"))
    assert_close(recipes.coarsen(field, latitudes, 4), expected)


@pytest.mark.parametrize("channels", [1, 5])
def test_attentive_statistics_are_those_written_in_torch(recipes, torch, channels):
    valid = np.arange(9) < np.array([[9], [4]])

    def theirs(frames, scores):
        attention = scores.masked_fill(~torch.tensor(valid)[..., None], -np.inf).softmax(1)
        mean = (attention * frames).sum(1)
        return torch.cat([mean, (attention * (frames - mean[:, None]) ** 2).sum(1).sqrt()], 1)

    def ours(frames, scores):
        return recipes.attentive_statistics(frames, scores, valid)

    assert_matches_torch(torch, ours, theirs, normal(2, 9, 5), normal(2, 9, channels))


def test_a_mean_of_tokens_is_that_written_in_torch(recipes, torch):
    mask = np.int64(np.arange(6) < np.array([[6], [2], [0]]))

    def theirs(tokens):
        weights = torch.tensor(mask)[..., None]
        return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1)

    assert_matches_torch(torch, lambda x: recipes.mean_of_tokens(x, mask), theirs, normal(3, 6, 4))


def test_graph_attention_is_torchs_dense_attention(recipes, torch):
    is_edge = (normal(7, 7) > 0.3) | np.eye(7, dtype=bool)
    receivers, senders = (np.append(each, [-1, -1]) for each in is_edge.nonzero())

    def theirs(nodes, sending, receiving):
        scores = (nodes * receiving).sum(-1)[:, None] + (nodes * sending).sum(-1)
        scores = torch.nn.functional.leaky_relu(scores, 0.2)
        attention = scores.masked_fill(~torch.tensor(is_edge)[..., None], -np.inf).softmax(1)
        return torch.einsum("rsh,shf->rhf", attention, nodes)

    def ours(nodes, *parameters):
        return recipes.graph_attention(nodes, senders, receivers, *parameters)

    assert_matches_torch(torch, ours, theirs, normal(7, 2, 3), *normal(2, 2, 3))


def test_ssim_is_that_of_scikit_image(recipes):
    peer = pytest.importorskip("skimage.metrics").structural_similarity
    clean, noise = normal(2, 30, 40) / 8 + 0.5
    noisy, options = (clean + noise) / 2, {"gaussian_weights": True, "use_sample_covariance": False}
    expected = peer(clean.astype(float), noisy.astype(float), data_range=1, **options)
    assert_close(jax.jit(recipes.ssim)(clean, noisy), expected)


def test_a_disk_and_a_structuring_element_are_scipys(recipes):
    image, squares = normal(9, 11), np.hypot(*np.ogrid[-2:3, -2:3]).astype(np.float32) ** 2
    for structure in (0 * squares, -squares / 4):
        expected = scipy.ndimage.grey_dilation(
            image, footprint=squares <= 4, structure=structure, mode="constant", cval=-np.inf
        )
        assert_close(recipes.disk_dilation(image, 2, structure), expected)


def test_the_mode_the_top_values_and_a_correlation_are_scipys(recipes):
    labels, template = np.int32(normal(9, 12) * 1.5), np.int32(normal(2, 3) * 3)
    blocks = labels.reshape(3, 3, 4, 3).swapaxes(1, 2).reshape(3, 4, 9)
    assert_array_equal(recipes.mode_pool(labels, 3), scipy.stats.mode(blocks, -1).mode)
    assert_array_equal(recipes.top_k_pool(labels, 3, 2), -np.sort(-blocks)[..., :2])
    expected = scipy.signal.correlate2d(labels, template, "valid")
    assert_array_equal(recipes.correlation(labels, template), expected)


def test_corner_pooling_is_torchs_cummax(recipes, torch):
    def theirs(x):
        return sum(x.flip(axis).cummax(axis).values.flip(axis) for axis in (1, 2))

    assert_matches_torch(torch, recipes.top_left_pool, theirs, normal(2, 6, 20, 3))
