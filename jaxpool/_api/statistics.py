"""Variance, quantile, log-sum-exp and GeM pooling with fixed windows, over any axes."""

from collections.abc import Sequence
from typing import Literal, SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._api.publishing import public
from jaxpool._api.sums import lp_pool
from jaxpool._arguments.statistics import at_least_zero, mean_power
from jaxpool._arguments.windows import plan_for
from jaxpool._jobs import LogSumExp, PowerMean
from jaxpool._ops.selections import Selection
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding, Weights


@public(like=lp_pool)
def var_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    ddof: float = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the variance of each window::

        y[i] = sum((w - mean(w)) ** 2) / (len(w) - ddof)
        w = window(i)

    `window` is defined in `max_pool`. The variance is accurate far from zero, never negative, and
    exactly 0 on constant data.

    Args:
        ddof: What to subtract from the number of elements, at least 0. A window with no more
            elements than this is empty, and gives 0.
        weights: A weight of at least 0 for each element, which broadcasts to `x`. They weigh the
            mean and the squares, and their sum stands for the number of elements. Floats have a
            gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.var_pool(jnp.array([2**30 + 1, 2**30 + 7, 5, 5]), 2, axes=0))
        [9. 0.]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value, weights)
    return calls.variance("var_pool", x, plan, ddof, selection, is_root=False)


@public(like=var_pool)
def std_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    ddof: float = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the standard deviation of each window::

        y[i] = sqrt(sum((w - mean(w)) ** 2) / (len(w) - ddof))
        w = window(i)

    `window` is defined in `max_pool`. The result is right even where the variance would overflow or
    underflow. Where it is 0, so is its gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> y = jaxpool.std_pool(jnp.array([1e30, 7e30]), 2, axes=0)
        >>> print(f"{y.item():.3g}")  # though the variance overflows
        3e+30
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value, weights)
    return calls.variance("std_pool", x, plan, ddof, selection, is_root=True)


@public(like=var_pool)
def median_pool(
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
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the median of each window::

        y[i] = (w[(len(w) - 1) // 2] + w[len(w) // 2]) / 2
        w = sorted(window(i))

    `window` is defined in `max_pool`. Of an even number of elements, each of the middle two gets
    half the gradient. Equal elements are ranked in row-major order over `axes`. A window with a NaN
    gives NaN, and an empty one gives 0. Neither passes back a gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 2, 90, 4, 5])
        >>> print(jaxpool.median_pool(x, 3, 1, "SAME", axes=0, boundary="edge"))
        [1. 2. 4. 5. 5.]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value)
    return calls.quantile("median_pool", x, plan, 0.5, "linear", selection)


@public(like=var_pool)
def quantile_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    q: float | Sequence[float] | Input,
    method: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes a quantile of each window, or several::

        y[i] = numpy.quantile(window(i), q, method=method)

    `window` is defined in `max_pool`. The gradient goes to the one or two elements that were read,
    by their weights. Equal elements are ranked in row-major order over `axes`. A window with a NaN
    gives NaN, and an empty one gives 0. Neither passes back a gradient.

    Args:
        q: A static number from 0 to 1. A sequence of them adds a first axis to the result.
        method: What to give if the quantile lies between two elements. `"lower"`, `"higher"` and
            `"nearest"` give one of them, in the dtype of `x`. `"linear"` interpolates between them,
            and `"midpoint"` takes their mean.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 2, 90, 4, 5, 3])
        >>> print(jaxpool.quantile_pool(x, 4, 1, axes=0, q=[0, 0.5]))
        [[1.  2.  3. ]
         [3.  4.5 4.5]]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value)
    return calls.quantile("quantile_pool", x, plan, q, method, selection)


@public(like=var_pool)
def logsumexp_pool(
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
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes a smooth maximum of each window::

        y[i] = log(sum(exp(window(i))))

    `window` is defined in `max_pool`. A window that is empty, or holds only `-inf`, gives `-inf`
    and passes back no gradient. Elements of `inf` share their window's gradient equally. The result
    is never below the window's maximum.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> y = jaxpool.logsumexp_pool(jnp.array([900.0, 900.0]), 2, axes=0)
        >>> print(f"{y.item():.2f}")  # 900 + log(2), though exp(900) overflows
        900.69
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.statistic(
        LogSumExp("logsumexp_pool", plan), x, Selection(where, min_count, empty_value)
    )


@public(like=var_pool)
def gem_pool(
    x: Input,
    kernel_size: KernelSize = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    p: float | Input = 3.0,
    eps: float = 1e-6,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    boundary: Boundary = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the generalised mean of each window::

        y[i] = mean(maximum(window(i), eps) ** p) ** (1 / p)

    `window` is defined in `max_pool`. The mean overflows or underflows only where the result does.
    An empty window gives 0. From Radenovic, Tolias and Chum, "Fine-tuning CNN Image Retrieval with
    No Human Annotation" (2018).

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`. By default a
        window is the whole of `axes`, and those lengths are 1.

    Args:
        p: The power: a number, or an array that broadcasts to `x` and has length 1 on `axes`. It
            may be traced, and has a gradient. It must be above 0 if it is concrete; a traced one
            may be anything, and 0 gives the geometric mean.
        eps: The floor of the elements, at least 0. Elements under it get no gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> y = jaxpool.gem_pool(jnp.array([1.0, 7.0]), axes=0)
        >>> print(f"{y.item():.2f}")  # between the mean and the maximum
        5.56
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    power, powers = mean_power(p, x.shape, plan)
    job = PowerMean("gem_pool", plan, power, at_least_zero("eps", eps))
    return calls.statistic(job, x, Selection(where, min_count, empty_value), powers)
