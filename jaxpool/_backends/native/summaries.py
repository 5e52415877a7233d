"""Pools of whole axes, and long rolling sums and variances, as calls to the library.

The library sees a float32 array as planes, one pooled axis, and channels. It applies the mask as it
reads, and adds in float64, so that it needs no pass to find a scale.
"""

import functools
import math
from collections.abc import Collection
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._backends.xla.statistics.variances import is_centred
from jaxpool._backends.xla.winners import to_indices
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.limits import offset_dtype
from jaxpool._geometry.positions import MOST_POSITIONS
from jaxpool._geometry.windows import Plan, Window, is_whole_axis, resized, unpooled_shape
from jaxpool._jobs import (
    Average,
    Job,
    Kernel,
    LogSumExp,
    Norm,
    PowerMean,
    Presence,
    Sum,
    Variance,
    Winners,
)
from jaxpool._reductions import Reduction
from jaxpool._tracing import ShapedArray
from jaxpool._types import Shape
from jaxpool._versions import MAXIMUM_DROPS_NAN

# As the library numbers them.
_KINDS = "max", "min", "sum", "mean", "variance", "deviation", "norm", "power mean", "logsumexp"
_ROLLING_KINDS = _KINDS[2:6]
_MOST_LANES = 16  # in any instruction set's vectors
_LEAST_PLANES = 4  # threads cannot share a plane that has one channel
_LEAST_CELLS = 16  # in a whole axis. They fill a vector, and outweigh the cost of their one result
_LONG_PLANE = 1024  # cells
_HIGHEST_POWER = 7  # float64 holds this power of any float32
# XLA is as fast with fewer taps. With more, a variance's sum of squares about one of its cells
# could lose too many of float64's digits.
_ROLLING_SIZES = range(12, 2**16 + 1)


class _Request(NamedTuple):
    """What the library is to compute for each window."""

    kind: str
    counts_padding: bool = False
    ddof: float = 0
    floor: float = 0
    power: float = 1


def _request(job: Job) -> _Request | None:
    """Only a job's exact type counts, since a subclass may mean something else."""
    if type(job) is Winners:
        return _Request("min" if job.reduction is Reduction.MIN else "max")
    if type(job) is Sum and not job.transposed:
        return _Request("sum")
    if type(job) is Average and not (job.transposed or job.divisor):
        return _Request("mean", counts_padding=job.count_include_pad)
    if type(job) is Variance and not job.is_derivative:
        return _Request("deviation" if job.is_root else "variance", ddof=job.ddof)
    if type(job) is LogSumExp and not job.is_derivative:
        return _Request("logsumexp")
    if type(job) is Norm and not (job.is_derivative or job.like_torch):
        return _Request("norm", power=job.p or 0)
    if type(job) is PowerMean and not job.is_derivative:
        floor = min(job.eps, float(np.finfo(np.float32).max))
        return _Request("power mean", floor=floor, power=job.p or 0)
    return None


def _three_axes(shape: Shape, plan: Plan) -> Shape:
    first, stop = plan[0].axis, plan[-1].axis + 1
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def has_long_planes(shape: Shape, plan: Plan) -> bool:
    """Whether the pooled axes hold many cells, and no channels come after them."""
    _, length, channels = _three_axes(shape, plan)
    return channels == 1 and length >= _LONG_PLANE


def _takes_whole_axes(job: Job, shape: Shape, has_mask: bool) -> bool:
    """Whether the library fills its vectors and threads, and XLA needs more than one pass."""
    # A single reduction stays in XLA, which can fuse it with the steps that compute its input.
    is_one_reduction = isinstance(job, Sum) or (
        isinstance(job, Winners) and not (job.searches or MAXIMUM_DROPS_NAN)
    )
    if is_one_reduction and not has_mask:
        return False
    planes, length, channels = _three_axes(shape, job.plan)
    is_in_order = all(entry.axis == job.plan[0].axis + i for i, entry in enumerate(job.plan))
    is_wide = planes >= _LEAST_PLANES if channels == 1 else channels >= _MOST_LANES
    return is_in_order and is_wide and _LEAST_CELLS <= length <= MOST_POSITIONS


