"""The primitives for jobs that have a plan: one for winners, linear jobs and statistics each."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import jet
from jax.sharding import NamedSharding
from jax.tree_util import PyTreeDef

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._geometry import limits
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Collect, Extend, Job, Kernel, Linear, Norm, Operand, Statistic, Winners
from jaxpool._primitives.definition import (
    Primitive,
    UndefinedPrimal,
    Zero,
    define,
    show_to_checkify,
    zero_tangent,
)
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
    if not isinstance(job, Extend):  # a boundary may copy masked NaN
        show_to_checkify(values)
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
) -> tuple[list[Array], list[Array | Zero]]:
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
    return results, [tangent, *map(Zero, others)]


def _linear_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Linear, **params: Any
) -> tuple[list[Array], list[Array | Zero]]:
    (y,) = linear_p.bind(*primals, job=job, **params)
    if isinstance(tangents[0], Zero):  # only `inputs` has a tangent, and it moves no winner
        return [y], [zero_tangent(y)]
    return [y], list(linear_p.bind(tangents[0], *primals[1:], job=job.derivative(), **params))


def _transpose(
    cotangents: Sequence[Array],
    x: UndefinedPrimal,
    *operands: Array,
    job: Linear,
    names: PyTreeDef,
    sharding: NamedSharding | None,
) -> list[Array | Zero | None]:
    (cotangent,), like = cotangents, x.aval.to_ct_aval()
    if isinstance(cotangent, Zero):
        return [Zero(like), *[None] * len(operands)]
    pulled = linear(job.transpose(), cotangent, like, **names.unflatten(operands))
    return [pulled, *[None] * len(operands)]


def _statistic_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Statistic, **params: Any
) -> tuple[list[Array], list[Array | Zero]]:
    """A tangent of `x` is one more direction, and a derivative is linear in each of those.

    `p` is the same all over a plane, so its tangent only scales a derivative.
    """
    (x, *operands), (dx, *others), names = primals, tangents, params["names"]
    named, moved = names.unflatten(operands), names.unflatten(others)
    directions = named.get("directions", [])

    def moves(tangent: Array | Zero | None) -> bool:
        return not isinstance(tangent, Zero | None)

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
    zeros = list(map(zero_tangent, results))
    tangent = functools.reduce(jnp.add, terms).astype(y.dtype) if terms else zeros[0]
    return results, [tangent, *zeros[1:]]


def _statistic_transpose(
    cotangents: Sequence[Array], x: Array, *operands: Any, job: Statistic, **params: Any
) -> list[Array | Zero | None]:
    (cotangent,), named = cotangents, params["names"].unflatten(operands)
    directions = list(named["directions"])
    ((place, unknown),) = (
        pair for pair in enumerate(directions) if isinstance(pair[1], UndefinedPrimal)
    )
    like = unknown.aval.to_ct_aval()
    if job.transposed and place:
        directions[place] = cotangent
    else:
        del directions[place]
        directions.insert(0, cotangent)
        job = dataclasses.replace(job, transposed=not job.transposed)
    if isinstance(cotangent, Zero):
        pulled: Array | Zero = Zero(like)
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


def _kernel_for(
    types: Sequence[ShapedArray],
    platform: str | None,
    program: routes.Program,
    *,
    job: Job,
    names: PyTreeDef,
) -> Kernel:
    kernel = routes.choose(job, types, platform, program)
    return lambda x, *operands: kernel(x, **names.unflatten(operands))


_define = functools.partial(define, types=_result_types, kernel_for=_kernel_for, batch=_batch)
_define(winners_p, jvp=_winners_jvp)
_define(linear_p, jvp=_linear_jvp, transpose=_transpose)
_define(statistic_p, jvp=_statistic_jvp, transpose=_statistic_transpose)
jet.jet_rules[statistic_p] = cast(Any, _statistic_jet)
