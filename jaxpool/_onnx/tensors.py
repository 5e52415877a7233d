"""ONNX values with NumPy's operators. Their shapes must be right, since jax2onnx relies on them."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partialmethod, reduce
from typing import Any, TypeAlias, cast

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim
from jax.typing import DTypeLike

from jaxpool._geometry.windows import ceil_div, resized
from jaxpool._types import DType, Shape

Operand: TypeAlias = "Tensor | float"  # or a symbolic size
_PREDICATES = {"Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual"}


@dataclasses.dataclass(frozen=True)
class Graph:
    ir: Any  # the module `onnx_ir`, passed in because it is optional
    context: Any  # jax2onnx's state for the model
    name: str  # the public function's name, for nodes and errors

    @property
    def opset(self) -> int:
        return int(self.context.opset)

    def type_code(self, dtype: DTypeLike) -> Any:
        return self.ir.DataType.from_numpy(np.dtype(dtype))

    def node(
        self,
        op: str,
        inputs: Sequence["Tensor"],
        shape: Sequence[int],
        dtypes: Sequence[DTypeLike],
        **attributes: Any,
    ) -> list["Tensor"]:
        name = self.context.fresh_name(f"{self.name}/{op}")
        dims = [str(n) if is_symbolic_dim(n) else n for n in shape]
        values = [
            self.ir.val(f"{name}:{i}", self.type_code(dtype), dims)
            for i, dtype in enumerate(dtypes)
        ]
        sources = [each.value for each in inputs]
        self.context.add_node(self.ir.node(op, sources, attributes, outputs=values, name=name))
        return [Tensor(self, value, tuple(shape)) for value in values]

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> "Tensor":
        if is_symbolic_dim(value):
            return self.sizes([cast(int, value)]).reshape(()).astype(dtype)
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype)
        return self.node("Constant", [], array.shape, [dtype], value=self.ir.tensor(array))[0]

    def sizes(self, sizes: Sequence[int]) -> "Tensor":
        if not any(map(is_symbolic_dim, sizes)):
            return self.constant(sizes)
        return Tensor(self, self.context.dim_expr_lowerer(list(sizes)), (len(sizes),))

    def full(self, shape: Shape, value: float, dtype: DTypeLike) -> "Tensor":
        return self.constant(value, dtype).broadcast_to(shape)

    def iota(self, count: int, axis: int = 0, ndim: int = 1) -> "Tensor":
        """Returns the numbers from 0 to `count - 1`, along one of `ndim` axes."""
        ends = map(self.constant, (0, count, 1))
        (numbers,) = self.node("Range", [*ends], [count], [np.int64])
        return numbers.reshape(resized((1,) * ndim, {axis: count}))


@dataclasses.dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    value: Any  # an `onnx_ir.Value`
    shape: Shape
    before_reshape: "Tensor | None" = None  # so that two reshapes in a row become one

    @property
    def dtype(self) -> DType:
        return cast(DType, self.value.dtype.numpy())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def to(self, shape: Sequence[int], op: str, *others: "Tensor", **attributes: Any) -> "Tensor":
        """Returns the result of a node `op`, with this tensor's dtype and the given `shape`."""
        return self.graph.node(op, [self, *others], shape, [self.dtype], **attributes)[0]

    def alike(self, other: Operand) -> "Tensor":
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    def map(self, op: str, *others: Operand) -> "Tensor":
        """Returns the result of an elementwise node."""
        inputs = [self, *map(self.alike, others)]
        shape = lax.broadcast_shapes(*(each.shape for each in inputs))
        return self.graph.node(op, inputs, shape, [bool if op in _PREDICATES else self.dtype])[0]

    def _unless(self, identity: int, op: str, other: Operand) -> "Tensor":
        return self if not isinstance(other, Tensor) and other == identity else self.map(op, other)

    def __bool__(self) -> bool:
        raise TypeError("a Tensor has no value until the model runs")

    __add__ = partialmethod(_unless, 0, "Add")
    __sub__ = partialmethod(_unless, 0, "Sub")
    __mul__ = partialmethod(_unless, 1, "Mul")
    __truediv__ = partialmethod(_unless, 1, "Div")  # a quotient of integers is rounded toward zero
    __pow__ = partialmethod(_unless, 1, "Pow")
    __mod__ = partialmethod(map, "Mod")
    __neg__ = partialmethod(map, "Neg")
    __abs__ = partialmethod(map, "Abs")
    __lt__ = partialmethod(map, "Less")
    __gt__ = partialmethod(map, "Greater")
    __ge__ = partialmethod(map, "GreaterOrEqual")
    __invert__ = partialmethod(map, "Not")
    __and__ = partialmethod(map, "And")
    __or__ = partialmethod(map, "Or")

    def clip(self, low: Operand, high: Operand) -> "Tensor":
        return self.map("Max", low).map("Min", high)

    def kept(self, condition: "Tensor | None", otherwise: Operand) -> "Tensor":
        """Returns `np.where(condition, self, otherwise)`, or `self` if there is no condition."""
        if condition is None:
            return self
        inputs = [condition, self, self.alike(otherwise)]
        shape = lax.broadcast_shapes(*(each.shape for each in inputs))
        return self.graph.node("Where", inputs, shape, [self.dtype])[0]

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        to = int(self.graph.type_code(dtype))
        return self.graph.node("Cast", [self], self.shape, [dtype], to=to)[0]

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        if tuple(shape) == self.shape:
            return self
        if self.before_reshape is not None:
            return self.before_reshape.reshape(shape)
        reshaped = self.to(shape, "Reshape", self.graph.sizes(shape), allowzero=1)
        return dataclasses.replace(reshaped, before_reshape=self)

    def broadcast_to(self, shape: Shape) -> "Tensor":
        return self if shape == self.shape else self.to(shape, "Expand", self.graph.sizes(shape))

    def transpose(self, order: Sequence[int]) -> "Tensor":
        if list(order) == sorted(order):
            return self
        return self.to([self.shape[axis] for axis in order], "Transpose", perm=[*map(int, order)])

    def fenced(self) -> "Tensor":
        """Returns a copy that jax2onnx's optimizer cannot see through, and that ONNX Runtime drops.

        The optimizer cancels transposes and reshapes against a neighbour's, even if a value between
        the two is an output of the model. That output would be transposed or missing.
        """
        if self.dtype == jnp.bfloat16:  # which ONNX Runtime cannot expand
            return self.astype(np.float32).fenced().astype(self.dtype)
        return self.to(self.shape, "Expand", self.graph.sizes([1] * self.ndim))

    def pad(self, pairs: dict[int, tuple[int, int]], fill: float) -> "Tensor":
        widths = [pairs.get(axis, (0, 0))[end] for end in (0, 1) for axis in range(self.ndim)]
        shape = resized(self.shape, {a: self.shape[a] + sum(pair) for a, pair in pairs.items()})
        return self.to(shape, "Pad", self.graph.sizes(widths), self.alike(fill))

    def slice(self, start: int, stop: int, axis: int = -1, step: int = 1) -> "Tensor":
        bounds = (self.graph.sizes([n]) for n in (start, stop, axis, step))
        shape = resized(self.shape, {axis % self.ndim: ceil_div(stop - start, step)})
        return self if shape == self.shape else self.to(shape, "Slice", *bounds)

    def take(self, places: "Tensor", axis: int) -> "Tensor":
        shape = *self.shape[:axis], *places.shape, *self.shape[axis + 1 :]
        return self.to(shape, "Gather", places, axis=axis)

    def take_along(self, places: "Tensor", axis: int = -1) -> "Tensor":
        return self.to(places.shape, "GatherElements", places, axis=axis)

    def reduce(self, op: str, axis: int = -1) -> "Tensor":
        """Reduces by `Sum`, `Max` or `Min`. The axis stays, with length 1."""
        axis %= self.ndim
        shape = resized(self.shape, {axis: 1})
        if op != "Sum" and self.graph.opset < 18:
            return self.to(shape, f"Reduce{op}", axes=[axis], keepdims=1)
        return self.to(shape, f"Reduce{op}", self.graph.sizes([axis]), keepdims=1)

    def sorted(self) -> list["Tensor"]:
        """Returns the last axis in rising order, and where each value was. The sort is stable."""
        inputs = [self, self.graph.sizes(self.shape[-1:])]
        return self.graph.node("TopK", inputs, self.shape, [self.dtype, np.int64], largest=0)

    def all(self) -> "Tensor":
        """Returns whether all are true along the last axis, which stays with length 1."""
        return self.astype(np.int32).reduce("Min") > 0

    def flattened(self, *groups: Sequence[int]) -> "Tensor":
        """Returns the tensor with one axis for each group of axes."""
        moved = self.transpose([axis for group in groups for axis in group])
        return moved.reshape([math.prod(self.shape[axis] for axis in group) for group in groups])

    def unflattened(self, shape: Shape, *groups: Sequence[int]) -> "Tensor":
        """Returns the tensor of `shape` that would be `flattened` to this one."""
        order = [axis for group in groups for axis in group]
        return self.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def joined(op: str, tensors: Sequence[Tensor]) -> Tensor:
    return reduce(lambda a, b: a.map(op, b), tensors)


def concatenated(tensors: Sequence[Tensor]) -> Tensor:
    """Joins the tensors along their last axis."""
    first, *rest = tensors
    shape = *first.shape[:-1], sum(each.shape[-1] for each in tensors)
    return first.to(shape, "Concat", *rest, axis=-1)
