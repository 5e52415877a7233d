"""Which dtype each computation runs in, and the extremes of each."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._types import DType, Table


def is_float(dtype: DType) -> bool:
    return jnp.issubdtype(dtype, jnp.floating)


def is_canonical(dtype: DType) -> bool:
    """Whether JAX keeps `dtype` as it is. It narrows 64 bits while x64 is off."""
    return bool(jax.dtypes.canonicalize_dtype(dtype) == dtype)


def constant(value: ArrayLike, dtype: DType) -> Table:
    """Returns `value` in `dtype`, as a NumPy array unless JAX would narrow that one later."""
    held = np.asarray(value, dtype)
    return held if is_canonical(dtype) else jnp.asarray(held, dtype)


def accumulator(dtype: DType) -> DType:
    """Returns the dtype to add in, which for floats is at least float32."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype


def rounded(x: Array) -> Array:
    """Returns `x`, but makes XLA round it to its dtype. Call this before comparing its cells.

    XLA may compute a float narrower than float32 in float32, and pass it on unrounded. Cells that
    are equal for the caller would then differ, and the wrong one would win a tie.
    """
    if accumulator(x.dtype) == x.dtype:
        return x
    if x.dtype.itemsize == 1:  # `reduce_precision` loses their largest values on JAX 0.10.2
        return cast(Array, lax.optimization_barrier(x))
    info = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)  # unlike a barrier, this can be fused


def mean_dtype(dtype: DType) -> DType:
    if jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def sum_dtype(dtype: DType) -> DType:
    if jnp.issubdtype(dtype, jnp.inexact) or dtype.itemsize == 8:
        return dtype
    widest = np.uint64 if jnp.issubdtype(dtype, jnp.unsignedinteger) else np.int64
    return np.dtype(jax.dtypes.canonicalize_dtype(widest))


def cast_count(count: ArrayLike, dtype: DType) -> Table:
    """Casts an int, a symbolic size or an array of them. A static count stays in NumPy."""
    is_static = isinstance(count, int | np.ndarray | np.generic)
    return (np.asarray(count) if is_static else jnp.asarray(count)).astype(dtype)


def has_infinity(dtype: DType) -> bool:
    return is_float(dtype) and bool(np.isinf(np.float32(np.inf).astype(dtype)))


def extremes(dtype: DType) -> tuple[float, float]:
    """Returns the lowest and the highest value of `dtype`."""
    if dtype == np.bool_:
        return False, True
    if has_infinity(dtype):
        return -np.inf, np.inf
    info = jnp.finfo(dtype) if is_float(dtype) else jnp.iinfo(dtype)
    return cast(tuple[float, float], (info.min, info.max))


def to_comparable(x: Array) -> Array:
    """Widens bool and the narrowest dtypes, which XLA supports only in part."""
    if x.dtype.itemsize > 1 or x.dtype in (np.int8, np.uint8):
        return x
    return rounded(x).astype(np.float32 if is_float(x.dtype) else np.int8)


def from_comparable(y: Array, dtype: DType) -> Array:
    """Casts widened values back. The infinity of an empty window becomes the extreme of `dtype`."""
    if y.dtype == dtype:
        return y
    low, high = (lax.full_like(y, np.asarray(limit).astype(y.dtype)) for limit in extremes(dtype))
    return lax.select(y < low, low, lax.select(y > high, high, y)).astype(dtype)


def summands(x: Array, mask: Array | None, dtype: DType) -> Array:
    """Returns `x` with zero in its masked cells, wide enough to add up to a result of `dtype`."""
    x = x.astype(accumulator(dtype))
    if mask is None:
        return x
    return lax.select(jnp.broadcast_to(mask, x.shape), x, lax.full_like(x, 0))