def _is_rolling(plan: Plan) -> bool:
    """Whether `plan` has long windows along one axis, at a stride of 1."""
    window, *others = plan
    if others or not isinstance(window, Window) or (window.stride, window.dilation) != (1, 1):
        return False
    is_long = window.size in _ROLLING_SIZES and window.outputs >= _ROLLING_SIZES.start
    fits = max(window.reach, window.length) <= MOST_POSITIONS and not window.is_mostly_padding
    return is_long and fits


def _takes_rolling(job: Job, request: _Request) -> bool:
    # The library's anchor is the mean, but the gradient of short windows expects the highest cell.
    suits_gradient = is_centred(job) or not job.serves_a_derivative
    return request.kind in _ROLLING_KINDS and suits_gradient and _is_rolling(job.plan)


def _presence(job: Presence, mask: Array) -> Array:
    window = cast(Window, job.plan[0])
    mask = jnp.broadcast_to(mask, unpooled_shape(mask.shape, job.plan))
    shape = job.result_shape(mask.shape)
    result = jax.ShapeDtypeStruct(_three_axes(shape, job.plan), bool)
    return jax.ffi.ffi_call("jaxpool_presence", result)(
        mask.reshape(_three_axes(mask.shape, job.plan)),
        window=np.array([window.size, window.low], np.int64),
        least=np.int64(job.min_count),
    ).reshape(shape)


def _compact_mask(mask: Array, shape: Shape, plan: Plan) -> Array:
    """Returns `mask` with three axes. Runs of planes, or all the channels, may still share it."""
    first, stop = plan[0].axis, plan[-1].axis + 1
    last_own = max((axis for axis in range(first) if mask.shape[axis] > 1), default=-1)
    shared = [*range(last_own + 1, first)]
    if math.prod(mask.shape[stop:]) == 1:
        shared += range(stop, len(shape))
    shape = resized(shape, dict.fromkeys(shared, 1))
    return jnp.broadcast_to(mask, shape).reshape(_three_axes(shape, plan))


def _summarize(
    instruction_set: int, job: Job, request: _Request, x: Array, mask: Array | None = None, **_: Any
) -> list[Array]:
    """Runs `job`. It ignores `filled`, since the operator replaces the other windows' results."""
    shape, window = job.result_shape(x.shape), job.plan[0]
    cells = x.reshape(_three_axes(x.shape, job.plan))
    dtypes = job.result_dtypes(x.dtype)
    if isinstance(job, Winners) and job.searches:
        dtypes = [x.dtype, np.dtype(np.uint32)]  # the values and their offsets
    size, low = cells.shape[1], 0
    if isinstance(window, Window) and not is_whole_axis(window):
        size, low = window.size, window.low
    types = [jax.ShapeDtypeStruct(_three_axes(shape, job.plan), dtype) for dtype in dtypes]
    results = jax.ffi.ffi_call("jaxpool_summaries", types)(
        *([cells] if mask is None else [cells, _compact_mask(mask, x.shape, job.plan)]),
        instruction_set=np.int64(instruction_set),
        window=np.array([size, low], np.int64),
        kind=np.int64(_KINDS.index(request.kind)),
        counts_padding=request.counts_padding,
        ddof=np.float64(np.float32(min(request.ddof, 2.0**32))),  # rounded as in the gradient
        floor=np.float64(request.floor),
        power=np.int64(request.power),
    )
    values, *others = (result.reshape(shape) for result in results)
    if not (isinstance(job, Winners) and job.searches):
        return [values, *others]
    (offsets,), geometry = others, resolve(job.plan)
    indices = [to_indices(geometry, x.shape, job.index_axes, offsets)] if job.index_axes else []
    return [values, *indices, *[offsets.astype(offset_dtype(job.plan))] * job.with_offsets]


def kernel_for(
    job: Job, x: ShapedArray, operands: Collection[str], instruction_set: int
) -> Kernel | None:
    """Returns the kernel for `job`, or None. `operands` names those that come after `x`."""
    if type(job) is Presence and job.reads_mask and _is_rolling(job.plan):
        return functools.partial(_presence, job)
    request = _request(job)
    if request is None or x.dtype != np.float32 or not {*operands} <= {"mask", "filled"}:
        return None
    if request.power not in range(1, _HIGHEST_POWER + 1):
        return None
    is_whole, has_mask = all(map(is_whole_axis, job.plan)), "mask" in operands
    if not (
        _takes_whole_axes(job, x.shape, has_mask) if is_whole else _takes_rolling(job, request)
    ):
        return None
    return functools.partial(_summarize, instruction_set, job, request)
