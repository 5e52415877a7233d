"""Max and min pooling. The gradient keeps only each winner's offset, usually in one byte."""

import dataclasses
import functools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

from jaxpool._dtypes import accumulator, from_comparable
from jaxpool._geometry import counts, limits
from jaxpool._geometry.boundaries import has_boundary, separated
from jaxpool._geometry.windows import Plan, Segments, Window, unpooled_shape
from jaxpool._jobs import FilledWinners, SegmentWinners, Winners
from jaxpool._ops.boundaries import extended, source_indices
from jaxpool._ops.entry import lined_up, lined_up_ids, operator
from jaxpool._primitives import pools
from jaxpool._primitives.definition import check_tangents, show_to_checkify
from jaxpool._reductions import Reduction
from jaxpool._sharding import keeping_sharding, varying_alike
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


def _has_cells(job: Winners, x: Array, operands: _Operands) -> Array | None:
    """Returns a mask of the windows that have cells, or None if all do.

    A window's value cannot tell, since a real cell may hold the worst value too.
    """
    plan, mask, ids = job.plan, operands.get("mask"), operands.get("ids")
    if mask is None and ids is None:
        if not any(isinstance(window, Window) and window.is_padded for window in plan):
            return None
        return jnp.asarray(counts.real_cells(plan, x.ndim, np.dtype(np.float32)) > 0)
    mask = lax.full((1,) * x.ndim, True) if mask is None else mask
    rows = mask.shape if ids is None else jnp.broadcast_shapes(mask.shape, ids.shape)
    # The barrier keeps XLA from pooling a constant, very slowly, while it compiles.
    cells = jnp.broadcast_to(lax.optimization_barrier(mask), unpooled_shape(rows, plan))
    return pools.run(type(job)(job.name, plan, (), Reduction.MAX), cells, ids=ids)[0]


def _filled(values: Array, has_cells: Array, empty_value: Array) -> Array:
    return lax.select(*jnp.broadcast_arrays(has_cells, values, empty_value))


def _search(job: Winners, x: Array, operands: _Operands) -> _Results:
    # This cast stays outside the `custom_vjp`, so that JAX's own transpose sums over the mesh.
    x, *_ = varying_alike([x, *jax.tree.leaves(operands)])
    return _every_mode(job, x, operands)


def filled_steps(
    job: FilledWinners, x: Array, empty_value: Array | None = None, **operands: Any
) -> list[Array]:
    """The kernel of `FilledWinners`. It extends `x`, searches it, and fills the empty windows."""
    cells, windows = x, job.plan
    if has_boundary(job.plan):
        cells, operands["mask"], windows = extended(job.name, x, operands.get("mask"), job.plan)
    kind = SegmentWinners if "ids" in operands else Winners
    search = kind(job.name, windows, job.index_axes, job.reduction)
    values, indices = _search(search, cells, operands)
    values = from_comparable(values, x.dtype)
    if empty_value is not None and (has_cells := _has_cells(search, x, operands)) is not None:
        values = keeping_sharding(_filled, values.shape, values, has_cells, empty_value)
    if has_boundary(job.plan):
        indices = [source_indices(each, x.shape, job.plan, job.index_axes) for each in indices]
    return [values, *indices]


def _filled_search(
    job: FilledWinners, x: Array, operands: _Operands, empty_value: Array | None
) -> _Results:
    """Searches in one equation, which `filled_steps` expands when it is lowered."""
    is_error: Array | bool = True
    if empty_value is not None:
        if operands["mask"] is None:
            limits.check_counts(separated(job.plan)[1])
        is_error = empty_value == empty_value  # NaN that the caller asked for is no error
        # It becomes as weakly typed as `x`, so that the values stay so.
        empty_value = lax.reshape(lax.full_like(x, empty_value, shape=()), (1,) * x.ndim)
    values, *indices = pools.bind(job, x, empty_value=empty_value, **operands)
    show_to_checkify(lax.select(is_error, values, lax.full_like(values, 0)))
    return values, indices


# Inlined, so that a TPU gets stock JAX's very program: a call makes it schedule extra copies.
@operator(arrays=4, inline=True)
def best(
    name: str,
    x: Array,
    mask: Array | None,
    placing: Array | None,
    empty_value: Array | None,
    plan: Plan,
    reduction: Reduction,
    index_axes: Axes,
) -> Array | WithIndices:
    """Returns the winners' values, and their indices too if there are `index_axes`.

    `placing` holds the samples of fractional windows, or the ids of segments.
    """
    kind, operands = Winners, {"mask": lined_up(mask, x)}
    if placing is not None and isinstance(plan[0], Segments):
        kind, operands["ids"] = SegmentWinners, lined_up_ids(placing, x, plan)
    elif placing is not None:
        operands["samples"] = _laid_out(placing, x, plan)
    if empty_value is None and not has_boundary(plan):
        values, indices = _search(kind(name, plan, index_axes, reduction), x, operands)
    else:
        job = FilledWinners(name, plan, index_axes, reduction)
        values, indices = _filled_search(job, x, operands, empty_value)
    return (values, indices[0]) if indices else values


def _laid_out(samples: Array, x: Array, plan: Plan) -> Array:
    """Returns `samples` with the axes of `x`, and a last one with an entry per pooled axis."""
    samples = lax.stop_gradient(samples).astype(accumulator(samples.dtype))
    samples = lax.broadcast_to_rank(samples, x.ndim - len(plan) + 1)
    samples = jnp.broadcast_to(samples, (*samples.shape[:-1], len(plan)))
    return jnp.expand_dims(samples, [window.axis for window in plan])
