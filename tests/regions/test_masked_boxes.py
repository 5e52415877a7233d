"""A box that `where` leaves out gives zeros and no gradient, whatever its corners."""

import jax
import numpy as np
import pytest

import jaxpool
from tests.support import oracle, sampling
from tests.support.agreement import assert_equal
from tests.support.refusals import refused
from tests.support.steps import assert_answers, with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")
X = sampling.distinct(sampling.generator("masked boxes"), (2, 2, 5, 6))
X[:, :, 0, 0] = np.nan  # no box that is kept reads this
BOXES = np.float32([[[2, 2, 5, 4], [np.nan, 0, np.inf, 1]], [[0, 0, 3e38, 3e38], [1, 2, 3, 4]]])
KEPT = np.eye(2, dtype=bool)


@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
def test_traced_boxes_of_each_image(name):
    step = jax.jit(with_gradient(lambda x, b, kept: getattr(jaxpool, name)(x, b, 2, where=kept)))
    assert_answers(step(X, BOXES, KEPT), getattr(oracle, name)(X, BOXES, 2, where=KEPT))


def test_every_form_of_concrete_boxes():
    def pool(boxes, where):
        return jaxpool.multiscale_roi_align([X], boxes, 2, [1], where=where).reshape(4, 2, 2, 2)

    expected, numbered = pool(BOXES, KEPT), np.column_stack([[0, 7, 0.5, 1], BOXES.reshape(4, 4)])
    assert [bool(np.any(each)) for each in expected] == KEPT.ravel().tolist()
    assert_equal(pool(numbered, KEPT.ravel()), expected)
    assert_equal(pool([*BOXES], [*KEPT]), expected)
    assert_equal(jax.jit(lambda where: pool([*BOXES], where))(KEPT.ravel()), expected)
    with refused(ValueError, "boxes", "finite"):
        pool(BOXES, ~KEPT)


@pytest.mark.parametrize("boxes", [BOXES, [*BOXES]], ids=["array", "list"])
def test_a_bad_mask(boxes):
    for where in (KEPT[0], [KEPT[0]], [KEPT[0], KEPT], [KEPT[0], None], np.int32(KEPT)):
        with refused((TypeError, ValueError), "where"):
            jaxpool.roi_pool(X, boxes, 2, where=where)


def test_splitting_a_mask_among_images_transfers_nothing():
    x, boxes, kept = jax.device_put((X, [*BOXES], KEPT.ravel()))
    with jax.transfer_guard("disallow"):
        assert jaxpool.roi_pool(x, boxes, 2, where=kept).shape == (4, 2, 2, 2)
