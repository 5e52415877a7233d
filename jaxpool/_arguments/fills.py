"""Checks that a fill value, such as `empty_value`, fits the dtype of the result."""

import cmath
import math
import numbers
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxpool import _dtypes
from jaxpool._arguments import checks
from jaxpool._arguments.shown import shown
from jaxpool._tracing import Tracer
from jaxpool._types import DType, Input


def scalar(name: str, value: object, dtype: DType) -> Input:
    """Returns `value` as a scalar array of `dtype`. A traced value is returned as it is."""
    if isinstance(value, checks.ARRAY_TYPES):
        checks.array(name, value)
        if value.ndim:
            raise ValueError(
                f"{name} must be a scalar, got shape {value.shape}; to fill from an array, "
                "use jnp.where"
            )
        if isinstance(value, Tracer):
            if dtype.kind != "c":
                checks.real(name, value)
            return value
        value = value.item()
    if not isinstance(value, numbers.Complex):
        raise TypeError(f"{name} must be a number or a scalar array, got {shown(value)}")
    held = _cast(value, dtype)
    if held is None:
        raise ValueError(
            f"{name}={shown(value)} does not fit the result's dtype, {dtype}, which holds "
            f"{_range(dtype)}; choose a value in that range, or cast x first"
        )
    return _dtypes.constant(held, dtype)


def _cast(value: Any, dtype: DType) -> Input | None:
    """Returns `value` in `dtype`, or None if the cast would do more than round a float."""
    if dtype.kind != "c":
        if value.imag != 0:
            return None
        value = value.real
    if not jnp.issubdtype(dtype, jnp.inexact):
        lowest, highest = _dtypes.extremes(dtype)
        fits = lowest <= value <= highest and value == int(value)
        return np.asarray(int(value), dtype) if fits else None
    try:
        wide = np.asarray(value, np.complex128 if dtype.kind == "c" else np.float64)
    except OverflowError:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        held = wide.astype(dtype)
    same_kind = all(test(complex(held)) == test(value) for test in (cmath.isinf, cmath.isnan))
    return held if same_kind and not _saturates(value, dtype) else None


def _saturates(value: float, dtype: DType) -> bool:
    """Returns whether `value` overflows a float of at most 8 bits, whose cast may just clamp it."""
    if dtype.itemsize > 1:
        return False
    info = jnp.finfo(dtype)
    largest_gap = float(info.eps) * 2.0 ** (info.maxexp - 1)
    return bool(float(info.max) + largest_gap / 2 < abs(value) < math.inf)


def _range(dtype: DType) -> str:
    if jnp.issubdtype(dtype, jnp.inexact):
        info = jnp.finfo(dtype)
        return f"numbers from {float(info.min):g} to {float(info.max):g}"
    return "whole numbers from {:d} to {:d}".format(*_dtypes.extremes(dtype))
