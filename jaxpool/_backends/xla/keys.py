"""Keys are integers that sort as floats do. Both zeros have one key, and NaN has the highest."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._types import DType


def key_ends(dtype: DType) -> tuple[Array, Array]:
    """Returns the lowest and the highest key for floats of `dtype`."""
    info = np.iinfo(f"i{dtype.itemsize}")
    return lax.full((), info.min, info.dtype), lax.full((), info.max, info.dtype)


def to_keys(x: Array) -> Array:
    """Returns the key of each cell. This bitcasts, so `x` must be `unfolded`."""
    lowest, highest = key_ends(x.dtype)
    bits = lax.bitcast_convert_type(x, lowest.dtype)
    return jnp.where(jnp.isnan(x), highest, jnp.where(bits < 0, lowest - bits, bits))


def from_keys(keys: Array, dtype: DType) -> Array:
    return lax.bitcast_convert_type(jnp.where(keys < 0, key_ends(dtype)[0] - keys, keys), dtype)
