"""Defines a primitive. Nothing else imports `jax.extend` or `jax.interpreters`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Literal, Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters.ad import Zero, instantiate_zeros, is_undefined_primal

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._dtypes import is_canonical
from jaxpool._jobs import Job, Regions
from jaxpool._reductions import may_span_devices
from jaxpool._registry import registered
from jaxpool._tracing import ShapedArray

__all__ = ["Literal", "Primitive", "Zero", "instantiate_zeros", "is_undefined_primal"]

_Rule: TypeAlias = Callable[..., Any]


def zero_tangent(array: Array) -> Zero:
    return Zero(jax.typeof(array).to_tangent_aval())


def check_tangents(job: Job | Regions, tangents: Mapping[str, Any]) -> None:
    """Refuses a tangent that the job's derivative would drop, leaving a gradient of zero."""
    for name, tangent in tangents.items():
        moves = any(
            isinstance(each, Array) and each.dtype != jax.dtypes.float0
            for each in jax.tree.leaves(tangent)
        )
        if moves and name not in registered(job).derivative.operands:
            raise NotImplementedError(f"{job.name} has no derivative in its operand {name}")


def show_to_checkify(values: Array) -> None:
    """Lets `checkify` see NaN in `values`, by an unused primitive of JAX's own that XLA drops."""
    if jnp.issubdtype(values.dtype, jnp.inexact):
        lax.reduce_sum(values, ())


def with_mapped_axis(array: Array, own: int | None, axis: int, length: int = 1) -> Array:
    """Moves the axis `own` that `vmap` maps to `axis`, or adds one of `length` if there is none."""
    if own is None:
        shape = *array.shape[:axis], length, *array.shape[axis:]
        return jnp.broadcast_to(lax.expand_dims(array, [axis]), shape)
    others = [each for each in range(array.ndim) if each != own]
    return lax.transpose(array, [*others[:axis], own, *others[axis:]])


def _program(module: mlir.ModuleContext) -> routes.Program:
    axes = module.axis_context
    if isinstance(axes, mlir.ShardingContext):
        devices = axes.num_devices
    else:  # within a `shard_map`, which may leave some axes to XLA
        devices = math.prod(
            n for name, n in axes.mesh.shape.items() if name not in axes.manual_axes
        )
    return routes.Program(module.platforms, module.lowering_parameters.for_export, devices > 1)


def _lower(
    kernel_for: _Rule,
    platform: str | None,
    context: mlir.LoweringRuleContext,
    *values: object,
    sharding: _sharding.Shardings,
    **params: Any,
) -> Any:
    types = cast(list[ShapedArray], [*context.avals_in, *context.avals_out])
    program = _program(context.module_context)
    kernel = kernel_for(types=types, platform=platform, program=program, **params)
    # A program may turn x64 on for just this call, and be lowered later.
    x64 = jax.enable_x64.value or not all(is_canonical(each.dtype) for each in types)

    def run(*arrays: Array) -> tuple[Array, ...]:
        with (
            jax.named_scope(params["job"].name),
            jax.enable_x64(x64),
            may_span_devices(program.is_partitioned or program.is_exported),
            routes.with_workarounds(platform),
        ):
            return tuple(jax.tree.leaves(kernel(*arrays)))

    # Under `shard_map`, a kernel does the same whichever mesh axes its operands vary over.
    context = context.replace(avals_in=list(map(_sharding.invariant, types[: len(values)])))
    return mlir.lower_fun(_sharding.unconstrained(run, sharding))(context, *values)


def _run_eagerly(primitive: Primitive, *arrays: Array, **params: Any) -> Any:
    # On finding NaN, `debug_nans` would call the primitive again without `jit`, for ever.
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        return _jitted_bind(primitive, *arrays, **params)


_jitted_bind = jax.jit(
    Primitive.bind, static_argnums=0, static_argnames=("job", "names", "sharding")
)


def define(name: str, *, types: _Rule, kernel_for: _Rule, batch: _Rule, named: _Rule) -> Primitive:
    """Returns a primitive that is differentiated by the rules registered for its job.

    Its parameters include the `job`, and the `sharding` of its results in an Explicit mesh.

    Args:
        types: Gives the types of the results from those of the operands.
        kernel_for: Gives the function of the operands to lower. It takes the `types` of the
            operands and results, the `platform`, the `program`, and each parameter but `sharding`.
        batch: The rule for `vmap`.
        named: Given a value for each operand, gives those of the job's further operands by name.
    """

    def jvp(primals: Sequence[Array], tangents: Sequence[Array | Zero], **params: Any) -> Any:
        check_tangents(params["job"], named(tangents, **params))
        return registered(params["job"]).derivative.jvp(primals, tangents, **params)

    def transpose(cotangents: Any, *operands: Any, job: Job | Regions, **params: Any) -> Any:
        if (rule := registered(job).derivative.transpose) is None:
            raise NotImplementedError(f"{job.name} is not linear, so it has no transpose")
        if all(isinstance(each, Zero) for each in cotangents):
            return [None] * len(operands)
        return rule(cotangents, *operands, job=job, **params)

    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(functools.partial(_run_eagerly, primitive))
    primitive.def_abstract_eval(types)
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    for platform in routes.PLATFORMS:
        lower = functools.partial(_lower, kernel_for, platform)
        mlir.register_lowering(primitive, lower, platform)
    return primitive
