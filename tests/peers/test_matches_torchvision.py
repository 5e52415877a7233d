"""Regions get the answers and gradients that were recorded from torchvision."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.peers import recorded
from tests.support.steps import quickly

pytestmark = pytest.mark.usefixtures("unoptimized")
INPUTS, ANSWERS = recorded.load("torchvision")
FINE, COARSE, TIES, BOXES = INPUTS.values()


def assert_recorded(name, function, *maps):
    @quickly
    def step(boxes, *maps):
        values, pullback = jax.vjp(lambda *maps: function(boxes, *maps), *maps)
        return values, *pullback(values)

    for ours, theirs in zip(step(BOXES, *maps), ANSWERS[name], strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align(ratio, aligned):
    def pool(boxes, x):
        return jaxpool.roi_align(x, boxes, (2, 3), 0.3, ratio, aligned)

    assert_recorded(f"align {ratio} {aligned}", pool, FINE)


def test_roi_pool():
    assert_recorded("pool", lambda boxes, x: jaxpool.roi_pool(x, boxes, (2, 3), 0.3), TIES)


def test_multiscale_roi_align():
    def pool(boxes, *maps):
        lists, options = [boxes[:8:2, 1:], boxes[1:8:2, 1:]], {"canonical_scale": 16}
        return jaxpool.multiscale_roi_align(
            maps, lists, 2, (1 / 4, 1 / 8), canonical_level=3, **options
        )

    assert all(np.any(gradient) for gradient in ANSWERS["multiscale"][1:])
    assert_recorded("multiscale", pool, FINE, COARSE)


def test_only_ours_lets_nan_win():
    ours = jaxpool.roi_pool(np.float32([[[[5, np.nan, 2]]]]), np.float32([[0, 0, 0, 2, 0]]), 1)
    assert np.isnan(ours.item())
    assert ANSWERS["pool of nan"][0].item() == 5


def test_only_ours_keeps_a_wide_bin_within_its_box():
    x = np.arange(60, dtype=np.float32).reshape(1, 1, 1, -1)
    assert jaxpool.roi_pool(x, np.float32([[0, 0, 0, 56, 0]]), (1, 7)).max() == 56
    assert ANSWERS["pool of 57"][0].max() == 57


def test_only_ours_leaves_out_a_nan_that_has_no_weight():
    x, boxes = np.float32([[[[5, np.nan]]]]), np.float32([[0, 0, 0, 1, 1]])
    assert jaxpool.roi_align(x, boxes, 1, aligned=True).item() == 5
    assert np.isnan(ANSWERS["align beside nan"][0].item())
