"""`avg_pool{N}d` and `lp_pool{N}d`."""

from typing import SupportsIndex

from jax import Array

from jaxpool._api import calls
from jaxpool._api.torch.layout import fixed_plan
from jaxpool._types import ExplicitPadding, Input, Ints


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
    """PyTorch's average pooling of a sequence::

        y[c, i] = sum(input[c, taps(i)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    `low` is the padding before the axis, and taps outside the input are left out. `n` counts the
    taps on the input, and with `count_include_pad` those on the padding. As in PyTorch, there is no
    `divisor_override`. The arguments and the rules are those of `avg_pool`, but `padding` cannot be
    a name.

    Shapes:
        `(*batch, C, L)` becomes `(*batch, C, O)`, by the rule of `output_shape`. `channels_last`
        moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 5.0, 2.0, 4.0, 3.0]])
        >>> print(jaxpool.avg_pool1d(x, 2, 2, 1))  # the padding counts
        [[0.5 3.5 3.5]]
    """
    plan = fixed_plan(
        "avg_pool", 1, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool1d", input, plan, count_include_pad)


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
    """PyTorch's average pooling of an image::

        y[c, i, j] = sum(input[c, taps(i), taps(j)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    The window is the grid of each axis's taps. `low` is the padding before an axis, and taps
    outside the input are left out. `n` counts the taps on the input, and with `count_include_pad`
    those on the padding. `divisor_override` replaces it. The arguments and the rules are those of
    `avg_pool`, but `padding` cannot be a name.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 9.0, 2.0, 3.0], [4.0, 6.0, 8.0, 7.0]]])
        >>> print(jaxpool.avg_pool2d(x, 2, 1))  # windows that overlap
        [[[5.   6.25 5.  ]]]
    """
    plan = fixed_plan(
        "avg_pool", 2, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool2d", input, plan, count_include_pad, divisor_override)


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
    """PyTorch's average pooling of a volume::

        y[c, i, j, k] = sum(input[c, taps(i), taps(j), taps(k)]) / n
        taps(i) = i * stride - low + arange(kernel_size)

    The window is the grid of each axis's taps. `low` is the padding before an axis, and taps
    outside the input are left out. `n` counts the taps on the input, and with `count_include_pad`
    those on the padding. `divisor_override` replaces it. The arguments and the rules are those of
    `avg_pool`, but `padding` cannot be a name.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, Od, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[1.0, 9.0], [2.0, 3.0]], [[4.0, 6.0], [8.0, 7.0]]]])
        >>> print(jaxpool.avg_pool3d(x, 2, divisor_override=1))  # a sum
        [[[[40.]]]]
    """
    plan = fixed_plan(
        "avg_pool", 3, input, channels_last, kernel_size, stride, padding, 1, ceil_mode
    )
    return calls.average("avg_pool3d", input, plan, count_include_pad, divisor_override)


def lp_pool1d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of a sequence::

        y[c, i] = (kernel_size * mean(input[c, taps(i)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    `p` is `norm_type`. Unlike `lp_pool`, it takes no absolute value, and scales up a window that
    `ceil_mode` cuts short. A `norm_type` of `math.inf` gives the largest magnitude.

    Shapes:
        `(*batch, C, L)` becomes `(*batch, C, O)`, by the rule of `output_shape`. `channels_last`
        moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 3.0, 4.0]])
        >>> y = jaxpool.lp_pool1d(x, 1, 2, ceil_mode=True)
        >>> [round(each, 3) for each in y.tolist()[0]]  # the last cell counts twice
        [4.0, 8.0]
    """
    plan = fixed_plan("lp_pool", 1, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool1d", input, plan, norm_type, like_torch=True)


def lp_pool2d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of an image::

        y[c, i, j] = (K * mean(input[c, taps(i), taps(j)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    The window is the grid of each axis's taps. `p` is `norm_type`, and `K` counts the taps of a
    full window. Unlike `lp_pool`, it takes no absolute value, and scales up a window that
    `ceil_mode` cuts short. A `norm_type` of `math.inf` gives the largest magnitude.

    Shapes:
        `(*batch, C, H, W)` becomes `(*batch, C, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[1.0, 2.0], [2.0, 4.0]]])
        >>> round(jaxpool.lp_pool2d(x, 2, 2).item(), 3)  # sqrt(1 + 4 + 4 + 16)
        5.0
    """
    plan = fixed_plan("lp_pool", 2, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool2d", input, plan, norm_type, like_torch=True)


def lp_pool3d(
    input: Input,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """PyTorch's lp pooling of a volume::

        y[c, i, j, k] = (K * mean(input[c, taps(i), taps(j), taps(k)] ** p)) ** (1 / p)
        taps(i) = i * stride + arange(kernel_size)

    The window is the grid of each axis's taps. `p` is `norm_type`, and `K` counts the taps of a
    full window. Unlike `lp_pool`, it takes no absolute value, and scales up a window that
    `ceil_mode` cuts short. A `norm_type` of `math.inf` gives the largest magnitude.

    Shapes:
        `(*batch, C, D, H, W)` becomes `(*batch, C, Od, Oh, Ow)`, by the rule of `output_shape`.
        `channels_last` moves `C` to the end of both.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[[[5.0]], [[-2.0]]]])
        >>> round(jaxpool.lp_pool3d(x, 1, (2, 1, 1)).item(), 3)  # not 7: the sign stays
        3.0
    """
    plan = fixed_plan("lp_pool", 3, input, channels_last, kernel_size, stride, 0, 1, ceil_mode)
    return calls.norm("lp_pool3d", input, plan, norm_type, like_torch=True)
