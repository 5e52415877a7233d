"""`adaptive_avg_pool{N}d` and `adaptive_max_pool{N}d`."""

from jax import Array

from jaxpool._api import calls, overloads
from jaxpool._api.publishing import public
from jaxpool._api.torch.averages import avg_pool2d
from jaxpool._api.torch.layout import spatial_axes
from jaxpool._api.torch.maxima import max_pool2d
from jaxpool._arguments import plans
from jaxpool._geometry.windows import Plan
from jaxpool._types import Input, OutputSize, WithIndices


def _plan(rank: int, input: Input, channels_last: bool, output_size: OutputSize) -> Plan:
    axes = spatial_axes(rank, input, channels_last)
    return plans.adaptive(input.shape, output_size, axes, "input")


@public(like=avg_pool2d)
def adaptive_avg_pool2d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = mean(input[c, bin(i), bin(j)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Along each pooled axis, `L` elements become `O`.

    Shapes:
        The result has the layout of `input`, with `output_size` along the pooled axes.

    Args:
        output_size: The number of bins: an int, or one for each pooled axis. It may exceed the
            input's length, and `None` keeps that length.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.adaptive_avg_pool2d(x, (1, None)))  # None keeps the width
        [[[2.5 7.5 5.  5. ]]]
    """
    return calls.average("adaptive_avg_pool2d", input, _plan(2, input, channels_last, output_size))


@public(like=adaptive_avg_pool2d)
def adaptive_avg_pool1d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of a sequence, `(*batch, C, L)`::

        y[c, i] = mean(input[c, bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.adaptive_avg_pool1d(x, 4))  # neighbours share an element
        [[3.  3.5 3.  3.5]]
    """
    return calls.average("adaptive_avg_pool1d", input, _plan(1, input, channels_last, output_size))


@public(like=adaptive_avg_pool2d)
def adaptive_avg_pool3d(
    input: Input, output_size: OutputSize, *, channels_last: bool = False
) -> Array:
    """PyTorch's adaptive average pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = mean(input[c, bin(i), bin(j), bin(k)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.adaptive_avg_pool3d(x, 1))  # the mean of the volume
        [[[[5.]]]]
    """
    return calls.average("adaptive_avg_pool3d", input, _plan(3, input, channels_last, output_size))


@public(like=max_pool2d)
@overloads.adaptive_nd
def adaptive_max_pool2d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = max(input[c, bin(i), bin(j)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Along each pooled axis, `L` elements become `O`. The winner is chosen as in `max_pool`.

    Shapes:
        The result has the layout of `input`, with `output_size` along the pooled axes.

    Args:
        output_size: The number of bins: an int, or one for each pooled axis. It may exceed the
            input's length, and `None` keeps that length.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(*jaxpool.adaptive_max_pool2d(x, (1, 2), return_indices=True))
        [[[9. 8.]]] [[[1 6]]]
    """
    plan = _plan(2, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool2d", input, plan, return_indices, x_name="input")


@public(like=adaptive_max_pool2d)
@overloads.adaptive_nd
def adaptive_max_pool1d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of a sequence, `(*batch, C, L)`::

        y[c, i] = max(input[c, bin(i)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.adaptive_max_pool1d(x, 3))  # the first two bins share the 5
        [[5. 5. 4.]]
    """
    plan = _plan(1, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool1d", input, plan, return_indices, x_name="input")


@public(like=adaptive_max_pool2d)
@overloads.adaptive_nd
def adaptive_max_pool3d(
    input: Input,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's adaptive max pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = max(input[c, bin(i), bin(j), bin(k)])
        bin(i) = range(floor(i * L / O), ceil((i + 1) * L / O))

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.adaptive_max_pool3d(x, (1, None, None)))  # over the depth alone
        [[[[4. 9.]
           [8. 7.]]]]
    """
    plan = _plan(3, input, channels_last, output_size)
    return calls.winners("adaptive_max_pool3d", input, plan, return_indices, x_name="input")
