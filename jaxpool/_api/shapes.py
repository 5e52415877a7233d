"""Computes the shape and the sequence lengths that pooling would give, without pooling."""

from collections.abc import Sequence
from typing import SupportsIndex

from jax import Array

from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._arguments import checks, operands, plans
from jaxpool._arguments.shown import shown
from jaxpool._arguments.windows import sliding
from jaxpool._geometry.windows import pooled_shape
from jaxpool._ops.lengths import window_counts
from jaxpool._types import Input, Ints, KernelSize, Padding


@public(like=max_pool)
def output_shape(
    shape: Sequence[SupportsIndex],
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> tuple[int, ...]:
    """Gives the shape that pooling an array of `shape` would have::

        O = floor((L + low + high - span) / stride) + 1
        span = dilation * (kernel_size - 1) + 1

    `low` and `high` are the padding before and after an axis. `ceil_mode` rounds up instead. The
    arguments are checked as `max_pool` checks them.

    Shapes:
        The result is `shape` as a tuple, with `O` in place of the length `L` of each of `axes`.

    Args:
        shape: The shape of the input, as a sequence of ints.

    Example:
        >>> import jaxpool
        >>> jaxpool.output_shape((8, 64, 112, 112), 3, 2, 1, axes=(2, 3))
        (8, 64, 56, 56)
    """
    if getattr(shape, "ndim", 1) != 1 or not checks.is_sequence(shape):
        raise TypeError(f"shape must be a sequence of ints, such as x.shape, got {shown(shape)}")
    lengths = tuple(
        checks.length("shape", length, least=0) for length in checks.entries("shape", shape)
    )
    names = plans.Names(x="the input")
    plan = sliding(lengths, kernel_size, stride, padding, axes, dilation, ceil_mode, None, names)
    return pooled_shape(lengths, plan)


@public(like=output_shape)
def output_lengths(
    lengths: Input | Ints,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Array:
    """Gives the length that each sequence of a padded batch would pool to alone::

        y = floor((lengths + low + high - span) / stride) + 1
        span = dilation * (kernel_size - 1) + 1

    `low` and `high` are the padding before and after the one pooled axis. `ceil_mode` rounds up
    instead. A sequence gives 0 if it is empty, or if no window fits it.

    Shapes:
        The result is an array shaped as `lengths`.

    Args:
        lengths: An array, a list or an int. It holds integers, which may be traced.
        kernel_size: The window size, an int.

    Example:
        >>> import jaxpool
        >>> print(jaxpool.output_lengths([12, 7, 6, 3], 3, 2, 1))
        [6 4 3 2]
    """
    growth = plans.growth(kernel_size, stride, padding, dilation, ceil_mode)
    return window_counts("output_lengths", operands.lengths(lengths), growth)
