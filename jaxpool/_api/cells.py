"""The functions that have no windows: unpooling, and `masked_fill`."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._arguments import checks, fills
from jaxpool._ops import cells
from jaxpool._ops.entry import computed_dtype
from jaxpool._types import Input, Ints


def max_unpool(
    x: Input, indices: Input, *, output_size: Ints, axes: Ints, index_axes: Ints | None = None
) -> Array:
    """Writes each value of `x` at its index, into zeros.

    Among equal indices, the last in the row-major order of `x` wins, and it alone gets the
    gradient. An index of -1 is skipped. Any other index out of range raises a `ValueError`; under
    a trace, where nothing can raise, its plane is NaN instead (an integer value is dropped).

    Args:
        x: The values, of any dtype.
        indices: Integers in the shape of `x`, as `max_pool` returns them.
        output_size: The lengths of `axes` before pooling.
        axes: The axes that were pooled.
        index_axes: The axes that the indices run over, as given to `max_pool`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 5, 2, 4, 3])
        >>> values, indices = jaxpool.max_pool(x, 2, axes=0, return_indices=True)
        >>> print(jaxpool.max_unpool(values, indices, output_size=5, axes=0))
        [0 5 0 4 0]
    """
    return calls.unpool("max_unpool", "x", x, indices, output_size, axes, index_axes)


def masked_fill(x: Input, mask: Input, value: ArrayLike) -> Array:
    """Replaces `x` by `value` where `mask` is true. The result keeps the dtype of `x`.

    Args:
        x: An array of any dtype.
        mask: A bool array. It and `x` broadcast against each other.
        value: A scalar. One that the dtype cannot hold raises a `ValueError`, though floats may
            round. A traced one cannot be checked, and is cast.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1.0, -2.0, 3.0])
        >>> print(jaxpool.masked_fill(x, x < 0, -jnp.inf))
        [  1. -inf   3.]
    """
    checks.array("x", x)
    mask = checks.mask("mask", mask)
    try:
        jnp.broadcast_shapes(x.shape, mask.shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"mask has shape {mask.shape}, which does not broadcast against x, of shape {x.shape}; "
            "shapes line up from the right, so add missing axes as in mask[..., None]"
        ) from None
    return cells.fill("masked_fill", x, mask, fills.scalar(value, computed_dtype(x)))
