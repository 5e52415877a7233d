"""Decides which jobs the C++ library takes."""

import functools
from collections.abc import Collection, Sequence

import jax.numpy as jnp
import numpy as np

from jaxpool._backends.native import calls, summaries
from jaxpool._backends.xla.quantiles.formula import as_windows
from jaxpool._backends.xla.quantiles.short import is_short
from jaxpool._geometry.bins import resolve
from jaxpool._geometry.positions import MOST_POSITIONS
from jaxpool._geometry.windows import Adaptive, Plan, Window
from jaxpool._jobs import Collect, Job, Kernel, Quantile, Unpool, Winners
from jaxpool._tracing import ShapedArray

_MOST_AXES = 3
_MOST_SPANNED = 2**16  # cells under one window, which a thread may have to copy for each lane
_MOST_TAPS = 16  # reads of each cell along one axis. Past that, XLA's shared work is faster


def _takes_windows(plan: Plan) -> bool:
    spanned = 1
    for each in plan:
        if not isinstance(each, Window | Adaptive) or each.length > MOST_POSITIONS:
            return False
        if isinstance(each, Window):
            window = each.trimmed()
            if not window.size or window.is_mostly_padding:
                return False
            if max(window.reach, abs(window.low)) > MOST_POSITIONS:
                return False
        (placed,) = resolve((each,))
        if placed.size * each.outputs > _MOST_TAPS * each.length:
            return False
        spanned *= (placed.size - 1) * placed.dilation + 1
    return len(plan) <= _MOST_AXES and spanned <= _MOST_SPANNED


def takes_quantiles(job: Job) -> bool:
    """Whether the library finds the picks of `job`. XLA is faster for short windows."""
    if type(job) is not Quantile or is_short(job) or len(job.plan) > _MOST_AXES:
        return False
    return all(w.size and max(w.reach, abs(w.low)) <= MOST_POSITIONS for w in as_windows(job.plan))


def kernel_for(
    job: Job, arrays: Sequence[ShapedArray], operands: Collection[str], instruction_set: int
) -> Kernel | None:
    """Returns the native kernel for `job`, or None.

    `arrays` are its operands and then its results, and `operands` names those that follow `x`.
    Only a job's exact type counts, since a subclass may mean something else.
    """
    dtype = arrays[0].dtype
    if not all(array.size for array in arrays):
        return None
    if type(job) is Unpool and not job.keeps_all:
        first = job.index_axes[0]
        is_in_order = job.index_axes == tuple(range(first, first + len(job.index_axes)))
        has_dtypes = dtype in (np.float32, np.float16, jnp.bfloat16) and arrays[1].dtype == np.int32
        return functools.partial(calls.unpool, job) if is_in_order and has_dtypes else None
    if not (dtype.itemsize <= 2 or dtype == np.float32):  # the narrow ones are exact in float32
        return None
    summary = summaries.kernel_for(job, arrays[0], operands, instruction_set)
    if type(job) is Winners and job.searches and _takes_windows(job.plan):
        if summary and ("mask" in operands or summaries.has_long_planes(arrays[0].shape, job.plan)):
            return summary  # it is the faster of the two for these
        return functools.partial(calls.find, instruction_set, job)
    if type(job) is Collect and job.transposed and _takes_windows(job.plan):
        return functools.partial(calls.send_back, instruction_set, job)
    return summary
