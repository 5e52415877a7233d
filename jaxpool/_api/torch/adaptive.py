"""`adaptive_avg_pool{N}d` and `adaptive_max_pool{N}d`."""

from typing import Literal, overload

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import spatial_axes
from jaxpool._arguments import plans
from jaxpool._geometry.windows import Plan
from jaxpool._types import Input, OutputSize, WithIndices


def _plan(rank: int, input: Input, channels_last: bool, output_size: OutputSize) -> Plan:
    axes = spatial_axes(rank, input, channels_last)
    return plans.adaptive(input.shape, output_size, axes, "input")


def adaptive_avg_pool1d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of a sequence::

        y[c, i] = mean(input[c, bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The bins pool `L` cells to `O`. `output_size` and the rules are those of `adaptive_avg_pool`.

    Shapes:
        `(*batch, C, L)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the end
        of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.adaptive_avg_pool1d(x, 4))  # neighbours share a cell
        [[3.  3.5 3.  3.5]]
    """
    return calls.average("adaptive_avg_pool1d", input, _plan(1, input, channels_last, output_size))


def adaptive_avg_pool2d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of an image::

        y[c, i, j] = mean(input[c, bin(i), bin(j)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The window is the grid of each axis's bin, where `L` cells become `O`. `output_size` and the
    rules are those of `adaptive_avg_pool`.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the
        end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.adaptive_avg_pool2d(x, (1, None)))  # None keeps the width
        [[[2.5 7.5 5.  5. ]]]
    """
    return calls.average("adaptive_avg_pool2d", input, _plan(2, input, channels_last, output_size))


def adaptive_avg_pool3d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of a volume::

        y[c, i, j, k] = mean(input[c, bin(i), bin(j), bin(k)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The window is the grid of each axis's bin, where `L` cells become `O`. `output_size` and the
    rules are those of `adaptive_avg_pool`.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the
        end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.adaptive_avg_pool3d(x, 1))  # the mean of the volume
        [[[[5.]]]]
    """
    return calls.average("adaptive_avg_pool3d", input, _plan(3, input, channels_last, output_size))


@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of a sequence::

        y[c, i] = max(input[c, bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The bins pool `L` cells to `O`. `output_size` and the rules are those of `adaptive_max_pool`.
    With `return_indices` it also gives indices, as `max_pool1d_with_indices` does.

    Shapes:
        `(*batch, C, L)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the end
        of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.adaptive_max_pool1d(x, 3))  # the first two bins share the 5
        [[5. 5. 4.]]
    """
    plan = _plan(1, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool1d", input, plan, return_indices, x_name="input")


@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of an image::

        y[c, i, j] = max(input[c, bin(i), bin(j)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The window is the grid of each axis's bin, where `L` cells become `O`. `output_size` and the
    rules are those of `adaptive_max_pool`. With `return_indices` it also gives indices, as
    `max_pool2d_with_indices` does.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the
        end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(*jaxpool.adaptive_max_pool2d(x, (1, 2), return_indices=True))
        [[[9. 8.]]] [[[1 6]]]
    """
    plan = _plan(2, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool2d", input, plan, return_indices, x_name="input")


@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: Literal[True],
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of a volume::

        y[c, i, j, k] = max(input[c, bin(i), bin(j), bin(k)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    The window is the grid of each axis's bin, where `L` cells become `O`. `output_size` and the
    rules are those of `adaptive_max_pool`. With `return_indices` it also gives indices, as
    `max_pool3d_with_indices` does.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, *output_size)`. `channels_last` moves `C` to the
        end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.adaptive_max_pool3d(x, (1, None, None)))  # over the depth alone
        [[[[4. 9.]
           [8. 7.]]]]
    """
    plan = _plan(3, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool3d", input, plan, return_indices, x_name="input")
