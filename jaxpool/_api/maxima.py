"""Max and min pooling with fixed windows, over any axes."""

from typing import SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls, overloads
from jaxpool._api.publishing import public
from jaxpool._arguments.windows import plan_for
from jaxpool._ops.selections import Selection
from jaxpool._reductions import Reduction
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding, WithIndices


@public()
@overloads.fixed
def max_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the maximum of each window::

        y[i] = max(window(i))
        window(i) = x[i * stride - low + dilation * arange(kernel_size)]

    The formula holds along each of `axes`, where `low` is the padding before the axis. A window
    leaves out masked elements, and padding that no `boundary` fills.

    The winner of a window is its first largest element, in row-major order over `axes`. NaN beats
    everything, and the last NaN wins. The value, the index and every derivative come from that one
    element. An empty window gives `-inf` (or the lowest value of a dtype without it), index -1 and
    no gradient.

    Shapes:
        The result has the dtype of `x` and its shape, but with the lengths of `output_shape` along
        `axes`. Indices have the shape of the result.

    Args:
        x: A real array of any rank and dtype.
        kernel_size: The window size: an int, or one for each pooled axis. `None` is the whole
            length of an axis.
        stride: The step between windows: an int, or one for each pooled axis. `None` means
            `kernel_size`.
        padding: How much to add at both ends of an axis: an int, or a sequence with an int or a
            `(low, high)` pair for each pooled axis. Or `"VALID"` for none; or, with an explicit
            `stride`, `"SAME"`, `"SAME_LOWER"` or `"CAUSAL"`.
        axes: The axis to pool, or several in any order. The other axes pass through.
        dilation: The step between the elements of a window: an int, or one for each pooled axis.
        ceil_mode: Whether to keep a last, partial window, unless it would start past the input.
        where: A bool mask that broadcasts to `x`. Elements where it is false are left out.
        return_indices: Whether to return a pair: the values, and the int32 indices of the winners.
        index_axes: The axes of `x` that an index runs over, in row-major order. They default to
            `axes`, and must contain them.
        boundary: How to fill the padding, as in `numpy.pad`: `"wrap"`, `"reflect"`, `"symmetric"`,
            `"edge"` or `"constant"` (zeros). `None` leaves it empty. Each pooled axis may have its
            own. The gradient of a copy, and any index of it, go to its source.
        min_count: The fewest elements that a window needs. With fewer, it is empty.
        empty_value: What an empty window gives in place of its usual value: a scalar that fits the
            dtype of the result.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 5, 2, 4, 3])
        >>> values, indices = jaxpool.max_pool(x, 2, axes=0, ceil_mode=True, return_indices=True)
        >>> print(values, indices)
        [5 4 3] [1 3 4]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value)
    return calls.winners("max_pool", x, plan, return_indices, index_axes, selection)


@public(like=max_pool)
@overloads.fixed
def min_pool(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    where: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the minimum of each window::

        y[i] = min(window(i))

    `window` and the choice of a winner are as in `max_pool`, so NaN still beats everything. An
    empty window gives `inf` (or the highest value of a dtype without it), index -1 and no gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.min_pool(jnp.array([3, 1, 4, 5, 9]), 2, 1, "CAUSAL", axes=0))
        [3 1 1 4 5]
    """
    plan = plan_for(x, where, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    selection = Selection(where, min_count, empty_value)
    return calls.winners("min_pool", x, plan, return_indices, index_axes, selection, Reduction.MIN)
