"""The kernels of `Winners`, a transposed `Collect` and `Unpool`, as calls to the library."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool._dtypes import from_comparable
from jaxpool._geometry.bins import offset_strides, resolve
from jaxpool._geometry.limits import offset_dtype
from jaxpool._geometry.positions import wrapped
from jaxpool._geometry.windows import Plan, Window
from jaxpool._jobs import Collect, Job, Unpool, Winners
from jaxpool._reductions import Reduction
from jaxpool._types import Axes, DType, Shape

_Job = TypeVar("_Job", bound=Job)


def _without_single_cells(job: _Job) -> _Job:
    """Drops pooled axes of one cell. If one came last, every row would be one cell long."""
    plan = tuple(each for each in job.plan if max(each.length, each.outputs) > 1)
    return dataclasses.replace(job, plan=plan or job.plan)


def _attributes(instruction_set: int, plan: Plan, index_strides: Sequence[int]) -> dict[str, Any]:
    # `windows` is the first pooled axis, then six numbers for each: see `Axis` in `src/links.h`.
    geometry, numbers = resolve(plan), [_first_axis(plan)]
    for each, placed, *strides in zip(
        plan, geometry, offset_strides(geometry), index_strides, strict=True
    ):
        if isinstance(each, Window):
            window = each.trimmed()
            numbers += window.size, window.stride, window.dilation, window.low, *strides
        else:
            numbers += placed.size, 0, 1, 0, *strides
    return {"instruction_set": np.int64(instruction_set), "windows": np.array(numbers, np.int64)}


def _first_axis(plan: Plan) -> int:
    """Returns where the pooled axes start, once they are moved next to the last of them."""
    return max(each.axis for each in plan) + 1 - len(plan)


def _call(
    target: str, job: Job, arrays: Sequence[Array], dtypes: Sequence[DType], **attributes: object
) -> list[Array]:
    """Calls the library with the pooled axes adjacent and in the plan's order, as most are already.

    The other axes are not joined, since a reshape would keep XLA from reusing a buffer in place.
    """
    shape, pooled = job.result_shape(arrays[0].shape), [each.axis for each in job.plan]
    order = [axis for axis in range(len(shape)) if axis not in pooled]
    order[_first_axis(job.plan) : _first_axis(job.plan)] = pooled
    types = [jax.ShapeDtypeStruct([shape[axis] for axis in order], dtype) for dtype in dtypes]
    results = jax.ffi.ffi_call(target, types)(*(a.transpose(order) for a in arrays), **attributes)
    return [y.transpose(np.argsort(order)) for y in results]


def _as_float(x: Array) -> Array:
    """Converts `x` to a float that the library reads. `kernel_for` ensures that this is exact."""
    return x.astype(x.dtype if x.dtype in (jnp.bfloat16, np.float16) else np.float32)


def _library_offset_dtype(plan: Plan) -> DType:
    return np.dtype(np.uint8 if offset_dtype(plan) == np.uint8 else np.uint32)


def find(instruction_set: int, job: Winners, x: Array, mask: Array | None = None) -> list[Array]:
    job = _without_single_cells(job)
    index_strides = {
        axis: math.prod(x.shape[later] for later in job.index_axes[place + 1 :])
        for place, axis in enumerate(job.index_axes)
        if x.shape[axis] > 1
    }
    pooled_strides = [index_strides.pop(each.axis, 0) for each in job.plan]
    attributes = _attributes(instruction_set, job.plan, pooled_strides)

    def search(cells: Array, reduction: Reduction) -> list[Array]:
        dtypes = [cells.dtype, *[_library_offset_dtype(job.plan)] * job.with_offsets]
        dtypes += [np.dtype(np.int32)] * bool(job.index_axes)
        is_min = reduction is Reduction.MIN
        return _call("jaxpool_search", job, [cells], dtypes, is_min=is_min, **attributes)

    cells = _as_float(x)
    worst = job.reduction.identity(cells.dtype)
    values, *places = search(
        cells if mask is None else jnp.where(mask, cells, worst), job.reduction
    )
    if mask is not None:
        # Where the best value ties with the masked cells, the first unmasked cell wins, if any.
        found, *firsts = search(jnp.broadcast_to(mask, x.shape).astype(jnp.bfloat16), Reduction.MAX)
        firsts = [jnp.where(found > 0, first, ~jnp.zeros_like(first)) for first in firsts]
        places = [jnp.where(values == worst, *pair) for pair in zip(firsts, places, strict=True)]
    offsets, indices = places[: job.with_offsets], places[job.with_offsets :]
    for axis, stride in index_strides.items():  # those that are not pooled
        start = lax.broadcasted_iota(np.int32, values.shape, axis) * wrapped(stride)
        indices = [jnp.where(each < 0, each, each + start) for each in indices]
    offsets = [each.astype(offset_dtype(job.plan)) for each in offsets]
    return [from_comparable(values, x.dtype), *indices, *offsets]


def send_back(
    instruction_set: int, job: Collect, y: Array, offsets: Array, **unread: Array
) -> Array:
    job, wide = _without_single_cells(job), _as_float(y)
    offsets = jnp.broadcast_to(offsets, y.shape).astype(_library_offset_dtype(job.plan))
    attributes = _attributes(instruction_set, job.plan, [0] * len(job.plan))
    (gradient,) = _call("jaxpool_send_back", job, [wide, offsets], [wide.dtype], **attributes)
    return gradient.astype(y.dtype)


def _three_axes(shape: Shape, index_axes: Axes) -> Shape:
    """Joins the axes before `index_axes`, those axes, and the axes after them."""
    first, stop = index_axes[0], index_axes[-1] + 1
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def unpool(job: Unpool, x: Array, indices: Array) -> Array:
    shape = job.result_shape(x.shape)
    indices = jnp.broadcast_to(indices, shape if job.transposed else x.shape)
    fill = np.asarray(np.nan if job.bad_index_gives_nan else 0, x.dtype)
    result = jax.ShapeDtypeStruct(_three_axes(shape, job.index_axes), x.dtype)
    y = jax.ffi.ffi_call("jaxpool_unpool", result)(
        *(array.reshape(_three_axes(array.shape, job.index_axes)) for array in (x, indices)),
        backward=job.transposed,
        error_fill=np.int64(fill.view(f"u{fill.itemsize}")),
    )
    return y.reshape(shape)
