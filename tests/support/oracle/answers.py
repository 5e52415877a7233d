"""The form of the oracle's answers, and helpers for dtypes and arguments."""

import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

quietly = np.errstate(all="ignore")


class Answer(NamedTuple):
    values: np.ndarray
    vjp: Callable[[np.ndarray], np.ndarray]
    jvp: Callable[[np.ndarray], np.ndarray]
    indices: np.ndarray | None = None


def is_float(dtype):
    return "float" in np.dtype(dtype).name


def limits(dtype):
    """Returns the lowest and the highest value of a dtype, infinities included."""
    if np.dtype(dtype) == bool:
        return False, True
    if not is_float(dtype):
        return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    if np.isinf(np.array(np.inf).astype(dtype).astype(float)):
        return -np.inf, np.inf
    return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)


def axis_list(axes, ndim):
    return [int(axis) % ndim for axis in np.atleast_1d(axes)]


def per_axis(value, count):
    entries = list(value) if isinstance(value, list | tuple) else [value]
    return entries * count if len(entries) == 1 else entries


def linked(values, input_shape, links, indices=None):
    """Returns the answer whose Jacobian is `links`: triples of flat outputs, inputs and weights."""
    triples = [[part.ravel() for part in np.broadcast_arrays(*link)] for link in links]
    outputs, inputs, weights = map(np.concatenate, zip(*triples, strict=True))
    outputs, inputs, weights = (part[weights != 0] for part in (outputs, inputs, weights))

    @quietly
    def carry(array, sources, targets, shape):
        total = np.zeros(math.prod(shape))
        np.add.at(total, targets, weights * np.asarray(array, float).ravel()[sources])
        return total.reshape(shape)

    return Answer(
        values,
        lambda cotangent: carry(cotangent, outputs, inputs, input_shape),
        lambda tangent: carry(tangent, inputs, outputs, values.shape),
        indices,
    )


def copy(x, source, fill, indices=None):
    """Returns the answer that copies `x` at each flat `source`, or is `fill` where that is -1."""
    values = np.full(source.shape, fill, x.dtype)
    values[source >= 0] = x.ravel()[source[source >= 0]]
    link = (np.arange(source.size), source.ravel(), source.ravel() >= 0)
    return linked(values, x.shape, [link], indices)


def widened(x):
    if is_float(x.dtype):
        return x.astype(float)
    return x.astype(np.uint64 if x.dtype.kind == "u" else np.int64)


def is_present(x, where):
    return np.broadcast_to(True if where is None else where, x.shape).ravel()


def flat_index(source, shape, index_axes):
    index = np.zeros_like(source)
    for axis in axis_list(index_axes, len(shape)):
        coordinate = source // max(1, math.prod(shape[axis + 1 :])) % max(1, shape[axis])
        index = index * shape[axis] + coordinate
    return np.where(source < 0, -1, index).astype(np.int32)


def chain(first, second):
    """Composes two answers, of which `second` was computed from the values of `first`."""
    return Answer(
        second.values,
        lambda cotangent: first.vjp(second.vjp(cotangent)),
        lambda tangent: second.jvp(first.jvp(tangent)),
        second.indices,
    )
