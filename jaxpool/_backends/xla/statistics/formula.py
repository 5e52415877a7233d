"""Runs the `Formula` of a `Statistic`, for its values or for a derivative of any order.

A `Formula` supplies the first derivatives. Higher ones apply forward mode to those, so that JAX
never transposes a stage: that would scatter, and XLA partitions some of its pads wrongly.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpool._backends.xla.scatters import positions
from jaxpool._backends.xla.statistics.merging import Merger
from jaxpool._backends.xla.statistics.segments import SegmentMerger
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.workarounds import unfolded
from jaxpool._dtypes import accumulator, mean_dtype
from jaxpool._geometry.windows import Adaptive, is_whole_axis, resized
from jaxpool._jobs import Statistic
from jaxpool._types import DType, Fill

AnyStatistic = TypeVar("AnyStatistic", bound=Statistic, covariant=True)


@dataclasses.dataclass(frozen=True)
class Formula(abc.ABC, Generic[AnyStatistic]):
    """A statistic of each window of `x`. JAX must be able to take its methods' JVPs.

    If it has `weights`, then `job.along[0]` says whether `jvp` and `vjp` are in those or in `x`.
    """

    job: AnyStatistic
    merger: Merger
    x: Array
    mask: Array | None
    p: Array | None
    weights: Array | None
    filled: Array | None

    @property
    def wide(self) -> DType:
        """The dtype of the arithmetic, which is float32 at least."""
        return accumulator(mean_dtype(self.x.dtype))

    @property
    def is_differentiated(self) -> bool:
        return self.job.with_residuals or self.job.is_derivative

    def masked(self, cells: Array, fill: Fill | Array) -> Array:
        return cells if self.mask is None else jnp.where(self.mask, cells, fill)

    def if_filled(self, y: Array) -> Array:
        """Returns `y`, with 0 for the windows that have too few cells to have a derivative."""
        return y if self.filled is None else jnp.where(self.filled, y, 0)

    @abc.abstractmethod
    def values(self) -> tuple[Array, list[Array]]:
        """Returns the values and the residuals. The residuals are finite when `x` is."""

    @abc.abstractmethod
    def jvp(self, residuals: Sequence[Array], tangent: Array) -> Array:
        """Returns the tangent of the values. The caller zeroes `tangent` in the masked cells."""

    @abc.abstractmethod
    def vjp(self, residuals: Sequence[Array], cotangent: Array) -> Array:
        """Returns the cotangent of `x`. The caller zeroes it in the masked cells.

        A window that is not `filled` has a cotangent of 0, and must give 0 even if it holds a NaN.
        """

    def along_p(self, residuals: Sequence[Array]) -> Array:
        """Returns the derivative of the values in `p`, if that is an operand."""
        raise NotImplementedError(f"{self.job.name} has no derivative in p")


# A subclass of `Formula`, or a function that takes the same arguments and chooses one.
MakeFormula: TypeAlias = Callable[..., Formula[Any]]
_Function: TypeAlias = Callable[..., Array]  # of `x`, `p` and `weights`, by name


def _along(name: str, direction: Array, function: _Function) -> _Function:
    """Returns the derivative of `function` when its argument `name` moves in `direction`."""

    def derivative(**point: Array) -> Array:
        moving = {name: point.pop(name)}
        _, tangent = jax.jvp(lambda at: function(**point, **at), (moving,), ({name: direction},))
        return cast(Array, tangent)

    return derivative


def evaluate(
    make_formula: MakeFormula,
    tuning: Tuning,
    job: Statistic,
    x: Array,
    mask: Array | None = None,
    p: Array | None = None,
    weights: Array | None = None,
    filled: Array | None = None,
    ids: Array | None = None,
    residuals: Sequence[Array] = (),
    directions: Sequence[Array] = (),
) -> list[Array]:
    """Returns the results of `job`. Unlike `statistic`, it adds no barrier of its own."""
    merger, (dtype, *_) = Merger(tuning, job.plan, x.shape), job.result_dtypes(x.dtype)
    if ids is not None:
        ids, _ = positions(ids, job.plan[0].outputs)
        merger = SegmentMerger(tuning, job.plan, x.shape, ids)
    if not job.is_derivative:
        values, kept = make_formula(job, merger, x, mask, p, weights, filled).values()
        shape = job.result_shape(x.shape)
        kept = [jnp.broadcast_to(each, shape) for each in kept]
        return [values.astype(dtype), *kept * job.with_residuals]

    def first(x: Array, p: Array | None, weights: Array | None) -> Array:
        formula = make_formula(job, merger, x, mask, p, weights, filled)
        kept = residuals or formula.values()[1]
        if not directions:
            return formula.if_filled(formula.along_p(kept))
        if job.transposed:
            gradient = formula.masked(formula.vjp(kept, directions[0]), 0)
            return gradient if ids is None else jnp.where(ids >= 0, gradient, 0)
        return formula.if_filled(formula.jvp(kept, formula.masked(directions[0], 0)))

    if "weights" in job.along[job.transposed :]:  # forward mode needs tangents of their own shape
        weights = jnp.broadcast_to(cast(Array, weights), x.shape)
        cotangents, tangents = directions[: job.transposed], directions[job.transposed :]
        directions = [*cotangents, *(jnp.broadcast_to(each, x.shape) for each in tangents)]
    function: _Function = first
    for name, direction in zip(job.along[1:], directions[1:], strict=True):
        function, x = _along(name, direction, function), x.astype(dtype) if name == "x" else x
    for _ in range(job.p_order - (not directions)):
        function = _along("p", jnp.ones_like(cast(Array, p)), function)
    return [function(x=x, p=p, weights=weights)]


def statistic(
    make_formula: MakeFormula, tuning: Tuning, job: Statistic, x: Array, **operands: Any
) -> list[Array]:
    """Runs `evaluate`, after joining the pooled axes into one if they hold a single window.

    A loop over one long axis vectorises, where loops over several short ones do not.
    """
    # Formulas bitcast `x`, `p` and the residuals. XLA would pool the others slowly, if constant.
    for name in sorted({"p", "residuals", "weights", "ids"} & {*operands}):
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
