"""Global pooling, which reduces whole axes and drops them from the result."""

from typing import SupportsIndex, cast

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls, overloads
from jaxpool._api.maxima import max_pool
from jaxpool._api.publishing import public
from jaxpool._api.sums import avg_pool
from jaxpool._arguments import plans
from jaxpool._arguments.checks import flag, shape_of
from jaxpool._ops.cells import without_pooled_axes
from jaxpool._ops.selections import Selection
from jaxpool._types import Input, Ints, Weights, WithIndices


@public(like=avg_pool)
def global_avg_pool(
    x: Input,
    *,
    axes: Ints,
    where: Input | None = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Averages over `axes`, and drops them::

        y = sum(x, axes, where=where) / n

    `n` counts the elements that `where` keeps, or all of them. If there are none, the result is 0.

    Shapes:
        The result is shaped as `x` without `axes`, unless `keepdims`.

    Args:
        keepdims: Whether to keep `axes`, with length 1.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1.0, 3.0, 9.0], [2.0, 2.0, 8.0]])
        >>> print(jaxpool.global_avg_pool(x, axes=1, where=x < 9))
        [2. 4.]
    """
    plan = plans.adaptive(shape_of("x", x, where), 1, axes, "x")
    selection = Selection(where, min_count, empty_value, weights)
    means = calls.average("global_avg_pool", x, plan, selection=selection)
    if flag("keepdims", keepdims):
        return means
    return cast(Array, without_pooled_axes("global_avg_pool", means, plan))


@public(like=max_pool)
@overloads.whole
def global_max_pool(
    x: Input,
    *,
    axes: Ints,
    where: Input | None = None,
    return_indices: bool = False,
    index_axes: Ints | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
    keepdims: bool = False,
) -> Array | WithIndices:
    """Takes the maximum over `axes`, and drops them::

        y = max(x, axes, where=where)

    The winner is chosen as in `max_pool`, so one element gets the whole gradient of a tie.

    Shapes:
        The result is shaped as `x` without `axes`, unless `keepdims`. So are the indices.

    Args:
        keepdims: Whether to keep `axes`, with length 1. `take_winners` then accepts the indices.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x = jnp.array([[1, 7, 3], [9, 2, 9]])
        >>> print(*jaxpool.global_max_pool(x, axes=1, return_indices=True))
        [7 9] [1 0]
    """
    name, plan = "global_max_pool", plans.adaptive(shape_of("x", x, where), 1, axes, "x")
    selection = Selection(where, min_count, empty_value)
    best = calls.winners(name, x, plan, return_indices, index_axes, selection)
    return best if flag("keepdims", keepdims) else without_pooled_axes(name, best, plan)
