"""Replacements for Flax's `max_pool`, `min_pool` and `avg_pool`. Flax itself is not imported."""

from collections.abc import Sequence
from typing import SupportsIndex, cast

from jax import Array

from jaxpool._api import calls
from jaxpool._api.publishing import public
from jaxpool._arguments import checks, plans
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan
from jaxpool._reductions import Reduction
from jaxpool._types import Input, Padding

__all__ = ["avg_pool", "max_pool", "min_pool"]

_NAMES = plans.Names(x="inputs", kernel_size="window_shape", stride="strides")


def _plan(inputs: Input, window_shape: object, strides: object, padding: object) -> Plan:
    shape = checks.shape_of("inputs", inputs)
    checks.static("window_shape", window_shape)
    if not checks.is_sequence(window_shape):
        raise TypeError(
            "window_shape must be a sequence with an entry for each spatial axis, "
            f"such as (2, 2), got {shown(window_shape)}"
        )
    rank = len(checks.entries("window_shape", window_shape))
    if not 0 < rank < len(shape):
        raise ValueError(
            f"window_shape={shown(window_shape)} needs an entry for each spatial axis of inputs, "
            f"(*batch, *spatial, features), which has shape {shape}"
        )
    strides = 1 if plans.is_omitted(strides, "strides") else strides
    axes = tuple(range(-rank - 1, -1))
    return plans.fixed(shape, window_shape, strides, padding, axes, 1, False, _NAMES)


@public()
def max_pool(
    inputs: Input,
    window_shape: Sequence[SupportsIndex],
    strides: Sequence[SupportsIndex] | None = None,
    padding: Padding = "VALID",
) -> Array:
    """Flax's max pooling::

        y[i, f] = max(inputs[taps(i), f])
        taps(i) = i * stride - low + arange(size)

    The formula holds along each spatial axis, with its `size` from `window_shape` and its `stride`
    from `strides`. `low` is the padding before the axis, and positions outside the input are left
    out. NaN beats everything, and the first of equal elements gets the whole gradient.

    Shapes:
        `(*batch, *spatial, features)` keeps its layout, and the spatial lengths become those of
        `jaxpool.output_shape`.

    Args:
        inputs: A real array of any dtype, with zero or more batch axes.
        window_shape: The window size, as a sequence with an int for each spatial axis.
        strides: The step between windows along each spatial axis. `None` means 1.
        padding: `"VALID"`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`; or an int, or a sequence with an
            int or a `(low, high)` pair for each spatial axis.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[2.0], [6.0], [4.0], [8.0]])  # four elements of one feature
        >>> jaxpool.flax.max_pool(x, (2,)).tolist()  # the stride defaults to 1
        [[6.0], [6.0], [8.0]]
    """
    plan = _plan(inputs, window_shape, strides, padding)
    return cast(Array, calls.winners("max_pool", inputs, plan, x_name="inputs"))


@public(like=max_pool)
def min_pool(
    inputs: Input,
    window_shape: Sequence[SupportsIndex],
    strides: Sequence[SupportsIndex] | None = None,
    padding: Padding = "VALID",
) -> Array:
    """Flax's min pooling::

        y[i, f] = min(inputs[taps(i), f])
        taps(i) = i * stride - low + arange(size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[2.0], [6.0], [4.0], [8.0]])  # four elements of one feature
        >>> jaxpool.flax.min_pool(x, (2,), strides=(2,)).tolist()
        [[2.0], [4.0]]
    """
    plan = _plan(inputs, window_shape, strides, padding)
    minima = calls.winners("min_pool", inputs, plan, reduction=Reduction.MIN, x_name="inputs")
    return cast(Array, minima)


@public(like=max_pool)
def avg_pool(
    inputs: Input,
    window_shape: Sequence[SupportsIndex],
    strides: Sequence[SupportsIndex] | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
) -> Array:
    """Flax's average pooling::

        y[i, f] = sum(inputs[taps(i), f]) / n
        taps(i) = i * stride - low + arange(size)

    The formula holds along each spatial axis, with its `size` from `window_shape` and its `stride`
    from `strides`. `low` is the padding before the axis, and positions outside the input are left
    out. `n` is `prod(window_shape)`, or without `count_include_pad` the number of positions on the
    input.

    Args:
        inputs: An array with zero or more batch axes. Floats keep their dtype, and integers and
            bool promote as in `jnp.mean`.
        count_include_pad: Whether the divisor counts the padding too.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[2.0], [6.0], [4.0], [8.0]])  # four elements of one feature
        >>> jaxpool.flax.avg_pool(x, (2,), padding="SAME").tolist()  # the padding counts
        [[4.0], [5.0], [6.0], [4.0]]
    """
    plan = _plan(inputs, window_shape, strides, padding)
    return calls.average("avg_pool", inputs, plan, count_include_pad)
