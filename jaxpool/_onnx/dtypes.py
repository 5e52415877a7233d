"""ONNX Runtime pools only floats, so a job runs in floats that hold its input exactly."""

import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._exporting import refuse
from jaxpool._onnx.tensors import Tensor

# A runtime may add terms one by one. A float32 sum of this many is then off by up to 4e-6.
_MOST_FLOAT32_TERMS = 256


def as_floats(x: Tensor) -> Tensor:
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        refuse(x.graph.name, f"no float holds the dtype of its input x, {x.dtype}; cast x first")
    is_narrow = x.dtype.itemsize < 4 or x.dtype == np.float32
    return x.astype(np.float32 if is_narrow else np.float64)


def summable(x: Tensor, terms: int) -> Tensor:
    """Returns `x` as floats in which a sum of `terms` cells keeps its digits."""
    is_long = is_symbolic_dim(terms) or terms > _MOST_FLOAT32_TERMS
    return as_floats(x).astype(np.float64) if is_long else as_floats(x)


def movable(x: Tensor) -> Tensor:
    """Returns `x` in a dtype that ONNX Runtime can select, pad and scatter."""
    kind = "f" if jnp.issubdtype(x.dtype, jnp.floating) else "i"
    return x.astype(f"{kind}{max(x.dtype.itemsize, 4)}")
