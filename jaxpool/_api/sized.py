"""Pooling to a given output size: adaptive and fractional."""

from typing import Literal, overload

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._arguments import operands, plans
from jaxpool._arguments.checks import shape_of
from jaxpool._types import Input, Ints, OutputSize, WithIndices


def adaptive_avg_pool(
    x: Input, output_size: OutputSize, *, axes: Ints, where: Input | None = None
) -> Array:
    """Averages over as many bins as `output_size` asks for, placed as PyTorch places them::

        y[i] = mean(x[bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    That holds along each of `axes`, where `L` cells become `O`.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`.

    Args:
        x: An array of any rank. Dtypes are treated as in `avg_pool`.
        output_size: An int, or an entry for each of `axes`. It may exceed the input's length,
            and `None` keeps that length.
        axes: The axes to pool.
        where: A bool mask that broadcasts to `x`. Cells where it is false are not counted, and
            a bin with no cell left gives 0.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.adaptive_avg_pool(jnp.array([2.0, 4.0]), 3, axes=0))
        [2. 3. 4.]
    """
    plan = plans.adaptive(shape_of("x", x, where), output_size, axes, "x")
    return calls.average("adaptive_avg_pool", x, plan, where=where)


@overload
def adaptive_max_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: Literal[False] = False,
    index_axes: Ints | None = None,
    empty_value: ArrayLike | None = None,
) -> Array: ...
@overload
def adaptive_max_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: Literal[True],
    index_axes: Ints | None = None,
    empty_value: ArrayLike | None = None,
) -> WithIndices: ...
@overload
def adaptive_max_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: bool,
    index_axes: Ints | None = None,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices: ...
def adaptive_max_pool(
    x: Input,
    output_size: OutputSize,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the maximum of as many bins as `output_size` asks for::

        y[i] = max(x[bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    That holds along each of `axes`, where `L` cells become `O`. `output_size` is that of
    `adaptive_avg_pool`. The other arguments and the rules are those of `max_pool`.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`. So are the indices.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.adaptive_max_pool(jnp.array([7, 1, 2, 8, 3]), 3, axes=0))
        [7 8 8]
    """
    plan = plans.adaptive(shape_of("x", x, where), output_size, axes, "x")
    return calls.winners(
        "adaptive_max_pool", x, plan, return_indices, index_axes, where, empty_value=empty_value
    )


@overload
def fractional_max_pool(
    x: Input,
    kernel_size: Ints,
    *,
    output_size: Ints,
    axes: Ints,
    key: Input | None = None,
    samples: Input | None = None,
    return_indices: Literal[False] = False,
    index_axes: Ints | None = None,
) -> Array: ...
@overload
def fractional_max_pool(
    x: Input,
    kernel_size: Ints,
    *,
    output_size: Ints,
    axes: Ints,
    key: Input | None = None,
    samples: Input | None = None,
    return_indices: Literal[True],
    index_axes: Ints | None = None,
) -> WithIndices: ...
@overload
def fractional_max_pool(
    x: Input,
    kernel_size: Ints,
    *,
    output_size: Ints,
    axes: Ints,
    key: Input | None = None,
    samples: Input | None = None,
    return_indices: bool,
    index_axes: Ints | None = None,
) -> Array | WithIndices: ...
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

    That holds along each of `axes`, where `L` cells become `O` and `k` is `kernel_size`. Each plane
    has a sample `u` for each axis: give one of `key` and `samples`. The rules are those of
    `max_pool`.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`. So are the indices.

    Args:
        x: A real array of any rank and dtype.
        kernel_size: An int, or one for each of `axes`.
        output_size: Likewise. `output_size + kernel_size - 1` may not exceed the length.
        axes: The axes to pool.
        key: A PRNG key to draw the samples with.
        samples: Floats in [0, 1), which broadcast to the shape of the other axes plus
            `(len(axes),)`. Any outside that range are clamped.
        return_indices: Also return where the winners are.
        index_axes: As in `max_pool`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, u = jnp.arange(10), jnp.array([0.5])  # the windows start at 0, 3, 5 and 8
        >>> print(jaxpool.fractional_max_pool(x, 2, output_size=4, axes=0, samples=u))
        [1 4 6 9]
    """
    plan = plans.fractional(shape_of("x", x), kernel_size, output_size, axes, "x")
    samples = operands.samples(x, plan, key, samples)
    return calls.winners(
        "fractional_max_pool", x, plan, return_indices, index_axes, placing=samples
    )
