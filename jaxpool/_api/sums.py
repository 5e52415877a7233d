"""Sum, average, lp and blur pooling with fixed windows, over any axes."""

from typing import SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._arguments import checks, plans, statistics
from jaxpool._arguments.windows import plan_for, sliding
from jaxpool._ops import sums
from jaxpool._ops.selections import Selection
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding, Ratio, Weights


@public(like=max_pool)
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
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Adds up each window::

        y[i] = sum(window(i))

    `window` is defined in `max_pool`. An empty window gives 0.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`.

    Args:
        x: An array of any rank. Floats are summed in float32 or wider, and keep their dtype.
            Integers and bool promote as in `jnp.sum`.
        weights: What to multiply each element by: real numbers, integers or bools that broadcast
            to `x`. Floats have a gradient, and make a sum of integers a float.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.sum_pool(jnp.arange(5), 3, 1, "SAME", axes=0))
        [1 3 6 9 7]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.total("sum_pool", x, plan, Selection(where, min_count, empty_value, weights))


@public(like=sum_pool)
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
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Averages each window::

        y[i] = sum(window(i)) / n
        n = len(window(i)) + count_include_pad * padded(i)

    `window` is defined in `max_pool`. `padded(i)` is how much of the window lies on padding that no
    `boundary` fills. Masked elements never count, nor does the part of a window that `ceil_mode`
    lets run past the padding. An empty window gives 0.

    Args:
        x: An array of any rank. Floats are summed in float32 or wider, and keep their dtype.
            Integers and bool promote as in `jnp.mean`.
        count_include_pad: Whether the divisor counts the padding too.
        divisor_override: A non-zero int to divide by, instead of `n`.
        weights: A weight for each element, which broadcasts to `x`. The mean is then
            `sum(weights * x) / sum(weights)`, and is empty if that divisor is 0. Floats have a
            gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([2.0, jnp.nan, 4.0, 8.0])
        >>> print(jaxpool.avg_pool(x, 3, 1, "SAME", axes=0, where=~jnp.isnan(x)))
        [1. 3. 6. 4.]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value, weights)
    return calls.average("avg_pool", x, plan, count_include_pad, divisor_override, selection)


@public(like=sum_pool)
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
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the p-norm of each window::

        y[i] = sum(abs(window(i)) ** p) ** (1 / p)

    `window` is defined in `max_pool`. The norm overflows only where the result does, and its
    gradient on a window of zeros is 0. An empty window gives 0.

    Args:
        x: A real array of any rank. Floats are computed on in float32 or wider, and keep their
            dtype. Integers and bool promote as in `jnp.mean`.
        p: A number above 0, or `math.inf` for the largest magnitude.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> y = jaxpool.lp_pool(jnp.array([3e30, -4e30]), 2, axes=0, p=2)
        >>> print(f"{y.item():.3g}")  # though the squares overflow
        5e+30
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.norm("lp_pool", x, plan, p, Selection(where, min_count, empty_value))


@public(like=lp_pool)
def blur_pool(
    x: Input,
    kernel_size: Ints = 3,
    stride: Ints | None = 2,
    padding: Padding | None = None,
    *,
    axes: Ints,
    boundary: Boundary = "reflect",
    sigma: Ratio | None = None,
) -> Array:
    """Averages each window with binomial or Gaussian weights, which leaves little aliasing::

        y[i] = sum(weight(j) * x[i * stride - low + j] for j in range(k))
        weight(j) = comb(k - 1, j) / 2 ** (k - 1), unless there is a sigma

    The formula holds along each of `axes`, where `k` is `kernel_size` and `low` is the padding
    before the axis. From Zhang, "Making Convolutional Networks Shift-Invariant Again" (2019).

    Shapes:
        The result is shaped as `x`, except along `axes`. With the default padding, a length `L`
        becomes `ceil(L / stride)`.

    Args:
        kernel_size: The window size: an int, or one for each pooled axis.
        padding: An int, a sequence with an int or a `(low, high)` pair for each pooled axis, or a
            name such as `"SAME"`. `None` is `(k - 1) // 2` before and `k // 2` after.
        boundary: How to fill the padding, as in `numpy.pad`: `"wrap"`, `"reflect"`, `"symmetric"`
            or `"edge"`. `"constant"` and `None` give zeros. Each pooled axis may have its own.
        sigma: A standard deviation above 0, or one for each pooled axis. The weights are then a
            Gaussian about the window's centre, scaled to sum to 1. `kernel_size` cuts it off.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.blur_pool(jnp.array([0.0, 4.0, 0.0, 0.0, 8.0]), axes=0))
        [2. 1. 4.]
    """
    rank = len(plans.pooled_axes(checks.shape_of("x", x), axes, "x"))
    sizes = checks.positive_per_axis("kernel_size", kernel_size, rank)
    padding = [((size - 1) // 2, size // 2) for size in sizes] if padding is None else padding
    plan = sliding(x.shape, sizes, stride, padding, axes, 1, False, boundary)
    checks.real("x", x)
    return sums.blur("blur_pool", x, plan, statistics.sigmas(sigma, rank))
