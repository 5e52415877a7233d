"""The windows themselves, for the reductions that have no function of their own."""

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._arguments import fills
from jaxpool._arguments.windows import plan_for
from jaxpool._ops import cells
from jaxpool._ops.entry import computed_dtype
from jaxpool._types import Boundary, Input, Ints, KernelSize, Padding


@public(like=max_pool)
def extract_windows(
    x: Input,
    kernel_size: KernelSize,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    axes: Ints,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    boundary: Boundary = None,
    fill_value: ArrayLike = 0,
) -> Array:
    """Copies out each window::

        y[i, j] = x[i * stride - low + j * dilation]

    The formula holds along each of `axes`, where `low` is the padding before the axis. The result
    takes the memory of a pool's result times the size of the window, unless XLA fuses it into what
    follows. The gradient adds up where windows overlap.

    Shapes:
        The result has the dtype of `x`, and the shape that `output_shape` gives, followed by one
        axis of length `kernel_size` for each of `axes`, in their order.

    Args:
        x: An array of any rank and dtype.
        fill_value: What stands where a window has no element: on padding that no `boundary` fills,
            and past the end under `ceil_mode`. It is a scalar that fits the dtype of `x`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> print(jaxpool.extract_windows(jnp.arange(4), 3, 2, 1, axes=0, fill_value=-1))
        [[-1  0  1]
         [ 1  2  3]]
    """
    plan = plan_for(x, None, kernel_size, stride, padding, axes, dilation, ceil_mode, boundary)
    is_zero = type(fill_value) is int and fill_value == 0
    fill = None if is_zero else fills.scalar("fill_value", fill_value, computed_dtype(x))
    return cells.extract("extract_windows", x, fill, plan)
