"""`median_pool` with ties and extreme values, in short windows and long ones."""

import functools

import jax
import numpy as np
import pytest
from numpy import inf, nan
from scipy import ndimage

import jaxpool
from tests.statistics.one_window import LARGEST, close, whole
from tests.support import oracle, sampling
from tests.support.agreement import assert_agrees, assert_equal
from tests.support.compiling import UNOPTIMIZED
from tests.support.steps import assert_answers, quickly, with_gradient


@pytest.mark.parametrize("padding", [0, 60], ids=["short", "long"])
def test_a_median_at_its_edges(padding):
    def median(cells):
        mask = np.arange(len(cells) + padding) < len(cells)
        value, gradient = whole("median_pool", cells + [nan] * padding, where=mask)
        return value, gradient[: len(cells)]

    assert median([LARGEST, 0, LARGEST, inf]) == (LARGEST, [0.5, 0, 0.5, 0])
    assert median([0, -0.0, 0, 0]) == (0, [0, 0.5, 0.5, 0])
    assert median([5, 1, 5, 5]) == (5, [0.5, 0, 0.5, 0])
    assert median([-inf, -inf, -inf, 3]) == (-inf, [0, 0.5, 0.5, 0])
    assert median([1, 2, 3, -nan]) == (close(nan), [0, 0, 0, 0])


def test_the_median_of_integers_does_not_overflow():
    x = np.int32([2**31 - 1, 2**31 - 1, -(2**31), 2**31 - 1, -4, -1])
    assert jaxpool.median_pool(x, 2, axes=0).tolist() == [2.0**31, -0.5, -2.5]


def test_a_long_median_equals_scipys_and_takes_little_scratch():
    x = sampling.distinct(sampling.generator("long"), (3000,))
    pool = functools.partial(
        jaxpool.median_pool, kernel_size=501, stride=1, padding="SAME", axes=0, boundary="edge"
    )
    step = jax.jit(with_gradient(pool)).lower(x).compile(UNOPTIMIZED)
    assert_equal(step(x)[0], ndimage.median_filter(x, 501, mode="nearest"))
    assert step.memory_analysis().temp_size_in_bytes <= 16 * x.nbytes


@pytest.mark.usefixtures("unoptimized")
@pytest.mark.parametrize("stride", [1, 4])
def test_a_long_median_with_dilation(stride):
    rng = sampling.generator("dilated")
    options = {"kernel_size": 52, "stride": stride, "padding": "CAUSAL", "axes": 0, "dilation": 6}
    assert_agrees("median_pool", options, [sampling.ties(rng, (400,), "float32")], rng, None)


def test_a_long_median_has_a_gradient_for_a_symbolic_length():
    step = jax.jit(with_gradient(lambda x: jaxpool.median_pool(x, 61, 2, "SAME", axes=0)))
    program = jax.export.export(step)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f4"))
    x = sampling.distinct(sampling.generator("symbolic"), (70,))
    assert_answers(quickly(program.call)(x), oracle.median_pool(x, 61, 2, "SAME", axes=0))
    image = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, w"), "f4")
    with pytest.raises(ValueError, match="concrete length"):
        jax.export.export(jax.jit(lambda x: jaxpool.median_pool(x, 9, 1, "SAME", axes=(0, 1))))(
            image
        )
