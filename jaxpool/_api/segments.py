"""Pooling by segments: groups of cells that have the same id, wherever they lie."""

from typing import SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls, overloads
from jaxpool._api.publishing import public
from jaxpool._api.sums import avg_pool
from jaxpool._arguments import checks, operands
from jaxpool._geometry.windows import Plan, Segments
from jaxpool._ops import sums
from jaxpool._types import Input, WithIndices


def _plan(
    x: Input, ids: Input, count: object, axis: object, where: Input | None
) -> tuple[Plan, Input]:
    shape = checks.shape_of("x", x, where)
    (axis,) = checks.axes("axis", checks.integer("axis", axis), shape, "x")
    count = checks.length("num_segments", count, least=0)
    checks.fits_int32("num_segments", count)
    checks.fits_int32(f"the length of axis {axis} of x", shape[axis])
    return (Segments(axis, shape[axis], count),), operands.segment_ids(ids, shape, axis)


@public(like=avg_pool)
def segment_avg_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
) -> Array:
    """Averages the elements of each segment::

        y[i] = mean(x[segment_ids == i])

    The formula holds along `axis`. An empty segment gives 0.

    Shapes:
        The result is shaped as `x`, with `num_segments` along `axis`.

    Args:
        segment_ids: Integers in any order, of shape `(x.shape[axis],)`, or `x.shape[:axis + 1]` if
            each row has its own. An element whose id is negative or too high is left out.
        num_segments: The static length that `axis` has in the result.
        axis: The axis to pool.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1.0, 5.0, 3.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_avg_pool(x, ids, 3, axis=0))
        [5. 0. 2.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    return sums.segment_average("segment_avg_pool", x, where, ids, plan)


@public(like=segment_avg_pool)
@overloads.segment
def segment_max_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    return_indices: bool = False,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the maximum of each segment::

        y[i] = max(x[segment_ids == i])

    The formula holds along `axis`. The winner is chosen as in `max_pool`. An empty segment gives
    `-inf` (or the lowest value of a dtype without it) and index -1.

    Shapes:
        The result is shaped as `x`, with `num_segments` along `axis`. So are the indices.

    Args:
        x: A real array of any rank and dtype.
        return_indices: Whether to return a pair: the values, and int32 positions along `axis`.
        empty_value: What an empty segment gives instead: a scalar that fits the dtype of `x`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([4, 5, 4, 9]), jnp.array([2, 0, 2, -1])
        >>> print(*jaxpool.segment_max_pool(x, ids, 3, axis=0, return_indices=True, empty_value=0))
        [5 0 4] [ 1 -1  0]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    return calls.winners("segment_max_pool", x, plan, return_indices, None, where, empty_value, ids)
