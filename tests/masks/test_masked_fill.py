"""`masked_fill` broadcasts, keeps the dtype, refuses what it cannot hold, and differentiates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import float32, inf, nan

import jaxpool
from jaxpool import masked_fill
from tests.support.agreement import assert_equal

MASK = np.array([True, False, True])


@pytest.mark.parametrize(
    ("x_shape", "mask_shape"),
    [((2, 3), (3,)), ((3,), (2, 3)), ((2, 1), (1, 3)), ((), (3,)), ((3,), ()), ((0, 3), (3,))],
)
def test_x_and_mask_broadcast_against_each_other(x_shape, mask_shape):
    x = np.arange(np.prod(x_shape), dtype=float32).reshape(x_shape)
    mask = (np.arange(np.prod(mask_shape)) % 2 == 0).reshape(mask_shape)
    assert_equal(masked_fill(x, mask, -1), np.where(mask, float32(-1), x))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", -inf),
        ("float32", nan),
        ("float32", 2**40),
        ("float16", 0.1),
        ("float16", -65504),
        ("bfloat16", -1e9),
        ("float8_e4m3fn", 448),
        ("uint8", 255),
        ("uint8", 2.0),
        ("int8", -128),
        ("uint32", 2**32 - 1),
        ("bool", True),
    ],
)
def test_the_dtype_is_kept(dtype, value):
    expected = np.array([value, 0, value], float).astype(dtype)
    assert_equal(masked_fill(np.zeros(3, dtype), MASK, value), expected)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float16", -1e9),
        ("float32", 1e39),
        ("float8_e4m3fn", -inf),
        ("float4_e2m1fn", -1e9),
        ("float4_e2m1fn", -inf),
        ("float4_e2m1fn", nan),
        ("uint8", 300),
        ("uint8", -1),
        ("uint8", 2.5),
        ("int32", -inf),
        ("int32", nan),
        ("int32", 2**70),
        ("bool", 2),
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_refused(dtype, value):
    with pytest.raises(ValueError, match=rf"(?s)(?=.*\bvalue\b).*{dtype}"):
        masked_fill(np.zeros(3, dtype), MASK, value)


def test_an_array_value_takes_the_dtype_of_x():
    actual = jax.jit(masked_fill)(np.zeros(3, jnp.bfloat16), MASK, float32(2))
    assert_equal(actual, np.array([2, 0, 2], jnp.bfloat16))


def test_bad_arguments_are_named():
    x = np.zeros(3, float32)
    with pytest.raises(TypeError, match="mask"):
        masked_fill(x, np.int32([1, 0, 1]), 0)
    with pytest.raises(ValueError, match="mask"):
        masked_fill(x, MASK[:2], 0)
    with pytest.raises((TypeError, ValueError), match="value"):
        masked_fill(x, MASK, x)
    with pytest.raises(TypeError, match=r"\bx\b"):
        masked_fill([0.0, 0.0, 0.0], MASK, 0)


def test_it_is_differentiable_in_x_and_in_value():
    def fill(x, value):
        return masked_fill(x, MASK, value)

    primals = float32([nan, 1, inf]), float32(5)
    in_x, in_value = jax.vjp(fill, *primals)[1](float32([1, 2, 4]))
    assert_equal(in_x, float32([0, 2, 0]))
    assert_equal(in_value, float32(5))
    assert_equal(jax.jvp(fill, primals, (float32([nan, 2, 3]), float32(7)))[1], float32([7, 2, 7]))


def test_vmap_over_only_the_mask_and_the_value():
    mapped = jax.vmap(masked_fill, (None, 0, 0))
    actual = mapped(np.zeros(3, float32), np.stack([MASK, ~MASK]), float32([1, 2]))
    assert_equal(actual, float32([[1, 0, 1], [0, 2, 0]]))


@pytest.mark.parametrize("asarray", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_masked_fill_of_a_permuted_array_matches_its_copy(asarray):
    x = asarray(float32([[[1.5, -2], [-3, 4]], [[5, 6], [-7, -8]]])).transpose(2, 0, 1)
    copy = np.ascontiguousarray(x)
    assert_equal(jaxpool.masked_fill(x, x > 0, 1), np.where(copy > 0, float32(1), copy))
