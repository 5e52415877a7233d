"""Pooling by segments: groups of cells that have the same id, wherever they lie."""

from typing import SupportsIndex

from jax import Array
from jax.typing import ArrayLike

from jaxpool._api import calls, overloads
from jaxpool._api.publishing import public
from jaxpool._api.sums import avg_pool
from jaxpool._arguments import checks, operands
from jaxpool._geometry.windows import Plan, Segments
from jaxpool._jobs import LogSumExp
from jaxpool._ops import statistics
from jaxpool._ops.selections import Selection
from jaxpool._reductions import Reduction
from jaxpool._types import Input, Weights, WithIndices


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
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Averages the elements of each segment::

        y[i] = mean(x[segment_ids == i])

    The formula holds along `axis`. An empty segment gives 0.

    Shapes:
        The result is shaped as `x`, with `num_segments` along `axis`.

    Args:
        segment_ids: Integers in any order, of shape `(x.shape[axis],)`, or `x.shape[:axis + 1]` if
            each row has its own. There, any length but the last may be 1. An element whose id is
            negative or too high is left out.
        num_segments: The static number of segments.
        axis: The axis to pool.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1.0, 5.0, 3.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_avg_pool(x, ids, 3, axis=0))
        [5. 0. 2.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, weights, ids)
    return calls.average("segment_avg_pool", x, plan, False, None, selection)


@public(like=segment_avg_pool)
def segment_sum_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Adds up the elements of each segment::

        y[i] = sum(x[segment_ids == i])

    The formula holds along `axis`. An empty segment gives 0. The error of a sum of floats does not
    grow with the length of its segment.

    Args:
        x: An array of any rank. Floats are summed in float32 or wider, and keep their dtype.
            Integers and bool promote as in `jnp.sum`.
        weights: What to multiply each element by: real numbers, integers or bools that broadcast
            to `x`. Floats have a gradient, and make a sum of integers a float.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1, 5, 3, 9]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_sum_pool(x, ids, 3, axis=0))
        [5 0 4]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, weights, ids)
    return calls.total("segment_sum_pool", x, plan, selection)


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
    min_count: SupportsIndex = 1,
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

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([4, 5, 4, 9]), jnp.array([2, 0, 2, -1])
        >>> print(*jaxpool.segment_max_pool(x, ids, 3, axis=0, return_indices=True, empty_value=0))
        [5 0 4] [ 1 -1  0]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, ids=ids)
    return calls.winners("segment_max_pool", x, plan, return_indices, None, selection)


@public(like=segment_max_pool)
@overloads.segment
def segment_min_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    return_indices: bool = False,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array | WithIndices:
    """Takes the minimum of each segment::

        y[i] = min(x[segment_ids == i])

    The formula holds along `axis`. The winner is chosen as in `min_pool`. An empty segment gives
    `inf` (or the highest value of a dtype without it) and index -1.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([4.0, 5.0, 3.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_min_pool(x, ids, 3, axis=0))
        [ 5. inf  3.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, ids=ids)
    name = "segment_min_pool"
    return calls.winners(name, x, plan, return_indices, None, selection, Reduction.MIN)


@public(like=segment_avg_pool)
def segment_var_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    ddof: float = 0,
    where: Input | None = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the variance of each segment::

        y[i] = sum((s - mean(s)) ** 2) / (len(s) - ddof)
        s = x[segment_ids == i]

    The formula holds along `axis`. The variance is accurate far from zero, never negative, and
    exactly 0 on constant data. An empty segment gives 0.

    Args:
        x: A real array of any rank. Floats are computed on in float32 or wider, and keep their
            dtype. Integers and bool promote as in `jnp.mean`.
        ddof: What to subtract from the number of elements, at least 0. A segment with no more
            elements than this is empty.
        weights: A weight of at least 0 for each element, which broadcasts to `x`. They weigh the
            mean and the squares, and their sum stands for the number of elements. Floats have a
            gradient.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1.0, 5.0, 7.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_var_pool(x, ids, 3, axis=0))
        [0. 0. 9.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, weights, ids)
    return calls.variance("segment_var_pool", x, plan, ddof, selection, is_root=False)


@public(like=segment_var_pool)
def segment_std_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    ddof: float = 0,
    where: Input | None = None,
    weights: Weights | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes the standard deviation of each segment::

        y[i] = sqrt(sum((s - mean(s)) ** 2) / (len(s) - ddof))
        s = x[segment_ids == i]

    The formula holds along `axis`. The result is right even where the variance would overflow or
    underflow. Where it is 0, so is its gradient. An empty segment gives 0.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([1.0, 5.0, 7.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_std_pool(x, ids, 3, axis=0))
        [0. 0. 3.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, weights, ids)
    return calls.variance("segment_std_pool", x, plan, ddof, selection, is_root=True)


@public(like=segment_var_pool)
def segment_logsumexp_pool(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
    min_count: SupportsIndex = 1,
    empty_value: ArrayLike | None = None,
) -> Array:
    """Takes a smooth maximum of each segment::

        y[i] = log(sum(exp(x[segment_ids == i])))

    The formula holds along `axis`. A segment that is empty, or holds only `-inf`, gives `-inf` and
    passes back no gradient. Elements of `inf` share their segment's gradient equally.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([900.0, 5.0, 900.0]), jnp.array([2, 0, 2])
        >>> print(jaxpool.segment_logsumexp_pool(x, ids, 3, axis=0).round())
        [  5. -inf 901.]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    selection = Selection(where, min_count, empty_value, ids=ids)
    return calls.statistic(LogSumExp("segment_logsumexp_pool", plan), x, selection)


@public(like=segment_var_pool)
def segment_softmax(
    x: Input,
    segment_ids: Input,
    num_segments: SupportsIndex,
    *,
    axis: SupportsIndex,
    where: Input | None = None,
) -> Array:
    """Turns the elements of each segment into positive numbers that sum to 1::

        y[j] = exp(x[j]) / sum(exp(x[segment_ids == segment_ids[j]]))

    The formula holds along `axis`. An element that is masked or in no segment gives 0, and so does
    a segment of only `-inf`. Their gradient is 0. Elements of `inf` share their segment equally.

    Shapes:
        The result is shaped as `x`.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> x, ids = jnp.array([900.0, 5.0, 900.0, 9.0]), jnp.array([2, 0, 2, -1])
        >>> print(jaxpool.segment_softmax(x, ids, 3, axis=0))
        [0.5 1.  0.5 0. ]
    """
    plan, ids = _plan(x, segment_ids, num_segments, axis, where)
    checks.real("x", x)
    return statistics.softmax("segment_softmax", x, Selection(where, ids=ids), plan)
