"""Keys are signed integers that sort as cells do. Both zeros have one key, and NaN the highest."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import is_float
from jaxpool._types import DType


def lowest_key(dtype: DType) -> Array:
    info = np.iinfo(f"i{dtype.itemsize}")
    return lax.full((), info.min, info.dtype)


def to_keys(x: Array) -> Array:
    """Returns the key of each cell. This bitcasts, so `x` must be `unfolded`."""
    lowest = lowest_key(x.dtype)
    if not is_float(x.dtype):
        return x if x.dtype == lowest.dtype else x.astype(lowest.dtype) ^ lowest
    bits = lax.bitcast_convert_type(x, lowest.dtype)
    return jnp.where(jnp.isnan(x), ~lowest, jnp.where(bits < 0, lowest - bits, bits))


def from_keys(keys: Array, dtype: DType) -> Array:
    if not is_float(dtype):
        return keys if keys.dtype == dtype else (keys ^ lowest_key(dtype)).astype(dtype)
    return lax.bitcast_convert_type(jnp.where(keys < 0, lowest_key(dtype) - keys, keys), dtype)
