"""Checks on the arguments that only a statistic has."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._arguments import checks, operands
from jaxpool._arguments.shown import shown
from jaxpool._dtypes import is_float
from jaxpool._geometry.positions import LARGEST_TABLE
from jaxpool._geometry.windows import Plan, resized
from jaxpool._types import Input, Shape

_MOST_FRACTIONS = LARGEST_TABLE  # the program holds them


def at_least_zero(name: str, value: object) -> float:
    number = checks.number(name, value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite, and at least 0, got {shown(value)}")
    return number


def positive_power(name: str, value: object) -> float:
    power = checks.number(name, value)
    if not power > 0:
        raise ValueError(f"{name} must be above 0 (math.inf is allowed), got {shown(value)}")
    return power


def fractions(name: str, value: Any) -> tuple[float, ...]:
    """Returns a static number from 0 to 1, or a sequence of them, as a tuple."""
    checks.static(name, value)
    if isinstance(value, Array) and not checks.is_numeric(value.dtype):
        raise TypeError(f"{name} must hold real numbers, got {value.dtype}")
    given = np.asarray(value) if isinstance(value, Array) else value  # whose entries are not traced
    entries = (
        list(itertools.islice(given, _MOST_FRACTIONS + 1)) if checks.is_sequence(given) else [given]
    )
    if not 0 < len(entries) <= _MOST_FRACTIONS:
        raise ValueError(f"{name} must have 1 to {_MOST_FRACTIONS} entries, got {shown(value)}")
    if any(map(checks.is_sequence, entries)):
        raise ValueError(f"{name} must be a number or a flat sequence, got {shown(value)}")
    numbers = tuple(checks.number(name, entry) for entry in entries)
    if not all(0 <= number <= 1 for number in numbers):
        raise ValueError(
            f"{name} must lie between 0 and 1, got {shown(value)}; divide a percentile by 100"
        )
    return numbers


def sigmas(value: object, rank: int) -> tuple[float | None, ...]:
    """Returns a blur's `sigma` for each pooled axis. Without one, each is None."""
    if value is None:
        return (None,) * rank
    numbers = tuple(checks.number("sigma", each) for each in checks.per_axis("sigma", value, rank))
    if not all(0 < number < math.inf for number in numbers):
        raise ValueError(f"sigma must be finite, and above 0, got {shown(value)}")
    return numbers


def mean_power(p: object, shape: Shape, plan: Plan) -> tuple[float | None, Input | None]:
    """Returns GeM's `p` as `(number, None)` if it is static, or else as `(None, array)`.

    Even a concrete JAX scalar is not made static, since it may change at every call.
    """
    if not (isinstance(p, Array) or (isinstance(p, np.ndarray) and p.ndim)):
        return positive_power("p", p), None
    given = checks.shape_of("p", p)
    if not (is_float(p.dtype) or jnp.issubdtype(p.dtype, jnp.integer)):
        raise TypeError(f"p must hold real numbers, got {p.dtype}")
    planes = resized(shape, {window.axis: 1 for window in plan})
    checks.broadcasts("p", given, planes, "the shape of x with 1 on the pooled axes")
    if ends := operands.concrete_range(p):
        positive_power("p", ends[0])
    return None, p
