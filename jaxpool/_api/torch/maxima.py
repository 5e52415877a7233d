"""`max_pool{N}d` and `max_pool{N}d_with_indices`."""

from typing import Literal, overload

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._types import ExplicitPadding, Input, Ints, WithIndices


# `True` has a default only because it follows others: a call without it matches the first overload.
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of a sequence::

        y[c, i] = max(input[c, taps(i)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    `low` is the padding before the axis, and taps outside the input are left out. The arguments and
    the rules are those of `max_pool`, but `padding` cannot be a name. With `return_indices` it is
    `max_pool1d_with_indices`.

    Shapes:
        `(*batch, C, L)` becomes `(*batch, C, O)`, by the rule of `output_shape`. `channels_last`
        moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.max_pool1d(x, 2, ceil_mode=True))  # keeps the partial window
        [[5. 4. 3.]]
    """
    plan = fixed_plan(
        "max_pool", 1, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool1d", input, plan, return_indices, x_name="input")


@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of an image::

        y[c, i, j] = max(input[c, taps(i), taps(j)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    The window is the grid of each axis's taps. `low` is the padding before an axis, and taps
    outside the input are left out. The arguments and the rules are those of `max_pool`, but
    `padding` cannot be a name. With `return_indices` it is `max_pool2d_with_indices`.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.max_pool2d(x, 2))  # the stride defaults to the kernel size
        [[[9. 8.]]]
    """
    plan = fixed_plan(
        "max_pool", 2, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool2d", input, plan, return_indices, x_name="input")


@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    *,
    channels_last: bool = False,
) -> Array: ...
@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True] = ...,
    *,
    channels_last: bool = False,
) -> WithIndices: ...
@overload
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices: ...
def max_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> Array | WithIndices:
    """PyTorch's max pooling of a volume::

        y[c, i, j, k] = max(input[c, taps(i), taps(j), taps(k)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    The window is the grid of each axis's taps. `low` is the padding before an axis, and taps
    outside the input are left out. The arguments and the rules are those of `max_pool`, but
    `padding` cannot be a name. With `return_indices` it is `max_pool3d_with_indices`.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, Od, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.max_pool3d(x, (1, 2, 2)).tolist())  # each slice by itself
        [[[[9.0]], [[8.0]]]]
    """
    plan = fixed_plan(
        "max_pool", 3, input, channels_last, kernel_size, stride, padding, dilation, ceil_mode
    )
    return calls.winners("max_pool3d", input, plan, return_indices, x_name="input")


def max_pool1d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """Gives the maxima of `max_pool1d`, and the cell that won each::

        y[c, i] = input[c, t]
        indices[c, i] = t

    An index does not count the padding, and is -1 for a window with no real cell. As in PyTorch,
    `return_indices` is ignored.

    Shapes:
        `(*batch, C, L)` becomes a pair of `(*batch, C, O)`: the values, and int32 indices.
        `channels_last` moves `C` to the end of all three.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(*jaxpool.max_pool1d_with_indices(x, 2))
        [[5. 4.]] [[1 3]]
    """
    return max_pool1d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


def max_pool2d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """Gives the maxima of `max_pool2d`, and the cell that won each::

        y[c, i, j] = input[c, h, w]
        indices[c, i, j] = h * W + w

    An index does not count the padding, and is -1 for a window with no real cell. As in PyTorch,
    `return_indices` is ignored.

    Shapes:
        `(*batch, C, H, W)` becomes a pair of `(*batch, C, Oh, Ow)`: the values, and int32 indices.
        `channels_last` moves `C` to the end of all three.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(*jaxpool.max_pool2d_with_indices(x, 2))
        [[[9. 8.]]] [[[1 6]]]
    """
    return max_pool2d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


def max_pool3d_with_indices(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    channels_last: bool = False,
) -> WithIndices:
    """Gives the maxima of `max_pool3d`, and the cell that won each::

        y[c, i, j, k] = input[c, d, h, w]
        indices[c, i, j, k] = (d * H + h) * W + w

    An index does not count the padding, and is -1 for a window with no real cell. As in PyTorch,
    `return_indices` is ignored.

    Shapes:
        `(*batch, C, D, H, W)` becomes a pair of `(*batch, C, Od, Oh, Ow)`: the values, and int32
        indices. `channels_last` moves `C` to the end of all three.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(*jaxpool.max_pool3d_with_indices(x, (2, 2, 1)))
        [[[[8. 9.]]]] [[[[6 1]]]]
    """
    return max_pool3d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )
