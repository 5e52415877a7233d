"""Max and min pooling. The gradient keeps each winner's offset: a byte for each output."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

from jaxpool import _primitives
from jaxpool._dtypes import accumulator
from jaxpool._geometry.windows import Plan
from jaxpool._jobs import Collect, Winners
from jaxpool._ops.entry import lined_up, operator
from jaxpool._reductions import Reduction
from jaxpool._sharding import varying_alike
from jaxpool._types import Axes, WithIndices


class _Operands(NamedTuple):
    mask: Array | None
    samples: Array | None


_Results = tuple[Array, Array | None]  # the values, and their indices if the job gives any
_Residual = tuple[Array, Array, _Operands]


def _find(job: Winners, x: Array, operands: _Operands) -> _Results:
    values, *indices = _primitives.winners(job, x, **operands._asdict())
    return values, indices[0] if indices else None


def _forward_with_residual(
    job: Winners, x: Array, operands: _Operands
) -> tuple[_Results, _Residual]:
    searching = dataclasses.replace(job, with_offsets=True)
    values, *indices, offsets = _primitives.winners(searching, x, **operands._asdict())
    # The route is not known yet, and a TPU's reads `x`. Within a `jit`, XLA drops the unused one.
    return (values, indices[0] if indices else None), (offsets, x, operands)


def _backward(job: Winners, residual: _Residual, cotangents: _Results) -> tuple[Array, None]:
    offsets, x, operands = residual
    spread = Collect(job.name, job.plan, job.reduction, transposed=True)
    like, named = jax.typeof(x).to_ct_aval(), operands._asdict()
    return _primitives.linear(spread, cotangents[0], like, offsets=offsets, inputs=x, **named), None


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


# Inlined, so that a TPU gets stock JAX's very program: a call makes it schedule extra copies.
@operator(arrays=3, inline=True)
def best(
    name: str,
    x: Array,
    mask: Array | None,
    samples: Array | None,
    plan: Plan,
    reduction: Reduction,
    index_axes: Axes,
) -> Array | WithIndices:
    """The winners' values, and their indices too if there are `index_axes`."""
    operands = _Operands(
        lined_up(mask, x), None if samples is None else _laid_out(samples, x, plan)
    )
    # The cast is outside the `custom_vjp`, so that JAX's own transpose sums over the mesh.
    x, *_ = varying_alike([x, *jax.tree.leaves(operands)])
    values, indices = _every_mode(Winners(name, plan, index_axes, reduction), x, operands)
    return values if indices is None else (values, indices)


def _laid_out(samples: Array, x: Array, plan: Plan) -> Array:
    """Gives `samples` an axis for each axis of `x`, and then one of an entry per pooled axis."""
    samples = lax.stop_gradient(samples).astype(accumulator(samples.dtype))
    samples = lax.broadcast_to_rank(samples, x.ndim - len(plan) + 1)
    samples = jnp.broadcast_to(samples, (*samples.shape[:-1], len(plan)))
    return jnp.expand_dims(samples, [window.axis for window in plan])
