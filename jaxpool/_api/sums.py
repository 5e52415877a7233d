"""Sum, average, lp and blur pooling with fixed windows, over any axes."""

from typing import SupportsIndex

from jax import Array

from jaxpool._api import calls
from jaxpool._arguments import checks
from jaxpool._arguments.checks import shape_of
from jaxpool._arguments.windows import blurring, sliding
from jaxpool._ops import sums
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding


def sum_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
) -> Array:
    """Adds up each window::

        y[i] = sum(window(i))

    `window` and the arguments are those of `max_pool`. Floats are summed in float32 or wider, and
    keep their dtype. Integers and bool promote as in `jnp.sum`. A window with no real cell gives 0.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.sum_pool(jnp.arange(5), 3, 1, "SAME", axes=0))
        [1 3 6 9 7]
    """
    shape = shape_of("x", x, where)
    plan = sliding(shape, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.total("sum_pool", x, plan, where)


def avg_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    count_include_pad: bool = True,
    divisor_override: SupportsIndex | None = None,
    boundary: Boundary = None,
) -> Array:
    """Averages each window::

        y[i] = sum(window(i)) / n
        n = len(window(i)) + count_include_pad * padded(i)

    `window` and the other arguments are those of `max_pool`. `padded(i)` counts the taps on padding
    that no `boundary` fills. Masked cells never count, nor does what `ceil_mode` hangs over the
    padding. A window with no real cell gives 0.

    Floats are summed in float32 or wider, and keep their dtype. Integers and bool promote as in
    `jnp.mean`.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`.

    Args:
        count_include_pad: Count declared padding in the divisor too.
        divisor_override: A non-zero int to divide by, instead of `n`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([2.0, jnp.nan, 4.0, 8.0])
        >>> print(jaxpool.avg_pool(x, 3, 1, "SAME", axes=0, where=~jnp.isnan(x)))
        [1. 3. 6. 4.]
    """
    shape = shape_of("x", x, where)
    plan = sliding(shape, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.average("avg_pool", x, plan, count_include_pad, divisor_override, where)


def lp_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    p: float,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
) -> Array:
    """Takes the p-norm of each window::

        y[i] = sum(abs(window(i)) ** p) ** (1 / p)

    `window` and the other arguments are those of `max_pool`. It overflows only where the result
    does, and its gradient on a window of zeros is 0. Dtypes are treated as in `avg_pool`, but `x`
    must be real.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`.

    Args:
        p: A number above 0, or `math.inf` for the largest magnitude.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> y = jaxpool.lp_pool(jnp.array([3e30, -4e30]), 2, axes=0, p=2)
        >>> print(f"{y.item():.3g}")  # though the squares overflow
        5e+30
    """
    shape = shape_of("x", x, where)
    plan = sliding(shape, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.norm("lp_pool", x, plan, p, where)


def blur_pool(
    x: Input,
    kernel_size: Ints = 3,
    stride: Ints | None = 2,
    padding: Padding | None = None,
    *,
    axes: Ints,
    boundary: Boundary = "reflect",
) -> Array:
    """Averages each window with binomial weights, which subsamples with little aliasing::

        y[i] = sum(weight(j) * x[i * stride - low + j] for j in range(k))
        weight(j) = comb(k - 1, j) / 2 ** (k - 1)

    That holds along each of `axes`, where `k` is `kernel_size` and `low` is the padding before the
    axis. From Zhang, "Making Convolutional Networks Shift-Invariant Again" (2019). Dtypes are
    treated as in `avg_pool`, but `x` must be real. The other arguments are those of `max_pool`.

    Shapes:
        The result is shaped as `x`, but for `axes`. With the default padding, a length `L` becomes
        `ceil(L / stride)`.

    Args:
        padding: `None` is `(k - 1) // 2` before and `k // 2` after.
        boundary: `None` pads with zeros.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.blur_pool(jnp.array([0.0, 4.0, 0.0, 0.0, 8.0]), axes=0))
        [2. 1. 4.]
    """
    plan = blurring(shape_of("x", x), kernel_size, stride, padding, axes, boundary)
    checks.real("x", x)
    return sums.blur("blur_pool", x, plan)
