"""Checks the arguments that go with a plan, and calls its operator. All three ways in meet here.

Each takes the name of the public function, and `x_name` is what that calls its input.
"""

import sys
from typing import SupportsIndex

from jax import Array

from jaxpool._arguments import checks, operands, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._ops import cells, norms, sums
from jaxpool._ops.winners import best
from jaxpool._reductions import Reduction
from jaxpool._types import Input, Ints, WithIndices


def winners(
    name: str,
    x: Input,
    plan: Plan,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    where: Input | None = None,
    samples: Input | None = None,
    reduction: Reduction = Reduction.MAX,
    x_name: str = "x",
) -> Array | WithIndices:
    checks.real(x_name, x)
    return_indices = checks.flag("return_indices", return_indices)
    if return_indices or index_axes is not None:
        index_axes = plans.index_axes(x.shape, tuple([w.axis for w in plan]), index_axes)
    mask = operands.mask(where, x)
    return best(name, x, mask, samples, plan, reduction, index_axes if return_indices else ())


def total(name: str, x: Input, plan: Plan, where: Input | None) -> Array:
    return sums.total(name, x, operands.mask(where, x), plan)


def average(
    name: str,
    x: Input,
    plan: Plan,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    where: Input | None = None,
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
    mask = operands.mask(where, x)
    return sums.average(name, x, mask, plan, count_include_pad, divisor_override)


def norm(
    name: str, x: Input, plan: Plan, p: float, where: Input | None = None, like_torch: bool = False
) -> Array:
    x_name, p_name = ("input", "norm_type") if like_torch else ("x", "p")
    checks.real(x_name, x)
    power = checks.number(p_name, p)
    if not power > 0:
        raise ValueError(f"{p_name} must be above 0 (math.inf is allowed), got {shown(p)}")
    return norms.norm(name, x, operands.mask(where, x), plan, power, like_torch)


def unpool(
    name: str,
    x_name: str,
    x: Input,
    indices: Input,
    output_size: Ints,
    axes: Ints,
    index_axes: Ints | None,
) -> Array:
    axes = plans.pooled_axes(checks.shape_of(x_name, x), axes, x_name)
    operands.indices(x_name, x, indices)
    plan = plans.unpooling(x.shape, output_size, axes)
    index_axes = plans.index_axes(pooled_shape(x.shape, plan), axes, index_axes)
    operands.index_range(x_name, indices, plan, index_axes)
    return cells.unpool(name, x, indices, plan, index_axes)
