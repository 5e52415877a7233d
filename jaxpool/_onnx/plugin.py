"""Hands jax2onnx the nodes for each equation of a primitive. Its only importer."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.export import is_symbolic_dim
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from jaxpool._exporting import check_dtype, for_onnx, refuse
from jaxpool._geometry.windows import Adaptive, Segments, Window
from jaxpool._jobs import (
    Average,
    Blur,
    Collect,
    Extend,
    Job,
    Linear,
    Norm,
    Regions,
    RegionWinners,
    Statistic,
    Sum,
    Unpool,
    Winners,
)
from jaxpool._onnx import cells, regions, statistics, sums, winners
from jaxpool._onnx.tensors import Graph, Tensor
from jaxpool._primitives.pools import linear_p, statistic_p, winners_p
from jaxpool._primitives.regions import regions_p
from jaxpool._types import DType

_OLDEST_OPSET = 16
_WRITERS: dict[type[Job], Any] = {
    Winners: winners.find,
    Sum: sums.total,
    Average: sums.average,
    Blur: sums.blur,
    Extend: cells.extend,
    Unpool: cells.unpool,
    Statistic: statistics.statistic,
}


def _is_derivative(job: Job | Regions) -> bool:
    if isinstance(job, Winners | RegionWinners):
        return job.with_offsets
    if isinstance(job, Unpool):  # `take_winners` is the transpose that keeps all
        return job.transposed and not job.keeps_all
    if isinstance(job, Linear):
        return job.transposed or isinstance(job, Collect)
    if isinstance(job, Statistic):
        return job.is_derivative or job.with_residuals
    return isinstance(job, Regions) and job.is_derivative


def _check(job: Job | Regions, dtype: DType, opset: int) -> None:
    if _is_derivative(job):
        refuse(job.name, "it is differentiated in its input x, and only the forward pass exports")
    if opset < _OLDEST_OPSET:
        refuse(job.name, f"opset={opset} is too old; pass opset={_OLDEST_OPSET} or later")
    check_dtype(job.name, dtype)
    for window in job.plan if isinstance(job, Job) else ():
        if isinstance(window, Window):
            sizes = window.span, window.stride, window.low, window.high
            if any(not is_symbolic_dim(size) and size > 2**60 for size in sizes):
                refuse(job.name, "its kernel_size, dilation, stride or padding is past 2**60")


def _with_pooled_axes_last(job: Job, ndim: int) -> tuple[Job, list[int]]:
    """The job for arrays that are transposed to this order of axes."""
    pooled = [entry.axis for entry in job.plan]
    if not isinstance(job.plan[0], Window | Adaptive):
        return job, list(range(ndim))
    order = [axis for axis in range(ndim) if axis not in pooled] + pooled
    plan = tuple(entry._replace(axis=order.index(entry.axis)) for entry in job.plan)
    if isinstance(job, Winners):
        job = dataclasses.replace(job, index_axes=tuple(map(order.index, job.index_axes)))
    return dataclasses.replace(job, plan=plan), order


def _needs_fences(job: Job | Regions, ndim: int) -> bool:
    """Whether the job's nodes may begin or end with a transpose or a reshape.

    jax2onnx cancels those against a neighbour's, even if a value between the two is an output of
    the model. That output is then transposed or missing.
    """
    if not isinstance(job, Winners | Average | Norm) or isinstance(job.plan[0], Segments):
        return True
    return [entry.axis for entry in job.plan] != list(range(2, ndim))


def _write(job: Job, names: Any, inputs: Sequence[Tensor], dtypes: Sequence[DType]) -> list[Tensor]:
    """The transposes go outermost, where a runtime cancels those of two layers."""
    job, order = _with_pooled_axes_last(job, inputs[0].ndim)
    x, *others = (each.transpose(order) for each in inputs)
    operands, shape = names.unflatten(others), job.result_shape(x.shape)
    writer = next(_WRITERS[kind] for kind in type(job).__mro__ if kind in _WRITERS)
    results = writer(job, x, **operands)
    pairs = zip(results if isinstance(results, list) else [results], dtypes, strict=True)
    back = np.argsort(order).tolist()
    return [y.broadcast_to(shape).astype(dtype).transpose(back) for y, dtype in pairs]


class _Plugin(PrimitiveLeafPlugin):  # type: ignore[misc]
    @classmethod
    @contextlib.contextmanager
    def plugin_binding(cls) -> Iterator[None]:
        """jax2onnx traces within this."""
        with for_onnx(True):
            yield

    def lower(self, context: Any, equation: Any) -> list[Any]:
        job, types = equation.params["job"], [var.aval for var in equation.outvars]
        graph = Graph(context, job.name)
        _check(job, equation.invars[0].aval.dtype, graph.opset)

        def fenced(tensor: Tensor) -> Tensor:
            return tensor.fenced() if _needs_fences(job, types[0].ndim) else tensor

        def operand(var: Any) -> Tensor:
            return fenced(Tensor(graph, context.get_value_for_var(var), var.aval.shape))

        inputs = list(map(operand, equation.invars))
        shape, dtypes = types[0].shape, [each.dtype for each in types]
        if 0 in shape:  # ONNX Runtime takes only an empty batch
            results = [graph.full(shape, 0, np.int32).astype(dtype) for dtype in dtypes]
        elif isinstance(job, Regions):
            results = [regions.pool(job, inputs[:-1], inputs[-1])]
        else:
            results = _write(job, equation.params["names"], inputs, dtypes)
        return [fenced(each).value for each in results]


def register() -> None:
    for primitive in (winners_p, linear_p, statistic_p, regions_p):
        register_primitive(jaxpr_primitive=primitive.name)(_Plugin)
