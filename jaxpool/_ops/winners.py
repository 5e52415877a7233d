"""Max and min pooling. The gradient keeps each winner's offset: a byte for each output."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

from jaxpool._dtypes import accumulator, from_comparable
from jaxpool._exporting import for_onnx, refuse
from jaxpool._geometry import counts, limits
from jaxpool._geometry.boundaries import has_boundary
from jaxpool._geometry.windows import Fractional, Plan, Segments, Window, unpooled_shape
from jaxpool._jobs import Collect, Winners
from jaxpool._ops.boundaries import extended, source_indices
from jaxpool._ops.entry import lined_up, lined_up_ids, operator
from jaxpool._primitives import pools
from jaxpool._reductions import Reduction
from jaxpool._sharding import keeping_sharding, varying_alike
from jaxpool._types import Axes, WithIndices


class _Operands(NamedTuple):
    mask: Array | None
    samples: Array | None = None
    ids: Array | None = None


_Results = tuple[Array, Array | None]  # the values, and their indices if the job gives any
_Residual = tuple[Array, Array, _Operands]


def _find(job: Winners, x: Array, operands: _Operands) -> _Results:
    values, *indices = pools.winners(job, x, **operands._asdict())
    return values, indices[0] if indices else None


def _forward_with_residual(
    job: Winners, x: Array, operands: _Operands
) -> tuple[_Results, _Residual]:
    searching = dataclasses.replace(job, with_offsets=True)
    values, *indices, offsets = pools.winners(searching, x, **operands._asdict())
    # The route is not known yet, and a TPU's reads `x`. Within a `jit`, XLA drops the unused one.
    return (values, indices[0] if indices else None), (offsets, x, operands)


def _backward(job: Winners, residual: _Residual, cotangents: _Results) -> tuple[Array, None]:
    offsets, x, operands = residual
    spread = Collect(job.name, job.plan, job.reduction, transposed=True)
    like, named = jax.typeof(x).to_ct_aval(), operands._asdict()
    return pools.linear(spread, cotangents[0], like, offsets=offsets, inputs=x, **named), None


_reverse_mode = jax.custom_vjp(_find, nondiff_argnums=(0,))
_reverse_mode.defvjp(_forward_with_residual, _backward)
_every_mode = jax.custom_jvp(_find, nondiff_argnums=(0,))


@functools.partial(_every_mode.defjvp, symbolic_zeros=True)
def _(
    job: Winners, primals: tuple[Array, _Operands], tangents: tuple[Array, _Operands]
) -> tuple[_Results, _Results]:
    """A `custom_vjp` refuses forward mode, so this transposes its pullback.

    Reverse mode transposes that again, which gives back the backward pass as it is written.
    """
    x, operands = primals
    values, pullback, indices = jax.vjp(lambda x: _reverse_mode(job, x, operands), x, has_aux=True)
    (tangent,) = jax.linear_transpose(pullback, jax.typeof(values))((tangents[0],))
    return (values, indices), (tangent, zero_from_primal(indices, symbolic_zeros=True))


def _has_cells(job: Winners, x: Array, operands: _Operands) -> Array | None:
    """For each window, or None if all have. A value cannot tell: a cell may hold the worst."""
    plan, (mask, _, ids) = job.plan, operands
    if mask is None and ids is None:
        if not any(isinstance(window, Window) and window.is_padded for window in plan):
            return None
        limits.check_counts(plan)
        return jnp.asarray(counts.real_cells(plan, x.ndim, np.dtype(np.float32)) > 0)
    mask = lax.full((1,) * x.ndim, True) if mask is None else mask
    rows = mask.shape if ids is None else jnp.broadcast_shapes(mask.shape, ids.shape)
    # The barrier keeps XLA from pooling a constant, very slowly, while it compiles.
    cells = jnp.broadcast_to(lax.optimization_barrier(mask), unpooled_shape(rows, plan))
    return pools.winners(Winners(job.name, plan, (), Reduction.MAX), cells, ids=ids)[0]


def _filled(values: Array, has_cells: Array, empty_value: Array) -> Array:
    fill = lax.full_like(values, empty_value.astype(values.dtype))  # as weakly typed as they are
    return lax.select(jnp.broadcast_to(has_cells, values.shape), values, fill)


def _search(job: Winners, x: Array, operands: _Operands, empty_value: Array | None) -> _Results:
    # The cast is outside the `custom_vjp`, so that JAX's own transpose sums over the mesh.
    x, *_ = varying_alike([x, *jax.tree.leaves(operands)])
    values, indices = _every_mode(job, x, operands)
    if empty_value is not None and (has_cells := _has_cells(job, x, operands)) is not None:
        values = keeping_sharding(_filled, values.shape, values, has_cells, empty_value)
    return values, indices


def _in_one_equation(
    job: Winners, x: Array, mask: Array | None, ids: Array | None, empty_value: Array | None
) -> Array | WithIndices:
    """With its boundary and its `empty_value`, whose steps jax2onnx cannot always export."""
    if isinstance(job.plan[0], Fractional):  # now, before jax2onnx stumbles on the key
        refuse(job.name, "no operator places windows by key or samples; use adaptive_max_pool")
    ids = None if ids is None else lined_up_ids(ids, x, job.plan)
    fill = None if empty_value is None else lax.reshape(empty_value, (1,) * x.ndim)
    values, *indices = pools.winners(job, x, mask=lined_up(mask, x), ids=ids, empty_value=fill)
    return (values, indices[0]) if indices else values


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
    """The winners' values, and their indices too if there are `index_axes`.

    `placing` is the samples of fractional windows, or the ids of segments.
    """
    if for_onnx.value:
        job = Winners(name, plan, index_axes, reduction)
        return _in_one_equation(job, x, mask, placing, empty_value)
    cells, windows = x, plan
    if has_boundary(plan):
        cells, mask, windows = extended(name, x, mask, plan)
    operands = _Operands(lined_up(mask, x))
    if placing is not None and isinstance(plan[0], Segments):
        operands = operands._replace(ids=lined_up_ids(placing, x, plan))
    elif placing is not None:
        operands = operands._replace(samples=_laid_out(placing, x, plan))
    job = Winners(name, windows, index_axes, reduction)
    values, indices = _search(job, cells, operands, empty_value)
    values = from_comparable(values, x.dtype)
    if indices is not None and has_boundary(plan):
        indices = source_indices(indices, x.shape, plan, index_axes)
    return values if indices is None else (values, indices)


def _laid_out(samples: Array, x: Array, plan: Plan) -> Array:
    """Gives `samples` an axis for each axis of `x`, and then one of an entry per pooled axis."""
    samples = lax.stop_gradient(samples).astype(accumulator(samples.dtype))
    samples = lax.broadcast_to_rank(samples, x.ndim - len(plan) + 1)
    samples = jnp.broadcast_to(samples, (*samples.shape[:-1], len(plan)))
    return jnp.expand_dims(samples, [window.axis for window in plan])
