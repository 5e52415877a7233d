"""The kernels of `roi_align` and `roi_pool`."""

import functools

import jax
import numpy as np
import pytest

import jaxpool
from tests.backends.native.comparing import EXAMPLES, assert_routes_agree, refused, training
from tests.support import sampling
from tests.support.agreement import assert_close, assert_equal

# Channels, whether they come last, and how many boxes. Many boxes make the kernels move channels.
LAYOUTS = [(85, True, 20), (1, False, 20), (21, False, 40), (5, True, 3), (11, False, 1)]


@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
@pytest.mark.parametrize(("channels", "channels_last", "count"), LAYOUTS[: EXAMPLES + 1])
def test_boxes_of_any_size_on_and_off_the_map(name, channels, channels_last, count):
    rng, maps = sampling.generator(name, channels), (2, 19, 41)
    shape = (*maps, channels) if channels_last else (maps[0], channels, *maps[1:])

    def step(x, boxes):
        pool = functools.partial(getattr(jaxpool, name), channels_last=channels_last)
        return training(lambda x: pool(x, boxes, (2, 3)), False)(x)

    x, boxes = sampling.distinct(rng, shape), sampling.boxes(rng, (count, 5), maps, mistakes=True)
    check = assert_equal if name == "roi_pool" else assert_close
    others = [sampling.with_nan(rng, shape, "float32")] * (name == "roi_pool")
    assert_routes_agree(step, x, boxes, check=check, again=others)


def _maxima(box=(0, 2, 3, 1), edges=(0, 2, 0, 3), sizes=(1, 1, 1), job=2, result=(1, 1)):
    """Pools one box of a map of 2x3. `box` is a `PlacedBox`, and `edges` are those of its bin."""
    call = jax.ffi.ffi_call("jaxpool_regions", jax.ShapeDtypeStruct(result, np.float32))
    arrays = np.int32([[box]]), np.int32(edges), np.float32([[1, 5, 2, 6, 4, 3]])
    numbers = {"instruction_set": np.int64(0), "sizes": np.int64(sizes), "job": np.int64(job)}
    return call(*arrays, channels_last=True, **numbers).item()


def test_numbers_that_lead_off_the_map_read_nothing_there():
    assert _maxima() == _maxima(edges=(-(2**31), 2**31 - 1) * 2) == 6
    for box in [(1, 2, 3, 1), (-1, 2, 3, 1), (0, -2, -3, 1), (0, 2**16, 2**16, 1)]:
        assert _maxima(box=box) == 0


@pytest.mark.parametrize(
    "change",
    [
        {"box": (0, 2, 3)},
        {"edges": (0, 2, 0)},
        {"sizes": (1, 1)},
        {"sizes": (1, 1, 4)},
        {"job": 4},
        {"job": 0},
        {"result": (1, 2)},
    ],
    ids=str,
)
def test_a_call_for_regions_that_does_not_fit_its_buffers_is_refused(change):
    with refused():
        _maxima(**change)
