"""Writes the operators that are plain JAX, one equation at a time.

jax2onnx's own nodes would lose the digits of a long sum, and use dtypes that ONNX Runtime lacks.
"""

import math
from collections.abc import Sequence
from typing import Any

from jaxpool._exporting import refuse
from jaxpool._geometry.windows import Adaptive, resized
from jaxpool._jobs import Average, Sum
from jaxpool._onnx.dtypes import movable
from jaxpool._onnx.jobs import write_job
from jaxpool._onnx.tensors import Tensor
from jaxpool._primitives.definition import Literal
from jaxpool._types import Shape


def _whole_sums(x: Tensor, axes: Sequence[int], divisor: int | None) -> Tensor:
    plan = tuple(Adaptive(axis, x.shape[axis], 1) for axis in axes if x.shape[axis] != 1)
    if not plan:
        return x if divisor is None else x / divisor
    job = Sum(x.graph.name, plan, x.dtype)
    if divisor is not None:
        is_count = divisor == math.prod(entry.length for entry in plan)
        job = Average(job.name, plan, x.dtype, False, None if is_count else divisor)
    return write_job(job, x, {})[0]


def _write(equation: Any, inputs: Sequence[Tensor], divisor: int | None) -> Tensor:
    """Returns the result, but with length 1 along any axis that it is broadcast along."""
    (x, *others), params, result = inputs, equation.params, equation.outvars[0].aval
    match equation.primitive.name:
        case "convert_element_type":
            return x.astype(result.dtype)
        case "reduce_precision" | "stop_gradient":  # these change no value here
            return x
        case "add" | "sub" | "div" | "and" | "not" as name:
            return x.map(name.capitalize(), *others)
        case "transpose":
            return x.fenced().transpose(params["permutation"]).fenced()
        case "broadcast_in_dim":
            lengths = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
            return x.reshape(resized((1,) * result.ndim, lengths))
        case "select_n":
            return movable(others[1]).kept(x, movable(others[0])).astype(result.dtype)
        case "reduce_sum":
            cells = _expanded(x, equation.invars[0].aval.shape)
            return _whole_sums(cells, params["axes"], divisor).reshape(result.shape)
    return refuse(x.graph.name, f"it uses {equation.primitive}, as its derivatives may")


def _expanded(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else movable(x).broadcast_to(shape).astype(x.dtype)


def write_plain(jaxpr: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    graph, tensors = inputs[0].graph, dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Any) -> Tensor:
        is_number = isinstance(atom, Literal)
        return graph.constant(atom.val, atom.aval.dtype) if is_number else tensors[atom]

    divisions = {
        each.invars[0]: each
        for each in jaxpr.eqns
        if each.primitive.name == "div" and isinstance(each.invars[1], Literal)
    }
    for equation in jaxpr.eqns:
        result, divisor = equation.outvars[0], None
        # A sum that is then divided by a number is an average, which may have a node of its own.
        if equation.primitive.name == "reduce_sum" and (division := divisions.get(result)):
            result, divisor = division.outvars[0], int(division.invars[1].val)
        if result not in tensors:
            tensors[result] = _write(equation, list(map(read, equation.invars)), divisor)
    return [_expanded(read(each), each.aval.shape) for each in jaxpr.outvars]
