"""The steps that jaxpool's, PyTorch's and Flax's names for an operator have in common.

Each function checks the arguments that a plan does not cover, and calls into `_ops`. `name` is the
name of the public function, and `x_name` is what that function calls its input.
"""

import math
import sys
from typing import SupportsIndex

from jax import Array

from jaxpool._arguments import checks, indexing, operands, plans, selections
from jaxpool._arguments.shown import shown
from jaxpool._arguments.statistics import at_least_zero, fractions, positive_power
from jaxpool._dtypes import mean_dtype
from jaxpool._exporting import for_onnx, refuse
from jaxpool._geometry.windows import Fractional, Plan, pooled_shape, with_new_axis
from jaxpool._jobs import Norm, Quantile, Statistic, Unpool, Variance
from jaxpool._ops import cells, statistics, sums
from jaxpool._ops.selections import EVERY_CELL, Selection
from jaxpool._ops.winners import best
from jaxpool._reductions import Reduction
from jaxpool._types import Input, Ints, WithIndices


def winners(
    name: str,
    x: Input,
    plan: Plan,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    selection: Selection = EVERY_CELL,
    reduction: Reduction = Reduction.MAX,
    samples: Input | None = None,
    x_name: str = "x",
) -> Array | WithIndices:
    """Returns the maxima or minima. `samples` place fractional windows."""
    checks.real(x_name, x)
    if for_onnx.value and isinstance(plan[0], Fractional):  # before jax2onnx fails on the PRNG key
        refuse(name, "no operator places windows by key or samples; use adaptive_max_pool")
    return_indices = checks.flag("return_indices", return_indices)
    if return_indices or index_axes is not None:
        index_axes = indexing.index_axes(x.shape, tuple([w.axis for w in plan]), index_axes)
        indexing.check_boundary(x.shape, plan, index_axes)
    selection = selections.checked(selection, x, lambda dtype: dtype)
    return best(name, x, selection, samples, plan, reduction, index_axes if return_indices else ())


def total(name: str, x: Input, plan: Plan, selection: Selection) -> Array:
    selection = selections.checked(selection, x, selection.sum_dtype)
    return sums.total(name, x, selection, plan)


def average(
    name: str,
    x: Input,
    plan: Plan,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    selection: Selection = EVERY_CELL,
) -> Array:
    count_include_pad = checks.flag("count_include_pad", count_include_pad)
    if divisor_override is not None:
        divisor_override = checks.integer("divisor_override", divisor_override)
        if divisor_override == 0:
            raise ValueError("divisor_override must be a non-zero int or None, got 0")
        if divisor_override < -sys.float_info.max:
            raise ValueError(
                f"divisor_override must be at least -1.8e308, got {shown(divisor_override)}"
            )
        if selection.weights is not None:
            raise ValueError(
                f"divisor_override={shown(divisor_override)} cannot go with weights, whose sum is "
                "the divisor; for another one, divide the result of sum_pool"
            )
    selection = selections.checked(selection, x, mean_dtype)
    return sums.average(name, x, selection, plan, count_include_pad, divisor_override)


def statistic(job: Statistic, x: Input, selection: Selection, p: Input | None = None) -> Array:
    checks.real("x", x)
    selection = selections.checked(selection, x, mean_dtype)
    selections.refuse_negative_weights(selection)
    return statistics.statistic(job.name, x, selection, p, job)


def variance(
    name: str, x: Input, plan: Plan, ddof: float, selection: Selection, *, is_root: bool
) -> Array:
    return statistic(Variance(name, plan, at_least_zero("ddof", ddof), is_root), x, selection)


def quantile(
    name: str, x: Input, plan: Plan, q: object, method: str, selection: Selection
) -> Array:
    checks.real("x", x)
    if not isinstance(method, str) or method not in Quantile.ROUNDINGS:
        names = ", ".join(map(repr, Quantile.ROUNDINGS))
        raise ValueError(f"method must be one of {names}, got {shown(method)}")
    job = Quantile(name, with_new_axis(plan, 0), fractions("q", q), method)
    selection = selections.checked(selection, x, job.value_dtype)
    return statistics.quantile(name, x, selection, job, checks.is_sequence(q))


def norm(
    name: str,
    x: Input,
    plan: Plan,
    p: float,
    selection: Selection = EVERY_CELL,
    like_torch: bool = False,
) -> Array:
    x_name, p_name = ("input", "norm_type") if like_torch else ("x", "p")
    checks.real(x_name, x)
    return statistic(Norm(name, plan, positive_power(p_name, p), like_torch), x, selection)


def unpool(
    name: str,
    x_name: str,
    x: Input,
    indices: Input,
    output_size: Ints,
    axes: Ints,
    index_axes: Ints | None,
    adds_repeats: bool = False,
) -> Array:
    axes = plans.pooled_axes(checks.shape_of(x_name, x), axes, x_name)
    operands.integers("indices", indices)
    checks.broadcasts("indices", indices.shape, x.shape, f"the shape of {x_name}")
    plan = indexing.unpooling(x.shape, output_size, axes)
    shape = pooled_shape(x.shape, plan)
    index_axes = indexing.index_axes(shape, axes, index_axes)
    last = math.prod(x.shape[axis] for axis in index_axes) - 1
    checks.fits_int32(f"the last position of {x_name} over index_axes={index_axes}", last)
    if x.size != 0:
        room = math.prod(shape[axis] for axis in index_axes)
        given = f"output_size={tuple(each.outputs for each in plan)}"
        operands.index_range(indices, room, given, "the lengths from before pooling as output_size")
    return cells.unpool(name, x, indices, Unpool(name, plan, index_axes, adds_repeats))
