"""Counts each window's cells. A count is an int if all windows agree, or else a table of floats."""

import math
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim

from jaxpool._dtypes import constant, extremes
from jaxpool._geometry.bins import every_output, real_taps, resolve
from jaxpool._geometry.windows import Plan, Segments, Window, ceil_div
from jaxpool._tracing import min_dim
from jaxpool._types import DType, Table


def as_real(count: int | Table, dtype: DType) -> Table:
    """Converts an int of any size, a symbolic size or an array of counts to the float `dtype`."""
    if not isinstance(count, int):
        return jnp.asarray(count).astype(dtype)
    is_finite = abs(count) <= float(np.finfo(dtype).max)
    return constant(count if is_finite else np.inf if count > 0 else -np.inf, dtype)


def _product(counts: Iterable[int | Table], dtype: DType) -> int | Table:
    counts = list(counts)
    if all(isinstance(count, int) for count in counts):
        return math.prod(counts)
    return math.prod(as_real(count, dtype) for count in counts)


def real_cells(plan: Plan, ndim: int, dtype: DType) -> int | Table:
    """Counts the cells that are not padding."""
    return _product((real_taps(window, ndim)[1] for window in resolve(plan)), dtype)


def declared_cells(plan: Plan, ndim: int, dtype: DType) -> int | Table:
    """Counts cells and declared padding. Only a last window under `ceil_mode` can fall short."""

    def along_axis(window: Window) -> int | Array:
        room = window.span + window.high - window.overhang
        last = min_dim(window.size, ceil_div(room, window.dilation))
        if not is_symbolic_dim(last) and last == window.size:
            return window.size
        is_last = every_output(window, ndim) == window.outputs - 1
        return jnp.where(is_last, as_real(last, dtype), as_real(window.size, dtype))

    return _product(
        (along_axis(w) if isinstance(w, Window) else real_cells((w,), ndim, dtype) for w in plan),
        dtype,
    )


def unmasked_divisors(plan: Plan, ndim: int, count_include_pad: bool, dtype: DType) -> int | Table:
    counts = (declared_cells if count_include_pad else real_cells)(plan, ndim, dtype)
    return max(counts, 1) if isinstance(counts, int) else jnp.maximum(counts, 1)


def rounds_sums(dtype: DType, real: DType, plan: Plan) -> bool:
    """Whether `dtype` is an integer whose sum over a window may not be exact in `real`."""
    is_integer = not jnp.issubdtype(dtype, jnp.inexact)
    return is_integer and largest_sum(dtype, plan) > 2 ** (np.finfo(real).nmant + 1)


def largest_sum(dtype: DType, plan: Plan) -> float:
    """Returns the largest magnitude that a window's sum of the integer `dtype` can have."""
    is_segments = isinstance(plan[0], Segments)
    taps = plan[0].length if is_segments else math.prod(window.size for window in resolve(plan))
    lowest, highest = map(int, extremes(dtype))
    return math.inf if is_symbolic_dim(taps) else max(-lowest, highest) * taps


def has_exact_reciprocal(count: int | Table) -> bool:
    return isinstance(count, int) and count.bit_count() == 1 and abs(count) < 2**64


def blur_weights(size: int, sigma: float | None) -> list[float]:
    """Returns the weights of a blur's taps: a Gaussian, or binomial ones if `sigma` is None."""
    if sigma is None:
        return [math.comb(size - 1, tap) / 2 ** (size - 1) for tap in range(size)]
    # Heights are relative to the middle taps, so a narrow Gaussian does not underflow in them all.
    squares = [(tap - (size - 1) / 2) ** 2 for tap in range(size)]
    heights = [math.exp((squares[size // 2] - each) / sigma / sigma / 2) for each in squares]
    total = math.fsum(heights)
    return [height / total for height in heights]
