"""Pooling to a given output size: adaptive and fractional."""

from typing import SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls, overloads
from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._api.sums import avg_pool
from jaxpool._arguments import operands, plans
from jaxpool._arguments.checks import shape_of
from jaxpool._ops.selections import Selection
from jaxpool._types import Input, Ints, OutputSize, Weights, WithIndices


@public(like=avg_pool)
def adaptive_avg_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Averages over as many bins as `output_size` asks for, placed as PyTorch places them::

        y[i] = mean(x[bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The formula holds along each of `axes`, where `L` elements become `O`. A bin whose elements are
    all masked gives 0.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`.

    Args:
        output_size: The number of bins: an int, or one for each pooled axis. It may exceed the
            input's length, and `None` keeps that length.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.adaptive_avg_pool(jnp.array([2.0, 4.0]), 3, axes=0))
        [2. 3. 4.]
    """
    plan = plans.adaptive(shape_of("x", x, where), output_size, axes, "x")
    selection = Selection(where, min_count, empty_value, weights)
    return calls.average("adaptive_avg_pool", x, plan, selection=selection)


@public(like=max_pool)
@overloads.adaptive
def adaptive_max_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the maximum of as many bins as `output_size` asks for::

        y[i] = max(x[bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The formula holds along each of `axes`, where `L` elements become `O`. The winner is chosen as
    in `max_pool`.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`. So are the indices.

    Args:
        output_size: The number of bins: an int, or one for each pooled axis. It may exceed the
            input's length, and `None` keeps that length.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.adaptive_max_pool(jnp.array([7, 1, 2, 8, 3]), 3, axes=0))
        [7 8 8]
    """
    plan = plans.adaptive(shape_of("x", x, where), output_size, axes, "x")
    selection = Selection(where, min_count, empty_value)
    return calls.winners("adaptive_max_pool", x, plan, return_indices, index_axes, selection)


@public(like=adaptive_max_pool)
@overloads.fractional
def fractional_max_pool(
    x: Input,
    kernel_size: Ints,
    *,
    output_size: Ints,
    axes: Ints,
    key: Input | None = None,
    samples: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
) -> Array | WithIndices:
    """Takes the maximum of windows at pseudo-random places::

        y[i] = max(x[start(i) + arange(k)])
        start(i) = trunc((i + u) * a) - trunc(u * a), or L - k for the last
        a = (L - k) / (O - 1)

    The formula holds along each of `axes`, where `L` elements become `O` and `k` is `kernel_size`.
    Each position along the other axes has its own sample `u` for each pooled axis. The winner is
    chosen as in `max_pool`.

    Args:
        kernel_size: The window size: an int, or one for each pooled axis.
        output_size: The number of windows: an int, or one for each pooled axis.
            `output_size + kernel_size - 1` may not exceed the length of the axis.
        key: A PRNG key to draw the samples with. Give either this or `samples`.
        samples: Floats in [0, 1), which broadcast to the shape of the other axes plus
            `(len(axes),)`. Any outside that range are clamped.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.arange(10), jnp.array([0.5])  # the windows start at 0, 3, 5 and 8
        >>> print(jaxpool.fractional_max_pool(x, 2, output_size=4, axes=0, samples=u))
        [1 4 6 9]
    """
    plan = plans.fractional(shape_of("x", x), kernel_size, output_size, axes, "x")
    samples = operands.samples(x, plan, key, samples)
    return calls.winners(
        "fractional_max_pool", x, plan, return_indices, index_axes, samples=samples
    )
