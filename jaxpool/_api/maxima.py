"""Max and min pooling with fixed windows, over any axes."""

from typing import Literal, overload

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._arguments.checks import shape_of
from jaxpool._arguments.windows import sliding
from jaxpool._reductions import Reduction
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding, WithIndices


@overload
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
    return_indices: Literal[False] = False,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> Array: ...
@overload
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
    return_indices: Literal[True],
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> WithIndices: ...
@overload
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
    return_indices: bool,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices: ...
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
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the maximum of each window::

        y[i] = max(window(i))
        window(i) = x[i * stride - low + dilation * arange(kernel_size)]

    That holds along each of `axes`, where `low` is the padding before the axis. A window leaves out
    its masked taps, and those outside `x` that no `boundary` fills.

    The winner of a window is its first best cell, in row-major order over `axes`. NaN beats
    everything, and the last NaN wins. The value, the index and every derivative come from that one
    cell. A window with no real cell gives `-inf` (or the lowest value of a dtype without it), index
    -1 and no gradient.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`. It has the
        dtype of `x`. With `return_indices` it is a pair of that and int32 indices of the same
        shape.

    Args:
        x: A real array of any rank and dtype.
        kernel_size: The taps of a window: an int, or one for each of `axes`. `None` is the whole
            length of an axis.
        stride: The step between windows, likewise. `None` means `kernel_size`.
        padding: Cells added at both ends: an int, or an int or a `(low, high)` pair for each
            axis. Or `"VALID"`; or, with an explicit `stride`, `"SAME"`, `"SAME_LOWER"` or
            `"CAUSAL"`.
        axes: The axes to pool, in any order. The others are carried along.
        dilation: The step between the taps of a window.
        ceil_mode: Keep a last, partial window, unless it would start past the input.
        where: A bool mask that broadcasts to `x`. Cells where it is false are absent.
        return_indices: Also return where the winners are.
        index_axes: The axes of `x` that an index runs over, row-major. They default to `axes`,
            and must contain them.
        boundary: Fill the padding with cells, as `numpy.pad` does: `"wrap"`, `"reflect"`,
            `"symmetric"`, `"edge"` or `"constant"`, or one of those or `None` for each axis.
            An index, and the gradient, go to the cell that was copied.
        empty_value: What a window with no real cell gives, instead of `-inf`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 5, 2, 4, 3])
        >>> values, indices = jaxpool.max_pool(x, 2, axes=0, ceil_mode=True, return_indices=True)
        >>> print(values, indices)
        [5 4 3] [1 3 4]
    """
    shape = shape_of("x", x, where)
    plan = sliding(shape, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.winners(
        "max_pool", x, plan, return_indices, index_axes, where, empty_value=empty_value
    )


@overload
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
    return_indices: Literal[False] = False,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> Array: ...
@overload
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
    return_indices: Literal[True],
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> WithIndices: ...
@overload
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
    return_indices: bool,
    index_axes: Ints | None = None,
    boundary: Boundary = None,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices: ...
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
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the minimum of each window::

        y[i] = min(window(i))

    `window`, the arguments and the rules are those of `max_pool`, mirrored. NaN still beats
    everything. A window with no real cell gives `inf`, or the highest value.

    Shapes:
        The result is shaped as `x`, with the lengths of `output_shape` along `axes`. So are the
        indices.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.min_pool(jnp.array([3, 1, 4, 5, 9]), 2, 1, "CAUSAL", axes=0))
        [3 1 1 4 5]
    """
    shape = shape_of("x", x, where)
    plan = sliding(shape, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    return calls.winners(
        "min_pool",
        x,
        plan,
        return_indices,
        index_axes,
        where,
        reduction=Reduction.MIN,
        empty_value=empty_value,
    )
