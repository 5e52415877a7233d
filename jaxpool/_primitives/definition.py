"""Defines a primitive. Nothing else imports `jax.extend` or `jax.interpreters`."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters.ad import UndefinedPrimal, Zero, instantiate_zeros

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._dtypes import is_canonical
from jaxpool._exporting import for_onnx
from jaxpool._reductions import may_span_devices
from jaxpool._tracing import ShapedArray

__all__ = [
    "Primitive",
    "UndefinedPrimal",
    "Zero",
    "define",
    "instantiate_zeros",
    "show_to_checkify",
    "zero_tangent",
]

_Rule: TypeAlias = Callable[..., Any]


def zero_tangent(array: Array) -> Zero:
    return Zero(jax.typeof(array).to_tangent_aval())


def show_to_checkify(values: Array) -> None:
    """It looks for NaN only in JAX's own primitives. Nothing uses this one, so XLA drops it."""
    if jnp.issubdtype(values.dtype, jnp.inexact) and not for_onnx.value:
        lax.reduce_sum(values, ())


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
    kernel = kernel_for(types, platform, program, **params)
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

    # Which axes of a `shard_map` an array varies over makes no difference to its block's kernel.
    context = context.replace(avals_in=list(map(_sharding.invariant, types[: len(values)])))
    return mlir.lower_fun(_sharding.unconstrained(run, sharding))(context, *values)


def _run_alone(primitive: Primitive, *arrays: Array, **params: Any) -> Any:
    # A check for NaN would call the primitive again without `jit`, for ever.
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        return _jitted_bind(primitive, *arrays, **params)


_jitted_bind = jax.jit(
    Primitive.bind, static_argnums=0, static_argnames=("job", "names", "sharding")
)


def define(
    primitive: Primitive,
    *,
    types: _Rule,
    kernel_for: _Rule,
    batch: _Rule,
    jvp: _Rule,
    transpose: _Rule | None = None,
) -> None:
    """Its parameters include a `job`, and the `sharding` of its results in an Explicit mesh.

    `kernel_for` gives a function of the operands. It takes their types and the results', the
    platform, the program, and every parameter but that sharding.
    """
    primitive.multiple_results = True
    primitive.def_impl(functools.partial(_run_alone, primitive))
    primitive.def_abstract_eval(types)
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = jvp
    if transpose:
        ad.primitive_transposes[primitive] = transpose
    for platform in routes.PLATFORMS:
        lower = functools.partial(_lower, kernel_for, platform)
        mlir.register_lowering(primitive, lower, platform)
