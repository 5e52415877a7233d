"""`max_pool{N}d` and `max_pool{N}d_with_indices`."""

from jax import Array

from jaxpool._api import calls, overloads
from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._types import ExplicitPadding, Input, Ints, WithIndices


@public(like=max_pool)
@overloads.fixed_nd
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
    """PyTorch's max pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = max(input[c, taps(i), taps(j)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    A window is the grid of the positions in each axis's `taps`. `low` is the padding before an
    axis, and positions outside the input are left out. The winner is chosen as in `max_pool`.

    Shapes:
        The result has the layout of `input`, and the pooled lengths that `output_shape` gives.

    Args:
        input: A real array of any dtype, with zero or more batch axes.
        kernel_size: The window size: an int, or one for each pooled axis.
        padding: How much to add at both ends of an axis: an int, or a sequence with an int or a
            `(low, high)` pair for each pooled axis. As in PyTorch, it cannot be a name.
        return_indices: Whether to return a pair: the values, and the winners' int32 positions in
            the flattened pooled axes.
        channels_last: Whether `C` is the last axis, in the input and in every result.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.max_pool2d(x, 2))  # the stride defaults to the kernel size
        [[[9. 8.]]]
    """
    plan = fixed_plan(
        "max_pool", 2, input, channels_last, kernel_size, stride, padding, ceil_mode, dilation
    )
    return calls.winners("max_pool2d", input, plan, return_indices, x_name="input")


@public(like=max_pool2d)
@overloads.fixed_nd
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
    """PyTorch's max pooling of a sequence, `(*batch, C, L)`::

        y[c, i] = max(input[c, taps(i)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.max_pool1d(x, 2, ceil_mode=True))  # keeps the partial window
        [[5. 4. 3.]]
    """
    plan = fixed_plan(
        "max_pool", 1, input, channels_last, kernel_size, stride, padding, ceil_mode, dilation
    )
    return calls.winners("max_pool1d", input, plan, return_indices, x_name="input")


@public(like=max_pool2d)
@overloads.fixed_nd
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
    """PyTorch's max pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = max(input[c, taps(i), taps(j), taps(k)])
        taps(i) = i * stride - low + dilation * arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.max_pool3d(x, (1, 2, 2)).tolist())  # each slice by itself
        [[[[9.0]], [[8.0]]]]
    """
    plan = fixed_plan(
        "max_pool", 3, input, channels_last, kernel_size, stride, padding, ceil_mode, dilation
    )
    return calls.winners("max_pool3d", input, plan, return_indices, x_name="input")


@public(like=max_pool2d)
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
    """Gives the maxima of `max_pool2d`, and their positions in `(*batch, C, H, W)`::

        y[c, i, j] = input[c, h, w]
        indices[c, i, j] = h * W + w

    An index does not count the padding, and is -1 for a window that holds only padding.

    Shapes:
        The values have the layout of `input`, and the pooled lengths that `output_shape` gives. The
        indices are int32, and have the same shape.

    Args:
        return_indices: Ignored, as in PyTorch.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(*jaxpool.max_pool2d_with_indices(x, 2))
        [[[9. 8.]]] [[[1 6]]]
    """
    return max_pool2d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


@public(like=max_pool2d_with_indices)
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
    """Gives the maxima of `max_pool1d`, and their positions in `(*batch, C, L)`::

        y[c, i] = input[c, t]
        indices[c, i] = t

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(*jaxpool.max_pool1d_with_indices(x, 2))
        [[5. 4.]] [[1 3]]
    """
    return max_pool1d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )


@public(like=max_pool2d_with_indices)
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
    """Gives the maxima of `max_pool3d`, and their positions in `(*batch, C, D, H, W)`::

        y[c, i, j, k] = input[c, d, h, w]
        indices[c, i, j, k] = (d * H + h) * W + w

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(*jaxpool.max_pool3d_with_indices(x, (2, 2, 1)))
        [[[[8. 9.]]]] [[[[6 1]]]]
    """
    return max_pool3d(
        input, kernel_size, stride, padding, dilation, ceil_mode, True, channels_last=channels_last
    )
