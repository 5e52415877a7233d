"""Max and min pooling. The gradient keeps only each winner's offset, usually in one byte."""

import dataclasses
import functools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

from jaxpool._dtypes import accumulator, from_comparable
from jaxpool._geometry.boundaries import has_boundary
from jaxpool._geometry.windows import Plan
from jaxpool._jobs import BoundaryWinners, SegmentWinners, Winners
from jaxpool._ops.boundaries import extended, extended_selection, source_indices
from jaxpool._ops.entry import operator
from jaxpool._ops.selections import Selection, filled_windows, or_empty
from jaxpool._primitives import pools
from jaxpool._primitives.definition import check_tangents
from jaxpool._reductions import Reduction
from jaxpool._sharding import varying_alike
from jaxpool._types import Axes, WithIndices

_Operands: TypeAlias = dict[str, Any]  # any of `mask`, `samples` and `ids`
_Results: TypeAlias = tuple[Array, list[Array]]  # the values, and their indices if the job has any
_Residual: TypeAlias = tuple[Array, Array, _Operands]


def _find(job: Winners, x: Array, operands: _Operands) -> _Results:
    values, *indices = pools.run(job, x, **operands)
    return values, indices


def _forward(job: Winners, x: Array, operands: _Operands) -> tuple[_Results, _Residual]:
    searching = dataclasses.replace(job, with_offsets=True)
    values, *indices, offsets = pools.run(searching, x, **operands)
    # A TPU's route reads `x` and the others read the offsets. Within a `jit`, XLA drops the other.
    return (values, indices), (offsets, x, operands)


def _backward(job: Winners, residual: _Residual, cotangents: _Results) -> tuple[Array, None]:
    offsets, x, operands = residual
    spread, like = job.derivative().transpose(), jax.typeof(x).to_ct_aval()
    return pools.linear(spread, cotangents[0], like, offsets=offsets, inputs=x, **operands), None


_reverse_mode = jax.custom_vjp(_find, nondiff_argnums=(0,))
_reverse_mode.defvjp(_forward, _backward)
_every_mode = jax.custom_jvp(_find, nondiff_argnums=(0,))


@functools.partial(_every_mode.defjvp, symbolic_zeros=True)
def _(
    job: Winners, primals: tuple[Array, _Operands], tangents: tuple[Array, _Operands]
) -> tuple[_Results, _Results]:
    """Computes the tangent by transposing the pullback, since a `custom_vjp` refuses forward mode.

    Reverse mode transposes the tangent again, which gives back `_backward` as it is written.
    """
    check_tangents(job, tangents[1])
    x, operands = primals
    values, pullback, indices = jax.vjp(lambda x: _reverse_mode(job, x, operands), x, has_aux=True)
    (tangent,) = jax.linear_transpose(pullback, jax.typeof(values))((tangents[0],))
    return (values, indices), (tangent, zero_from_primal(indices, symbolic_zeros=True))


def _search(job: Winners, x: Array, operands: _Operands) -> _Results:
    # Under `shard_map`, this makes `x` vary over the same mesh axes as the other operands. JAX
    # transposes that to a `psum`, but only outside the `custom_vjp`.
    x, *_ = varying_alike([x, *jax.tree.leaves(operands)])
    return _every_mode(job, x, operands)


def boundary_steps(job: BoundaryWinners, x: Array, mask: Array | None = None) -> list[Array]:
    """The kernel of `BoundaryWinners`. It searches the extended `x`, and maps the indices back."""
    cells, selection, windows = extended(job.name, x, Selection(mask), job.plan)
    search = Winners(job.name, windows, job.index_axes, job.reduction)
    values, indices = _search(search, cells, selection.operands)
    indices = [source_indices(each, x.shape, job.plan, job.index_axes) for each in indices]
    return [from_comparable(values, x.dtype), *indices]


# This `jit` is inlined, because a TPU's compiler adds copies around a call that stock JAX lacks.
@operator(arrays=3, inline=True)
def best(
    name: str,
    x: Array,
    selection: Selection,
    samples: Array | None,
    plan: Plan,
    reduction: Reduction,
    index_axes: Axes,
) -> Array | WithIndices:
    """Returns the winners' values, and their indices too if there are `index_axes`."""
    selection = selection.lined_up(x, plan)
    if has_boundary(plan):
        job = BoundaryWinners(name, plan, index_axes, reduction)
        values, *indices = pools.run(job, x, mask=selection.mask)
    else:
        kind = Winners if selection.ids is None else SegmentWinners
        samples = None if samples is None else _laid_out(samples, x, plan)
        operands = selection.operands | {"samples": samples}
        values, indices = _search(kind(name, plan, index_axes, reduction), x, operands)
    if selection.replaces_empties:
        filled = filled_windows(name, x, *extended_selection(name, selection, plan))
        values = or_empty(name, values, filled, selection, reduction)
        if selection.min_count > 1:  # a window with no cell has -1 already
            indices = [or_empty(name, each, filled, Selection(empty_value=-1)) for each in indices]
    return (values, indices[0]) if indices else values


def _laid_out(samples: Array, x: Array, plan: Plan) -> Array:
    """Returns `samples` with the axes of `x`, and a last one with an entry per pooled axis."""
    samples = lax.stop_gradient(samples).astype(accumulator(samples.dtype))
    samples = lax.broadcast_to_rank(samples, x.ndim - len(plan) + 1)
    samples = jnp.broadcast_to(samples, (*samples.shape[:-1], len(plan)))
    return jnp.expand_dims(samples, [window.axis for window in plan])
