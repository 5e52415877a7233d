"""Pooling by segments, whose cells are named by ids and not by their places."""

from typing import Literal, SupportsIndex, overload

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls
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


def segment_avg_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
) -> Array:
    """Averages the cells of each segment::

        y[i] = mean(x[segment_ids == i])

    That holds along `axis`. A segment with no cell gives 0.

    Shapes:
        The result is shaped as `x`, with `num_segments` along `axis`.

    Args:
        x: An array of any rank. Dtypes are treated as in `avg_pool`.
        segment_ids: Integers in any order, of shape `(x.shape[axis],)`, or `x.shape[:axis + 1]`
            if each row has its own. A cell whose id is negative or too high is absent.
        num_segments: The static length that `axis` has in the result.
        axis: The axis to pool.
        where: A bool mask that broadcasts to `x`. Cells where it is false are absent.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1.0, 5.0, 3.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_avg_pool(x, ids, 3, axis=0))
        [5. 0. 2.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    return sums.segment_average("segment_avg_pool", x, operands.mask(where), ids, plan)


@overload
def segment_max_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    return_indices: Literal[False] = False,
    empty_value: ArrayLike | None = None,
) -> Array: ...
@overload
def segment_max_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    return_indices: Literal[True],
    empty_value: ArrayLike | None = None,
) -> WithIndices: ...
@overload
def segment_max_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    return_indices: bool,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices: ...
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

    That holds along `axis`, and an index is the winner's place along it. The segments are those of
    `segment_avg_pool`. The other arguments and the rules are those of `max_pool`.

    Shapes:
        The result is shaped as `x`, with `num_segments` along `axis`. So are the indices.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([4, 5, 4, 9]), jnp.array([2, 0, 2, -1])
        >>> print(*jaxpool.segment_max_pool(x, ids, 3, axis=0, return_indices=True, empty_value=0))
        [5 0 4] [ 1 -1  0]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    return calls.winners(
        "segment_max_pool", x, plan, return_indices, None, where, ids, empty_value=empty_value
    )
