"""Float arithmetic that `jax.numpy` lacks. Whatever is read from bits has a derivative of 0."""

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
    """Returns `2 ** floor(log2(abs(x)))`, clipped so that it and its reciprocal are normal."""
    return lax.bitcast_convert_type(_exponent_bits(x), x.dtype)


def exponent(x: Array) -> Array:
    """Returns `log2(binary_unit(x))`."""
    return ((_exponent_bits(x) - _bits(1, x.dtype)) >> np.finfo(x.dtype).nmant).astype(x.dtype)


def reciprocal(unit: Array) -> Array:
    """Returns `1 / unit` exactly, for a `binary_unit`, by negating its exponent."""
    bits = lax.bitcast_convert_type(unit, _integer(unit.dtype))
    return lax.bitcast_convert_type(2 * _bits(1, unit.dtype) - bits, unit.dtype)


def power_of_two(whole: Array) -> Array:
    """Returns `2 ** whole`, or 0 or infinity if that is not a normal float."""
    info = np.finfo(whole.dtype)
    biased = jnp.clip(whole + (info.maxexp - 1), 0, 2 * info.maxexp - 1)
    return lax.bitcast_convert_type(biased.astype(_integer(whole.dtype)) << info.nmant, whole.dtype)


def leading(x: Array) -> Array:
    """Returns `x`, cut to so few digits that its product with any `exponent` is exact."""
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), _integer(x.dtype))
    return lax.bitcast_convert_type(bits & -(2 ** np.finfo(x.dtype).nexp), x.dtype)


def nearest(x: Array) -> Array:
    return lax.round(lax.stop_gradient(x), lax.RoundingMethod.TO_NEAREST_EVEN)


def at_most(x: Array, limit: ArrayLike) -> Array:
    """Returns `min(x, limit)`, with the derivative of `x` at a tie.

    Like `unfused`, this is a select, so a product in `x` is rounded before any later subtraction.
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
    """Returns `expm1(x) / x` by its Taylor series, for `abs(x) < 1 / 2`."""
    return _series(x, lambda power: 1 / math.factorial(power + 1))


def log1p_over_x(x: Array) -> Array:
    """Returns `log1p(x) / x` by its Taylor series, for `abs(x) < 1 / 8`."""
    return _series(x, lambda power: (-1) ** power / (power + 1))
