"""`avg_pool{N}d` and `lp_pool{N}d`."""

from typing import SupportsIndex

from jax import Array

from jaxpool._api import calls
from jaxpool._api.publishing import public
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._api.torch.maxima import max_pool2d
from jaxpool._types import ExplicitPadding, Input, Ints


@public(like=max_pool2d)
def avg_pool2d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = sum(input[c, taps(i), taps(j)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    A window is the grid of the positions in each axis's `taps`. `low` is the padding before an
    axis, and positions outside the input are left out. `n` counts the positions of the window that
    lie on the input, and with `count_include_pad` those on the padding.

    Args:
        input: An array with zero or more batch axes. Floats keep their dtype, and integers and bool
            promote as in `jnp.mean`.
        count_include_pad: Whether the divisor counts the padding too.
        divisor_override: A non-zero int to divide by, instead of `n`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.avg_pool2d(x, 2, 1))  # windows that overlap
        [[[5.   6.25 5.  ]]]
    """
    plan = fixed_plan("avg_pool", 2, input, channels_last, kernel_size, stride, padding, ceil_mode)
    return calls.average("avg_pool2d", input, plan, count_include_pad, divisor_override)


@public(like=avg_pool2d)
def avg_pool1d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of a sequence, `(*batch, C, L)`::

        y[c, i] = sum(input[c, taps(i)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.avg_pool1d(x, 2, 2, 1))  # the padding counts
        [[0.5 3.5 3.5]]
    """
    plan = fixed_plan("avg_pool", 1, input, channels_last, kernel_size, stride, padding, ceil_mode)
    return calls.average("avg_pool1d", input, plan, count_include_pad)


@public(like=avg_pool2d)
def avg_pool3d(
    input: Input,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: ExplicitPadding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's average pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = sum(input[c, taps(i), taps(j), taps(k)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.avg_pool3d(x, 2, divisor_override=1))  # a sum
        [[[[40.]]]]
    """
    plan = fixed_plan("avg_pool", 3, input, channels_last, kernel_size, stride, padding, ceil_mode)
    return calls.average("avg_pool3d", input, plan, count_include_pad, divisor_override)


@public(like=max_pool2d)
def lp_pool2d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of an image, `(*batch, C, H, W)`::

        y[c, i, j] = (K * mean(input[c, taps(i), taps(j)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    `p` is `norm_type`, and `K` is the number of elements in a full window. Unlike `lp_pool`, this
    takes no absolute value, and scales up a window that `ceil_mode` cuts short.

    Args:
        input: A real array with zero or more batch axes. Floats keep their dtype, and integers and
            bool promote as in `jnp.mean`.
        norm_type: A number above 0, or `math.inf` for the largest magnitude.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 2.0], [2.0, 4.0]]])
        >>> round(jaxpool.lp_pool2d(x, 2, 2).item(), 3)  # sqrt(1 + 4 + 4 + 16)
        5.0
    """
    plan = fixed_plan("lp_pool", 2, input, channels_last, kernel_size, stride, 0, ceil_mode)
    return calls.norm("lp_pool2d", input, plan, norm_type, like_torch=True)


@public(like=lp_pool2d)
def lp_pool1d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of a sequence, `(*batch, C, L)`::

        y[c, i] = (K * mean(input[c, taps(i)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 3.0, 4.0]])
        >>> y = jaxpool.lp_pool1d(x, 1, 2, ceil_mode=True)
        >>> [round(each, 3) for each in y.tolist()[0]]  # the last element counts twice
        [4.0, 8.0]
    """
    plan = fixed_plan("lp_pool", 1, input, channels_last, kernel_size, stride, 0, ceil_mode)
    return calls.norm("lp_pool1d", input, plan, norm_type, like_torch=True)


@public(like=lp_pool2d)
def lp_pool3d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of a volume, `(*batch, C, D, H, W)`::

        y[c, i, j, k] = (K * mean(input[c, taps(i), taps(j), taps(k)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[5.0]], [[-2.0]]]])
        >>> round(jaxpool.lp_pool3d(x, 1, (2, 1, 1)).item(), 3)  # not 7: the sign stays
        3.0
    """
    plan = fixed_plan("lp_pool", 3, input, channels_last, kernel_size, stride, 0, ceil_mode)
    return calls.norm("lp_pool3d", input, plan, norm_type, like_torch=True)
