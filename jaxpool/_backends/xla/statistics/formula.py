"""Runs the `Formula` of a `Statistic`, for its values or for a derivative of any order.

A `Formula` supplies the first derivatives. Higher ones apply forward mode to those, so that JAX
never transposes a stage: that would scatter, and XLA partitions some of its pads wrongly.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.statistics.merging import Merger
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.workarounds import unfolded
from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._geometry.windows import Adaptive, is_whole_axis, pooled_shape, resized
from jaxpool._jobs import Statistic
from jaxpool._types import DType, Fill

AnyStatistic = TypeVar("AnyStatistic", bound=Statistic, covariant=True)


@dataclasses.dataclass(frozen=True)
class Formula(abc.ABC, Generic[AnyStatistic]):
    """A statistic of each window of `x`. JAX must be able to take its methods' JVPs."""

    job: AnyStatistic
    merger: Merger
    x: Array
    mask: Array | None
    p: Array | None

    @property
    def wide(self) -> DType:
        """The dtype of the arithmetic, which is float32 at least."""
        return accumulator(mean_dtype(self.x.dtype))

    @property
    def is_differentiated(self) -> bool:
        return self.job.with_residuals or self.job.is_derivative

    def masked(self, cells: Array, fill: Fill | Array) -> Array:
        return cells if self.mask is None else jnp.where(self.mask, cells, fill)

    @abc.abstractmethod
    def values(self) -> tuple[Array, list[Array]]:
        """Returns the values and the residuals. The residuals are finite when `x` is."""

    @abc.abstractmethod
    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        """Returns the tangent of the values. The caller zeroes `tangent` in the masked cells."""

    @abc.abstractmethod
    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        """Returns the cotangent of `x`. The caller zeroes it in the masked cells."""

    def along_p(self, residuals: Sequence[Array]) -> Array:
        """Returns the derivative of the values in `p`, if that is an operand."""
        raise NotImplementedError(f"{self.job.name} has no derivative in p")


# A subclass of `Formula`, or a function that takes the same arguments and chooses one.
MakeFormula: TypeAlias = Callable[..., Formula[Any]]
_Function: TypeAlias = Callable[[Array, Any], Array]  # of `x` and `p`


def _along_x(function: _Function, direction: Array) -> _Function:
    return lambda x, p: jax.jvp(lambda x: function(x, p), (x,), (direction,))[1]


def _along_p(function: _Function) -> _Function:
    return lambda x, p: jax.jvp(lambda p: function(x, p), (p,), (jnp.ones_like(p),))[1]


def evaluate(
    make_formula: MakeFormula,
    tuning: Tuning,
    job: Statistic,
    x: Array,
    mask: Array | None = None,
    p: Array | None = None,
    residuals: Sequence[Array] = (),
    directions: Sequence[Array] = (),
) -> list[Array]:
    """Returns the results of `job`. Unlike `statistic`, it adds no barrier of its own."""
    merger, (dtype, *_) = Merger(tuning, job.plan, x.shape), job.result_dtypes(x.dtype)
    if not job.is_derivative:
        values, kept = make_formula(job, merger, x, mask, p).values()
        shape = pooled_shape(x.shape, job.plan)
        kept = [jnp.broadcast_to(each, shape) for each in kept]
        return [values.astype(dtype), *kept * job.with_residuals]

    def first(x: Array, p: Array | None) -> Array:
        formula = make_formula(job, merger, x, mask, p)
        kept = residuals or formula.values()[1]
        if not directions:
            return formula.along_p(kept)
        if job.transposed:
            return formula.masked(formula.vjp(kept, directions[0]), 0)
        return formula.jvp(kept, formula.masked(directions[0], 0))

    function: _Function = first
    for direction in directions[1:]:
        function, x = _along_x(function, direction), x.astype(dtype)
    for _ in range(job.p_order - (not directions)):
        function = _along_p(function)
    return [function(x, p)]


def statistic(
    make_formula: MakeFormula, tuning: Tuning, job: Statistic, x: Array, **operands: Any
) -> list[Array]:
    """Runs `evaluate`, after joining the pooled axes into one if they hold a single window.

    A loop over one long axis vectorises, where loops over several short ones do not.
    """
    for name in sorted({"p", "residuals"} & {*operands}):  # formulas bitcast these, and `x`
        operands[name] = jax.tree.map(unfolded, operands[name])
    axes = range(job.plan[0].axis, job.plan[0].axis + len(job.plan))
    if [window.axis for window in job.plan] != [*axes] or not all(map(is_whole_axis, job.plan)):
        return evaluate(make_formula, tuning, job, unfolded(x), **operands)

    def joined(array: Array) -> Array:
        if any(array.shape[axis] != 1 for axis in axes):
            array = jnp.broadcast_to(array, resized(array.shape, {a: x.shape[a] for a in axes}))
        return lax.collapse(array, axes.start, axes.stop)

    plan = (Adaptive(axes.start, math.prod(x.shape[axis] for axis in axes), 1),)
    flat = dataclasses.replace(job, plan=plan)
    cells, operands = unfolded(joined(x)), jax.tree.map(joined, operands)
    results = evaluate(make_formula, tuning, flat, cells, **operands)
    results = tuning.around_merges(results)  # or a CPU's last loop would have the short axes
    return [result.reshape(job.result_shape(x.shape)) for result in results]
