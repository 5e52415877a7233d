"""ONNX Runtime pools only floats, so a job runs in floats that hold its input exactly."""

import numpy as np

from jaxpool._dtypes import is_float
from jaxpool._exporting import movable_dtype, refuse
from jaxpool._onnx.tensors import Tensor


def as_floats(x: Tensor) -> Tensor:
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        refuse(x.graph.name, f"no float holds the dtype of its input x, {x.dtype}; cast x first")
    is_narrow = x.dtype.itemsize < 4 or x.dtype == np.float32
    return x.astype(np.float32 if is_narrow else np.float64)


def movable(x: Tensor) -> Tensor:
    """For a job that only copies cells, or adds a few up."""
    return as_floats(x) if is_float(x.dtype) else x.astype(movable_dtype(x.dtype))
