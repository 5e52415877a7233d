"""`output_shape` gives the shape that pooling gives, in plain Python."""

import itertools

import numpy as np
import pytest
from hypothesis import given

from jaxpool import output_shape
from tests.support import oracle, sampling

PADDINGS = [0, 1, 4, [(0, 2)], [(3, 0)], "VALID", "SAME", "SAME_LOWER", "CAUSAL"]


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_every_small_window_on_one_axis(padding, ceil_mode):
    for length, size, stride, dilation in itertools.product(range(1, 9), *[range(1, 5)] * 3):
        arguments = (length,), size, stride, padding
        options = {"axes": 0, "dilation": dilation, "ceil_mode": ceil_mode}
        expected = oracle.output_shape(*arguments, **options)
        if expected == (0,):
            with pytest.raises(ValueError, match="kernel_size"):
                output_shape(*arguments, **options)
        else:
            assert output_shape(*arguments, **options) == expected, (arguments, options)


@pytest.mark.parametrize("family", sampling.FAMILIES)
@given(seed=sampling.SEEDS)
def test_any_axes(family, seed):
    rng = sampling.generator(family, seed)
    for _ in range(20):
        shape, options = sampling.fixed_window(rng, sampling.FAMILIES[family])
        assert output_shape(shape, **options) == oracle.output_shape(shape, **options), options


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ((2,), (0, 5, 5)),
        (((2, 5), ()), (0, 5, 2)),
        (([3], [1], (1, 2)), (0, 10, 12)),
        ((3, 1, [(1, 2)]), (0, 11, 11)),
        ((3, 1, [0, (1, 2)]), (0, 8, 11)),
        ((3, 4, "same"), (0, 3, 3)),
    ],
)
def test_spellings_of_a_window(window, expected):
    assert output_shape((0, 10, 10), *window, axes=(1, 2)) == expected


def test_the_result_is_a_tuple_of_python_ints():
    shape = output_shape([np.int64(2), np.uint8(200)], np.uint8(3), 1, np.uint8(100), axes=-1)
    assert shape == (2, 398)
    assert [type(length) for length in shape] == [int, int]
