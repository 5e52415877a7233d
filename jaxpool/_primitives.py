"""The two primitives, with their types, derivatives, batching and lowering.

A call traces to one equation, whose parameter is a job. Its kernel is chosen, and traced, only when
the program is lowered, so no kernel is ever differentiated or batched.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._dtypes import is_canonical
from jaxpool._geometry import limits
from jaxpool._jobs import Collect, Job, Linear, Winners
from jaxpool._tracing import ShapedArray

# The operands of each are an array, and then those that the parameter `names` lists. `sharding` is
# that of the results in an Explicit mesh, or else None.
winners_p = Primitive("pool_winners")
linear_p = Primitive("pool_linear")


def _primitive_for(job: Job) -> Primitive:
    return linear_p if isinstance(job, Linear) else winners_p


def _bind(
    job: Job, x: Array, operands: dict[str, Array | None], like: ShapedArray | None = None
) -> list[Array]:
    given = {name: array for name, array in operands.items() if array is not None}
    arrays = _sharding.varying_alike([x, *given.values()])
    sharding = _sharding.result_sharding(arrays, job.result_shape(x.shape), like)
    values, *others = _primitive_for(job).bind(*arrays, job=job, names=(*given,), sharding=sharding)
    if jnp.issubdtype(values.dtype, jnp.inexact):
        # `checkify` looks for NaN only in JAX's own primitives. This no-op shows it the values,
        # and is never compiled, since nothing uses its result.
        lax.reduce_sum(values, ())
    return [values, *others]


def winners(job: Winners, x: Array, **operands: Array | None) -> list[Array]:
    return _bind(job, x, operands)


def linear(
    job: Linear, x: Array, like: ShapedArray | None = None, **operands: Array | None
) -> Array:
    """The result is sharded `like` that type, if it is given."""
    if not isinstance(job, Collect):
        x = x.astype(x.dtype)  # only a maximum stays weakly typed
    elif not routes.may_read_inputs(job):
        operands |= {"inputs": None, "mask": None}  # a pullback need not keep them alive
    return _bind(job, x, operands, like)[0]


def _result_types(
    x: ShapedArray, *_: ShapedArray, job: Job, names: Sequence[str], sharding: NamedSharding | None
) -> list[ShapedArray]:
    limits.check_positions(job.plan)
    if isinstance(job, Collect) or (isinstance(job, Linear) and job.transposed):
        limits.check_strides(job.plan)
    y = x.update(job.result_shape(x.shape), weak_type=False, sharding=sharding or x.sharding)
    values, *others = (y.update(dtype=dtype) for dtype in job.result_dtypes(x.dtype))
    return [values.update(weak_type=x.weak_type), *others]


def _winners_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Winners, **params: Any
) -> tuple[list[Array], list[Array | ad.Zero]]:
    """Near almost every input the same cells win, so the tangent is collected from those.

    This serves higher orders, and a `scan`, which strips custom rules from its body.
    """
    x, *operands = primals
    *results, offsets = winners_p.bind(
        *primals, job=dataclasses.replace(job, with_offsets=True), **params
    )
    results += [offsets] * job.with_offsets
    like_values, *others = (jax.typeof(result).to_tangent_aval() for result in results)
    named = dict(zip(params["names"], operands, strict=True), offsets=offsets, inputs=x)
    tangent = linear(Collect(job.name, job.plan, job.reduction), tangents[0], like_values, **named)
    return results, [tangent, *map(ad.Zero, others)]


def _linear_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Linear, **params: Any
) -> tuple[list[Array], list[Array | ad.Zero]]:
    (y,) = linear_p.bind(*primals, job=job, **params)
    if isinstance(tangents[0], ad.Zero):  # only `inputs` has a tangent, and it moves no winner
        return [y], [ad.Zero(jax.typeof(y).to_tangent_aval())]
    return [y], list(linear_p.bind(tangents[0], *primals[1:], job=job.derivative(), **params))


def _transpose(
    cotangents: Sequence[Array],
    x: ad.UndefinedPrimal,
    *operands: Array,
    job: Linear,
    names: Sequence[str],
    sharding: NamedSharding | None,
) -> list[Array | ad.Zero | None]:
    (cotangent,), like = cotangents, x.aval.to_ct_aval()
    if isinstance(cotangent, ad.Zero):
        return [ad.Zero(like), *[None] * len(operands)]
    named = dict(zip(names, operands, strict=True))
    return [linear(job.transpose(), cotangent, like, **named), *[None] * len(operands)]


def _batch(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    *,
    job: Job,
    names: Sequence[str],
    sharding: NamedSharding | None,
) -> tuple[list[Array], list[int]]:
    """The mapped axis stays where it is, so that a kernel sees the true layout."""
    mapped, source = next((a, own) for a, own in zip(arrays, axes, strict=True) if own is not None)
    axis = min(source, arrays[0].ndim)  # `samples` has an axis more, which must stay last
    x, *operands = (
        lax.expand_dims(array, [axis]) if own is None else jnp.moveaxis(array, own, axis)
        for array, own in zip(arrays, axes, strict=True)
    )
    x = jnp.broadcast_to(x, (*x.shape[:axis], mapped.shape[source], *x.shape[axis + 1 :]))
    results = _primitive_for(job).bind(
        *_sharding.varying_alike([x, *operands]),
        job=job.mapped(axis),
        names=names,
        sharding=sharding and _sharding.with_axis(sharding, axis, mapped, source),
    )
    return results, [axis] * len(results)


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
    platform: str | None,
    context: mlir.LoweringRuleContext,
    *values: object,
    job: Job,
    names: Sequence[str],
    sharding: NamedSharding | None,
) -> Any:
    types = cast(list[ShapedArray], [*context.avals_in, *context.avals_out])
    kernel = routes.choose(job, types, platform, _program(context.module_context))
    # A program may turn x64 on for just this call, and be lowered later.
    x64 = jax.enable_x64.value or not all(is_canonical(each.dtype) for each in types)

    def run(x: Array, *operands: Array) -> list[Array]:
        with jax.named_scope(job.name), jax.enable_x64(x64):
            return jax.tree.leaves(kernel(x, **dict(zip(names, operands, strict=True))))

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

for _primitive in (winners_p, linear_p):
    _primitive.multiple_results = True
    _primitive.def_impl(functools.partial(_run_alone, _primitive))
    _primitive.def_abstract_eval(_result_types)
    batching.primitive_batchers[_primitive] = _batch
    for _platform in routes.PLATFORMS:
        mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)
ad.primitive_jvps[winners_p] = _winners_jvp
ad.primitive_jvps[linear_p] = _linear_jvp
ad.primitive_transposes[linear_p] = _transpose
