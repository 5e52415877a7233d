"""Checks, made while a call is traced, that its cells and taps can be numbered in 32 bits."""

import math

import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._geometry.bins import Bins, placed
from jaxpool._geometry.positions import MOST_POSITIONS
from jaxpool._geometry.repeats import without_repeats
from jaxpool._geometry.windows import Plan, Segments, Window
from jaxpool._tracing import min_dim
from jaxpool._types import DType


def check_positions(plan: Plan) -> None:
    for each in placed(without_repeats(plan)[0]):
        is_sliced = isinstance(each, Window) or (isinstance(each, Bins) and each.is_whole_axis)
        if not (is_sliced or is_symbolic_dim(each.length)) and each.length > MOST_POSITIONS:
            raise ValueError(
                f"axis {each.axis} of the input has {each.length} cells, but for this output_size "
                "or kernel_size they are numbered in int32, with a limit of 2**31; split the axis"
            )


def check_strides(plan: Plan) -> None:
    """Raises if a stride is too long for a derivative."""
    for each in placed(without_repeats(plan)[0]):
        # A single window without dilation is split into short runs, whose strides are short.
        if not isinstance(each, Window) or each.outputs == each.dilation == 1:
            continue
        if each.stride > MOST_POSITIONS:
            raise ValueError(
                f"the stride along axis {each.axis} is {each.stride}, but a gradient "
                "numbers the cells within a stride in int32, with a limit of 2**31"
            )


def check_counts(plan: Plan) -> None:
    """Raises if the cells of each window cannot be counted."""
    for each in placed(without_repeats(plan)[0]):
        if isinstance(each, Window) and each.is_padded:
            what = f"the length of axis {each.axis} with the padding before it"
            count = each.length + each.low
        elif isinstance(each, Bins) and each.least_size != each.size:
            what, count = f"the number of cells in a window along axis {each.axis}", each.size
        else:
            continue
        if not is_symbolic_dim(count) and count >= MOST_POSITIONS:
            raise ValueError(f"{what} is {count}, past the int32 limit of {MOST_POSITIONS - 1}")


def check_places(plan: Plan, quantiles: int) -> None:
    """Raises if the quantiles of long windows cannot number a plane's cells and results."""
    cells = math.prod(each.length for each in plan)
    results = math.prod(each.outputs for each in plan) * quantiles
    if any(not is_symbolic_dim(count) and count >= MOST_POSITIONS for count in (cells, results)):
        raise ValueError(
            f"the pooled axes of x have {cells} cells and {results} results, but for this "
            "kernel_size they are numbered in int32, with a limit of 2**31 - 1; split an axis"
        )
    if is_symbolic_dim(results) and is_symbolic_dim(min_dim(results, 0)):
        raise ValueError(
            f"JAX cannot tell that the number of windows, {results}, is at least 0; for this "
            "kernel_size, x needs a concrete length for all the pooled axes but one"
        )


def offset_dtype(plan: Plan) -> DType:
    """Returns the narrowest dtype that numbers every tap, and keeps its maximum for no winner."""
    if isinstance(plan[0], Segments):
        return np.dtype(np.int32)  # these offsets are the indices
    taps = math.prod(each.size for each in placed(without_repeats(plan)[0]))
    if is_symbolic_dim(taps):
        return np.dtype(np.uint32)
    if taps >= 2**32:
        raise ValueError(
            f"a window holds {taps} cells, but indices and gradients have a limit of 2**32 - 1; "
            "use a smaller kernel size, or pool one axis at a time"
        )
    return np.min_scalar_type(taps)
