"""Checks the keywords that every pool shares. `checks.shape_of` has already checked the mask."""

from collections.abc import Callable

import numpy as np

from jaxpool._arguments import checks, fills, operands
from jaxpool._arguments.shown import shown
from jaxpool._ops.entry import computed_dtype
from jaxpool._ops.selections import Selection
from jaxpool._types import DType, Input


def _weights(given: Input | float, x: Input, mask: Input | None) -> Input:
    weights = np.asarray(given) if isinstance(given, int | float) else given
    checks.array("weights", weights)
    if weights.dtype.kind == "c":
        raise TypeError(f"weights must hold real numbers, integers or bools, got {weights.dtype}")
    checks.broadcasts("weights", weights.shape, x.shape, "the shape of x")
    checks.survives_narrowing("weights", weights, mask)
    return weights


def refuse_negative_weights(selection: Selection) -> None:
    """Raises if a concrete weight is below 0, unless a concrete mask leaves its cell out."""
    weights, mask = selection.weights, selection.mask
    ends = None if weights is None or weights.dtype == bool else operands.concrete_range(weights)
    # The range spares a copy to the host, unless some weight is negative or NaN.
    if ends is None or ends[0] >= 0 or (known := checks.on_the_host(weights)) is None:
        return
    kept = None if mask is None else checks.on_the_host(mask)
    known, is_bad = np.broadcast_arrays(known, (known < 0) & (True if kept is None else kept))
    if is_bad.any():
        raise ValueError(
            f"weights must be at least 0 for a variance, got {shown(known[is_bad][0].item())}; "
            "to leave elements out, pass where"
        )


def checked(selection: Selection, x: Input, result_dtype: Callable[[DType], DType]) -> Selection:
    """Returns `selection` for an operator. `result_dtype` maps the dtype of `x` to the result's."""
    if selection.weights is not None:
        selection = selection.replace(weights=_weights(selection.weights, x, selection.mask))
    min_count, empty_value = selection.min_count, selection.empty_value
    if type(min_count) is int and min_count == 1 and empty_value is None:
        return selection  # this keeps an ordinary eager call quick
    min_count = checks.integer("min_count", min_count, least=1)
    checks.fits_int32("min_count", min_count)
    if empty_value is not None:
        empty_value = fills.scalar("empty_value", empty_value, result_dtype(computed_dtype(x)))
    return selection.replace(min_count=min_count, empty_value=empty_value)
