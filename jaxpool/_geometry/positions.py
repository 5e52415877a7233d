"""Exact int32 arithmetic on the positions of cells and windows, in NumPy or in the program."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike

from jaxpool._geometry.windows import ceil_div
from jaxpool._types import HostArray, Table

# Small tables stay in NumPy: XLA folds them slowly, and a GPU would launch a kernel to compute
# each. Larger ones would make a program grow with its input.
MOST_TABULATED = 1024
LARGEST_TABLE = 2**14  # for a table that XLA only reads, and that the program holds once
MOST_POSITIONS = 2**31


def along(vector: Table, axis: int, ndim: int) -> Table:
    """Lays a vector along one axis of an array of rank `ndim`."""
    if vector.ndim == ndim:
        return vector
    return vector.reshape([vector.shape[0] if a == axis else 1 for a in range(ndim)])


def counting(count: int, tables: int = 1) -> Table:
    """Returns `arange(count)`, in NumPy if so many `tables` of that length are small in all."""
    if is_symbolic_dim(count) or count * tables > MOST_TABULATED:
        return lax.iota(np.int32, count)
    return np.arange(count, dtype=np.int32)


def where(condition: ArrayLike, chosen: ArrayLike, other: ArrayLike) -> Table:
    """Calls `np.where`, or `jnp.where` if an argument is a JAX array."""
    if not any(isinstance(argument, Array) for argument in (condition, chosen, other)):
        return np.where(condition, chosen, other)  # an array: a scalar would warn as it wraps
    return jnp.where(condition, chosen, other)


def wrapped(number: int) -> np.int32:
    """Returns `number` modulo 2**32, as an int32."""
    return np.uint32(number % 2**32).astype(np.int32)


def high_word(a: Array, b: np.uint32 | HostArray) -> Array:
    """Returns the high 32 bits of `a * b`. JAX 0.10.2 cannot partition `lax.mulhi`."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + (a_low * b_high + (middle & 0xFFFF) >> 16)


def line(i: Table, slope: int, intercept: int, denominator: int = 1) -> Table:
    """Returns `(slope * i + intercept) // denominator` modulo 2**32, for ints of any size."""
    if is_symbolic_dim(intercept):
        return (i * slope + jnp.asarray(intercept).astype(np.int32)) // denominator
    if isinstance(i, np.ndarray | np.generic):
        exact = (np.asarray(i).astype(object) * slope + intercept) // denominator
        return np.asarray(exact % 2**32, np.uint32).astype(np.int32)
    if denominator == 1:
        return i * wrapped(slope) + wrapped(intercept)
    return cast(Array, _long_line(i, slope, intercept, denominator))


@functools.partial(jax.jit, static_argnums=(1, 2, 3))  # so that the program holds one copy of it
def _long_line(i: Array, slope: int, intercept: int, denominator: int) -> Table:
    """Computes `line` in fixed point, by long multiplication in words of 32 bits.

    `slope / denominator` and `intercept / denominator` are rounded up to binary `places`. As
    `i < 2**31`, the sum gains less than `2**(31 - places) < 1 / denominator`, so its floor stays.
    """
    places = 32 * ceil_div(31 + denominator.bit_length(), 32)
    slope, intercept = (ceil_div(n << places, denominator) for n in (slope, intercept))
    i, carry = i.astype(np.uint32), lax.full((), 0, np.uint32)
    for place in range(0, places, 32):
        factor, term = (np.uint32((n >> place) % 2**32) for n in (slope, intercept))
        partial = i * factor + term
        overflows = (partial < term).astype(np.uint32) + (partial + carry < carry).astype(np.uint32)
        carry = high_word(i, factor) + overflows
    return line(i.astype(np.int32), slope >> places, intercept >> places) + carry.astype(np.int32)


def ramp(i: Table, slope: int, intercept: int, denominator: int, top: int) -> Table:
    """Returns `line`, clipped to `[0, top]` before it wraps around. `slope` must not be 0."""
    values = line(i, slope, intercept, denominator)
    if is_symbolic_dim(intercept) or is_symbolic_dim(top):
        return values.clip(0, top)

    def is_under(level: int) -> Table:
        room = level * denominator - intercept
        if slope > 0:
            return i <= max(-1, min(ceil_div(room, slope), MOST_POSITIONS) - 1)
        return i > max(-1, min(room // slope, MOST_POSITIONS - 1))

    return where(is_under(0), np.int32(0), where(is_under(top), values, wrapped(top)))
