"""Gives jax2onnx the nodes for each of jaxpool's equations. Nothing else imports jax2onnx."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx_ir
from jax2onnx.plugins.jax.core.jit import JitPlugin
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from jaxpool._exporting import for_onnx, refuse, refuse_derivative
from jaxpool._jobs import Regions
from jaxpool._onnx.jobs import write_job
from jaxpool._onnx.plain import write_plain
from jaxpool._onnx.tensors import Graph, Tensor
from jaxpool._ops.entry import PLAIN_PREFIX
from jaxpool._registry import REGISTRATIONS, registered

_OLDEST_OPSET = 16


def _lower(
    name: str, context: Any, equation: Any, write: Callable[[list[Tensor]], list[Tensor]]
) -> None:
    graph, types = Graph(onnx_ir, context, name), [var.aval for var in equation.outvars]
    if graph.opset < _OLDEST_OPSET:
        refuse(name, f"opset={graph.opset} is too old; pass opset={_OLDEST_OPSET} or later")
    dtype = equation.invars[0].aval.dtype
    if dtype != jnp.bfloat16 and not (dtype.kind in "biuf" and dtype.isbuiltin == 1):
        refuse(name, f"ONNX Runtime lacks the dtype of its input x, {dtype}; cast x first")
    if 0 in types[0].shape:  # ONNX Runtime's pools take no empty axis but the batch
        results = [graph.full(each.shape, 0, np.int32).astype(each.dtype) for each in types]
    else:
        value_of = context.get_value_for_var
        results = write([Tensor(graph, value_of(var), var.aval.shape) for var in equation.invars])
    # Two calls of a cached `jit` have the same variables, which jax2onnx would bind only once.
    for var, result in zip(equation.outvars, results, strict=True):
        context.bind_value_for_var(var, result.value)


class _JobPlugin(PrimitiveLeafPlugin):  # type: ignore[misc]
    @classmethod
    @contextlib.contextmanager
    def plugin_binding(cls) -> Iterator[None]:
        """jax2onnx enters this context while it traces a model."""
        with for_onnx(True):
            yield

    def lower(self, context: Any, equation: Any) -> None:
        job = equation.params["job"]
        if job.serves_a_derivative:
            refuse_derivative(job)

        def write(inputs: list[Tensor]) -> list[Tensor]:
            if isinstance(job, Regions):
                return [registered(job).onnx(job, *(each.fenced() for each in inputs)).fenced()]
            return write_job(job, inputs[0], equation.params["names"].unflatten(inputs[1:]))

        _lower(job.name, context, equation, write)


class _JitPlugin(JitPlugin):  # type: ignore[misc]
    """Writes the operators that are plain JAX, and leaves any other `jit` to jax2onnx."""

    def lower(self, context: Any, equation: Any) -> None:
        name, jaxpr = equation.params["name"], equation.params["jaxpr"].jaxpr
        if name.startswith(PLAIN_PREFIX):
            name = name.removeprefix(PLAIN_PREFIX)
            _lower(name, context, equation, lambda inputs: write_plain(jaxpr, inputs))
        else:
            super().lower(context, equation)


def register() -> None:
    for name in {each.derivative.primitive.name for each in REGISTRATIONS.values()}:
        register_primitive(jaxpr_primitive=name)(_JobPlugin)
    register_primitive(jaxpr_primitive="jit")(_JitPlugin)
