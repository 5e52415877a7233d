"""The three primitives, with their types, derivatives, batching and lowering.

A call traces to one equation, whose parameter is a job. Its kernel is chosen, and traced, only when
the program is lowered, so JAX never transposes or batches a kernel.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import jet
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding
from jax.tree_util import PyTreeDef

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._dtypes import is_canonical
from jaxpool._geometry import limits
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Collect, Extend, Job, Linear, Norm, Operand, Statistic, Winners
from jaxpool._tracing import ShapedArray

# The operands of each are an array, and then the leaves of a dict, whose structure is the parameter
# `names`. `sharding` is that of the results in an Explicit mesh, or else None.
winners_p = Primitive("pool_winners")
linear_p = Primitive("pool_linear")
statistic_p = Primitive("pool_statistic")


def _primitive_for(job: Job) -> Primitive:
    if isinstance(job, Statistic):
        return statistic_p
    return linear_p if isinstance(job, Linear) else winners_p


def _bind(
    job: Job, x: Array, operands: Mapping[str, Operand], like: ShapedArray | None = None
) -> list[Array]:
    given, names = jax.tree.flatten({k: v for k, v in operands.items() if jax.tree.leaves(v)})
    arrays = _sharding.varying_alike([x, *given])
    sharding = _sharding.result_sharding(arrays, job.result_shape(x.shape), like)
    values, *others = _primitive_for(job).bind(*arrays, job=job, names=names, sharding=sharding)
    if jnp.issubdtype(values.dtype, jnp.inexact) and not isinstance(job, Extend):
        # `checkify` looks for NaN only in JAX's own primitives. This no-op shows it the values,
        # and is never compiled, since nothing uses its result. A boundary may copy masked NaN.
        lax.reduce_sum(values, ())
    return [values, *others]


def winners(job: Winners, x: Array, **operands: Array | None) -> list[Array]:
    return _bind(job, x, operands)


def linear(
    job: Linear, x: Array, like: ShapedArray | None = None, **operands: Array | None
) -> Array:
    """The result is sharded `like` that type, if it is given."""
    if not isinstance(job, Collect | Extend):
        x = x.astype(x.dtype)  # only a maximum stays weakly typed
    if isinstance(job, Collect) and not routes.may_read_inputs(job):
        operands |= {"inputs": None, "mask": None}  # a pullback need not keep them alive
    return _bind(job, x, operands, like)[0]


def statistic(job: Statistic, x: Array, **operands: Array | None) -> Array:
    return _bind(job, x.astype(x.dtype), operands)[0]


def _result_types(
    x: ShapedArray, *_: ShapedArray, job: Job, names: PyTreeDef, sharding: NamedSharding | None
) -> list[ShapedArray]:
    limits.check_positions(job.plan)
    if isinstance(job, Collect) or (isinstance(job, Linear | Statistic) and job.transposed):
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
    named = params["names"].unflatten(operands) | {"offsets": offsets, "inputs": x}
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
    names: PyTreeDef,
    sharding: NamedSharding | None,
) -> list[Array | ad.Zero | None]:
    (cotangent,), like = cotangents, x.aval.to_ct_aval()
    if isinstance(cotangent, ad.Zero):
        return [ad.Zero(like), *[None] * len(operands)]
    pulled = linear(job.transpose(), cotangent, like, **names.unflatten(operands))
    return [pulled, *[None] * len(operands)]


def _statistic_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Statistic, **params: Any
) -> tuple[list[Array], list[Array | ad.Zero]]:
    """A tangent of `x` is one more direction, and a derivative is linear in each of those.

    `p` is the same all over a plane, so its tangent only scales a derivative.
    """
    (x, *operands), (dx, *others), names = primals, tangents, params["names"]
    named, moved = names.unflatten(operands), names.unflatten(others)
    directions = named.get("directions", [])

    def moves(tangent: Array | ad.Zero | None) -> bool:
        return not isinstance(tangent, ad.Zero | None)

    keeping = dataclasses.replace(job, with_residuals=not job.is_derivative)
    y, *residuals = statistic_p.bind(*primals, job=keeping, **params)
    (wide,) = dataclasses.replace(job, order=1).result_dtypes(x.dtype)

    def derivative(directions: list[Array], in_p: int = 0, residuals: Operand = None) -> Array:
        order, p_order = len(directions), job.p_order + in_p
        further = dataclasses.replace(job, order=order, p_order=p_order, with_residuals=False)
        changes = {"directions": directions, "residuals": residuals}
        return _bind(further, x, named | changes, jax.typeof(y))[0]

    terms = [
        derivative([*directions[:i], each, *directions[i + 1 :]], 0, named.get("residuals"))
        for i, each in enumerate(moved.get("directions", []))
        if moves(each)
    ]
    if moves(dx):
        terms.append(derivative([*directions, dx.astype(wide)], residuals=residuals))
    if moves(dp := moved.get("p")):
        terms.append(derivative(directions, 1, residuals) * dp)
    # Residuals only save work. Their part in a derivative is that of `x` and `p`, above.
    results = [y, *residuals * job.with_residuals]
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    tangent = functools.reduce(jnp.add, terms).astype(y.dtype) if terms else zeros[0]
    return results, [tangent, *zeros[1:]]


def _statistic_transpose(
    cotangents: Sequence[Array], x: Array, *operands: Any, job: Statistic, **params: Any
) -> list[Array | ad.Zero | None]:
    (cotangent,), named = cotangents, params["names"].unflatten(operands)
    directions = list(named["directions"])
    ((place, unknown),) = (
        pair for pair in enumerate(directions) if ad.is_undefined_primal(pair[1])
    )
    like = unknown.aval.to_ct_aval()
    if job.transposed and place:
        directions[place] = cotangent
    else:
        del directions[place]
        directions.insert(0, cotangent)
        job = dataclasses.replace(job, transposed=not job.transposed)
    if isinstance(cotangent, ad.Zero):
        pulled: Array | ad.Zero = ad.Zero(like)
    else:
        (pulled,) = _bind(job, x, named | {"directions": directions}, like)
    return [None, *(pulled if each is unknown else None for each in operands)]


def _statistic_jet(
    primals: Sequence[Array], series: Sequence[Sequence[Array]], *, job: Statistic, **params: Any
) -> Any:
    if not isinstance(job, Norm):
        raise NotImplementedError(f"jet has no rule for {job.name}; nest jax.jvp instead")

    def run(x: Array, *operands: Array) -> Any:
        return routes.in_plain_jax(job, x, **params["names"].unflatten(operands))

    # The barrier that a kernel begins with has no rule here, so it comes first.
    return jet.jet(run, lax.optimization_barrier(primals), series, factorial_scaled=False)


def _batch(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    *,
    job: Job,
    names: PyTreeDef,
    sharding: NamedSharding | None,
) -> tuple[list[Array], list[int]]:
    """The mapped axis stays where it is, so that a kernel sees the true layout."""
    mapped, source = next((a, own) for a, own in zip(arrays, axes, strict=True) if own is not None)
    axis = min(source, arrays[0].ndim)  # `samples` has an axis more, which must stay last
    x, *operands = (
        lax.expand_dims(array, [axis]) if own is None else jnp.moveaxis(array, own, axis)
        for array, own in zip(arrays, axes, strict=True)
    )

    def whole(array: Array) -> Array:
        return jnp.broadcast_to(array, resized(array.shape, {axis: mapped.shape[source]}))

    named = names.unflatten(operands)
    if "directions" in named:  # a transpose gives them whole
        named["directions"] = list(map(whole, named["directions"]))
    results = _primitive_for(job).bind(
        *_sharding.varying_alike([whole(x), *jax.tree.leaves(named)]),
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
    names: PyTreeDef,
    sharding: NamedSharding | None,
) -> Any:
    types = cast(list[ShapedArray], [*context.avals_in, *context.avals_out])
    kernel = routes.choose(job, types, platform, _program(context.module_context))
    # A program may turn x64 on for just this call, and be lowered later.
    x64 = jax.enable_x64.value or not all(is_canonical(each.dtype) for each in types)

    def run(x: Array, *operands: Array) -> list[Array]:
        with jax.named_scope(job.name), jax.enable_x64(x64):
            return jax.tree.leaves(kernel(x, **names.unflatten(operands)))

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

for _primitive in (winners_p, linear_p, statistic_p):
    _primitive.multiple_results = True
    _primitive.def_impl(functools.partial(_run_alone, _primitive))
    _primitive.def_abstract_eval(_result_types)
    batching.primitive_batchers[_primitive] = _batch
    for _platform in routes.PLATFORMS:
        mlir.register_lowering(_primitive, functools.partial(_lower, _platform), _platform)
ad.primitive_jvps[winners_p] = _winners_jvp
ad.primitive_jvps[linear_p] = _linear_jvp
ad.primitive_transposes[linear_p] = _transpose
ad.primitive_jvps[statistic_p] = _statistic_jvp
ad.primitive_transposes[statistic_p] = _statistic_transpose
jet.jet_rules[statistic_p] = cast(Any, _statistic_jet)
