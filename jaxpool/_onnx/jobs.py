"""Calls a job's writer with its pooled axes last, which is where ONNX's nodes expect them."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._exporting import refuse
from jaxpool._geometry.windows import Adaptive, Segments, Window
from jaxpool._jobs import Average, BoundaryWinners, Job, MaxNorm, Norm, Quantile, Winners
from jaxpool._onnx.tensors import Tensor
from jaxpool._registry import registered


def _check_sizes(job: Job) -> None:
    for window in job.plan:
        if isinstance(window, Window):
            sizes = window.span, window.stride, window.low, window.high
            if any(not is_symbolic_dim(size) and size > 2**60 for size in sizes):
                refuse(job.name, "its kernel_size, dilation, stride or padding is past 2**60")


def _with_pooled_axes_last(job: Job, ndim: int) -> tuple[Job, list[int]]:
    """Returns the job for transposed arrays, and the order of their axes."""
    pooled = [entry.axis for entry in job.plan]
    if not isinstance(job.plan[0], Window | Adaptive):
        return job, list(range(ndim))
    order = [axis for axis in range(ndim) if axis not in pooled] + pooled
    plan = tuple(entry._replace(axis=order.index(entry.axis)) for entry in job.plan)
    if isinstance(job, Winners):
        job = dataclasses.replace(job, index_axes=tuple(map(order.index, job.index_axes)))
    if isinstance(job, Quantile):
        job = dataclasses.replace(job, q_axis=order.index(job.q_axis))
    return dataclasses.replace(job, plan=plan), order


def _needs_fences(job: Job, ndim: int) -> bool:
    """Whether the job's first or last node may be one that `Tensor.fenced` must protect."""
    has_node = type(job) in (Winners, BoundaryWinners, Average, Norm, MaxNorm)
    if not has_node or isinstance(job.plan[0], Segments):
        return True
    return [entry.axis for entry in job.plan] != list(range(2, ndim))


def write_job(job: Job, x: Tensor, operands: Mapping[str, Tensor]) -> list[Tensor]:
    """Writes the job. Its transposes go outermost, where a runtime cancels those of two layers."""
    _check_sizes(job)
    dtypes, needs_fences = job.result_dtypes(x.dtype), _needs_fences(job, x.ndim)
    job, order = _with_pooled_axes_last(job, x.ndim)

    def fenced(tensor: Tensor) -> Tensor:
        return tensor.fenced() if needs_fences else tensor

    x = fenced(x).transpose(order)
    names = [name for name in operands if name != "filled"]  # only a derivative reads that one
    operands = {name: fenced(operands[name]).transpose(order) for name in names}
    results = registered(job).onnx(job, x, **operands)
    shape, back = job.result_shape(x.shape), np.argsort(order).tolist()
    pairs = zip(results if isinstance(results, list) else [results], dtypes, strict=True)
    return [fenced(y.broadcast_to(shape).astype(dtype).transpose(back)) for y, dtype in pairs]
