"""Float arithmetic that `jax.numpy` lacks. What reads an exponent's bits has no derivative."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._types import DType


def _integer(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def _bits(number: float | np.floating, dtype: DType) -> int:
    return int(np.asarray(number, dtype).view(_integer(dtype)))


def _exponent_bits(x: Array) -> Array:
    tiny = np.finfo(x.dtype).tiny
    field = lax.bitcast_convert_type(lax.stop_gradient(x), _integer(x.dtype))
    return jnp.clip(field & _bits(np.inf, x.dtype), _bits(tiny, x.dtype), _bits(1 / tiny, x.dtype))


def binary_unit(x: Array) -> Array:
    """A power of two at or just under `abs(x)`, which is normal, and whose reciprocal is."""
    return lax.bitcast_convert_type(_exponent_bits(x), x.dtype)


def exponent(x: Array) -> Array:
    """That of the `binary_unit`."""
    return ((_exponent_bits(x) - _bits(1, x.dtype)) >> np.finfo(x.dtype).nmant).astype(x.dtype)


def reciprocal(unit: Array) -> Array:
    """Of a `binary_unit`."""
    bits = lax.bitcast_convert_type(unit, _integer(unit.dtype))
    return lax.bitcast_convert_type(2 * _bits(1, unit.dtype) - bits, unit.dtype)


def power_of_two(whole: Array) -> Array:
    """0 and infinity beyond the normal floats."""
    info = np.finfo(whole.dtype)
    biased = jnp.clip(whole + (info.maxexp - 1), 0, 2 * info.maxexp - 1)
    return lax.bitcast_convert_type(biased.astype(_integer(whole.dtype)) << info.nmant, whole.dtype)


def leading(x: Array) -> Array:
    """So few of the first digits of `x` that their product with an `exponent` is exact."""
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), _integer(x.dtype))
    return lax.bitcast_convert_type(bits & -(2 ** np.finfo(x.dtype).nexp), x.dtype)


def nearest(x: Array) -> Array:
    return lax.round(lax.stop_gradient(x), lax.RoundingMethod.TO_NEAREST_EVEN)


def at_most(x: Array, limit: ArrayLike) -> Array:
    """Returns the lesser, with the derivative of `x` at a tie.

    It is a select, so like `unfused` it rounds a product before anything is subtracted from it.
    """
    return jnp.where(x > limit, limit, x)


def unfused(x: Array) -> Array:
    """Returns `x` through a select, which keeps a compiler from joining a product to a later sum.

    A fused multiply-add leaves the product unrounded, so it would not equal its other copies.
    """
    return jnp.where(jnp.isnan(x), np.nan, x)


def finite(x: Array) -> Array:
    info = np.finfo(x.dtype)
    return jnp.clip(x, info.min, info.max)


def _series(x: Array, coefficient: Callable[[int], float]) -> Array:
    total = jnp.zeros_like(x)
    for power in reversed(range(np.finfo(x.dtype).nmant // 3 + 2)):
        total = total * x + coefficient(power)
    return total


def expm1_over_x(x: Array) -> Array:
    """Returns `expm1(x) / x`, for `abs(x) < 1 / 2`."""
    return _series(x, lambda power: 1 / math.factorial(power + 1))


def log1p_over_x(x: Array) -> Array:
    """Returns `log1p(x) / x`, for `abs(x) < 1 / 8`."""
    return _series(x, lambda power: (-1) ** power / (power + 1))
