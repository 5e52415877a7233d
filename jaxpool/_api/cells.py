"""The functions that have no windows: unpooling, `take_winners` and `masked_fill`."""

import math
from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
from jaxpool._api.publishing import public
from jaxpool._arguments import checks, fills, indexing, operands
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import pooled_shape
from jaxpool._jobs import Unpool
from jaxpool._ops import cells
from jaxpool._ops.entry import computed_dtype
from jaxpool._types import Input, Ints


@public()
def max_unpool(
    x: Input,
    indices: Input,
    *,
    output_size: Ints,
    axes: Ints,
    index_axes: Ints | None = None,
    repeated: Literal["last", "sum"] = "last",
) -> Array:
    """Writes each value of `x` at its index, into zeros::

        y[indices[i]] = x[i]

    An index is a position in the `index_axes` of the result, flattened. An index of -1 is skipped.
    Any other index out of range raises a `ValueError`. Under a trace, where nothing can raise, it
    fills its whole slice over `index_axes` with NaN instead, or is dropped if `x` holds integers.

    Shapes:
        The result is shaped as `x`, with `output_size` along `axes`.

    Args:
        x: The values, of any dtype.
        indices: Integers that broadcast to `x`, such as those that `max_pool` returns.
        output_size: The lengths of `axes` before pooling.
        axes: The axes that were pooled.
        index_axes: The axes that the indices run over, which the pooling was given. They default to
            `axes`.
        repeated: What to do with equal indices. `"last"` keeps the last value in the row-major
            order of `x`, which alone gets the gradient. `"sum"` adds them up, and is the transpose
            of `take_winners`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([1, 5, 2, 4, 3])
        >>> values, indices = jaxpool.max_pool(x, 2, axes=0, return_indices=True)
        >>> print(jaxpool.max_unpool(values, indices, output_size=5, axes=0))
        [0 5 0 4 0]
    """
    if not (isinstance(repeated, str) and repeated in ("last", "sum")):
        raise ValueError(f"repeated must be 'last' or 'sum', got {shown(repeated)}")
    adds = repeated == "sum"
    return calls.unpool("max_unpool", "x", x, indices, output_size, axes, index_axes, adds)


@public(like=max_unpool)
def take_winners(
    x: Input,
    indices: Input,
    *,
    axes: Ints,
    index_axes: Ints | None = None,
    empty_value: ArrayLike = 0,
) -> Array:
    """Reads `x` at the indices from a pool, which may have been of another array::

        y[i] = x[indices[i]]

    An index is a position in the `index_axes` of `x`, flattened. An index of -1 gives
    `empty_value`. Any other index out of range raises a `ValueError`; under a trace it gives NaN
    instead, or 0 if `x` holds integers.

    Shapes:
        The result has the lengths of `indices` along `axes`. Along the other axes, `x` and
        `indices` broadcast against each other.

    Args:
        x: An array of any dtype, whose `axes` are as long as they were before pooling.
        indices: Integers, such as those that `max_pool` returns.
        empty_value: What an index of -1 gives: a scalar that fits the dtype of `x`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> scores, labels = jnp.array([0.1, 0.9, 0.7, 0.2]), jnp.array([10, 11, 12, 13])
        >>> _, indices = jaxpool.max_pool(scores, 2, axes=0, return_indices=True)
        >>> print(jaxpool.take_winners(labels, indices, axes=0))
        [11 12]
    """
    operands.integers("indices", indices)
    shape, plan = indexing.taking(checks.shape_of("x", x), indices.shape, axes)
    source = pooled_shape(shape, plan)
    index_axes = indexing.index_axes(source, tuple(each.axis for each in plan), index_axes)
    if 0 not in shape:
        room = math.prod(source[axis] for axis in index_axes)
        operands.index_range(indices, room, f"x, of shape {x.shape},", "an x from before pooling")
    empty_value = fills.scalar("empty_value", empty_value, computed_dtype(x))
    job = Unpool("take_winners", plan, index_axes, keeps_all=True, transposed=True)
    return cells.take(job.name, x, indices, empty_value, shape, job)


@public()
def masked_fill(x: Input, mask: Input, value: ArrayLike) -> Array:
    """Replaces `x` by `value` where `mask` is true::

        y[i] = value if mask[i] else x[i]

    The result keeps the dtype of `x`.

    Shapes:
        `x` and `mask` broadcast against each other, to the shape of the result.

    Args:
        x: An array of any dtype.
        mask: A bool array, which is true where `x` is to be replaced.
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
    checks.survives_narrowing("x", x, mask, used=False)
    return cells.fill("masked_fill", x, mask, fills.scalar("value", value, computed_dtype(x)))
