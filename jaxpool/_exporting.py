"""What the operators must know of an export to ONNX. The nodes are written in `_onnx`."""

from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxpool._types import DType

# jax2onnx replaces much of `jax.numpy` while it traces. `jit` caches by this, so those traces are
# never run, and no other trace is exported.
for_onnx = jax.make_user_context(False)


def refuse(name: str, reason: str) -> NoReturn:
    raise NotImplementedError(f"{name} cannot be exported to ONNX: {reason}")


def check_dtype(name: str, dtype: DType) -> None:
    if dtype != jnp.bfloat16 and not (dtype.kind in "biuf" and dtype.isbuiltin == 1):
        refuse(name, f"ONNX Runtime lacks the dtype of its input x, {dtype}; cast x first")


def movable_dtype(dtype: DType) -> DType:
    """One that holds `dtype`, and that ONNX Runtime can select, pad and scatter."""
    kind = "f" if jnp.issubdtype(dtype, jnp.floating) else "i"
    return np.dtype(f"{kind}{max(dtype.itemsize, 4)}")
