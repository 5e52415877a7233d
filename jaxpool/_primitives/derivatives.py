"""The ways to differentiate a job that has a plan. Each derivative is made of jobs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._jobs import Linear, Operand, SegmentSum, Softmax, Statistic, Winners
from jaxpool._primitives.definition import Zero, is_undefined_primal, zero_tangent
from jaxpool._primitives.pools import (
    linear,
    linear_p,
    run,
    statistic_p,
    steps_of,
    steps_p,
    winners_p,
)
from jaxpool._reductions import whole_sums
from jaxpool._registry import Derivative
from jaxpool._sharding import keeping_sharding, result_sharding, unconstrained
from jaxpool._tracing import ShapedArray

_WithTangents: TypeAlias = tuple[list[Array], list[Array | Zero]]


def _winners_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Winners, **params: Any
) -> _WithTangents:
    """Reads the tangent at the winners, since the same cells win near almost every input.

    The custom rules in `_ops/winners.py` come first. This one serves higher orders, and a `scan`,
    which strips custom rules from its body.
    """
    x, *operands = primals
    *results, offsets = winners_p.bind(
        *primals, job=dataclasses.replace(job, with_offsets=True), **params
    )
    results += [offsets] * job.with_offsets
    like = jax.typeof(results[0]).to_tangent_aval()
    named = params["names"].unflatten(operands) | {"offsets": offsets, "inputs": x}
    tangent = linear(job.derivative(), tangents[0], like, **named)
    return results, [tangent, *map(zero_tangent, results[1:])]


def _moves(tangent: Array | Zero | None) -> bool:
    return not isinstance(tangent, Zero | None)


def _sum_of(terms: Sequence[Array], y: Array) -> Array | Zero:
    return functools.reduce(jnp.add, terms).astype(y.dtype) if terms else zero_tangent(y)


def _unbroadcast(cotangent: Array, like: ShapedArray) -> Array:
    """Returns the cotangent of weights of the type `like`, from one that has the shape of `x`."""
    axes = tuple(axis for axis, n in enumerate(like.shape) if n != cotangent.shape[axis])
    sharding = result_sharding([cotangent], like.shape, like)
    return unconstrained(functools.partial(whole_sums, axes=axes), sharding)(cotangent)


def _linear_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Linear, **params: Any
) -> _WithTangents:
    """Has a term for `x` and one for the weights, in which a tangent takes its operand's place."""
    (y,) = linear_p.bind(*primals, job=job, **params)
    places = [0, params["names"].unflatten(range(1, len(primals))).get("weights")]
    terms = [
        linear_p.bind(*primals[:i], tangents[i], *primals[i + 1 :], job=job.derivative(), **params)
        for i in places
        if i is not None and _moves(tangents[i])
    ]
    return [y], [_sum_of([term for (term,) in terms], y)]


def _linear_transpose(
    cotangents: Sequence[Array], x: Any, *operands: Any, job: Linear, **params: Any
) -> list[Array | None]:
    (cotangent,), named = cotangents, params["names"].unflatten(operands)
    if is_undefined_primal(x):
        pulled = linear(job.transpose(), cotangent, x.aval.to_ct_aval(), **named)
        return [pulled, *[None] * len(operands)]
    # The weights are the unknown. Their gradient is that of the cells, if the two change places.
    windows, cells = (x, cotangent) if job.transposed else (cotangent, x)
    back, unknown = dataclasses.replace(job, transposed=True), named["weights"]
    pulled = linear(back, windows, jax.typeof(cells), **named | {"weights": cells})
    pulled = _unbroadcast(pulled, unknown.aval.to_ct_aval())
    return [None, *(pulled if each is unknown else None for each in operands)]


def _statistic_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Statistic, **params: Any
) -> _WithTangents:
    """Differentiates `Df(x, p)[u, v...]` by the product rule, with a term for each operand.

    The job is linear in each direction, so a direction's tangent takes its place. The tangent of
    `x` or of the weights becomes one more direction. `p` is the same all over a plane, so its
    tangent only scales the derivative in `p`. Residuals follow from the other operands, so they
    need no term of their own.
    """
    (x, *operands), (dx, *others), names = primals, tangents, params["names"]
    named, moved = names.unflatten(operands), names.unflatten(others) | {"x": dx}
    directions = named.get("directions", [])
    keeping = dataclasses.replace(job, with_residuals=not job.is_derivative)
    y, *residuals = statistic_p.bind(*primals, job=keeping, **params)
    (wide,) = dataclasses.replace(job, along=("x",)).result_dtypes(x.dtype)

    def derivative(directions: list[Array], residuals: Operand, **changes: Any) -> Array:
        further = dataclasses.replace(job, with_residuals=False, **changes)
        operands = named | {"directions": directions, "residuals": residuals}
        return run(further, x, jax.typeof(y), **operands)[0]

    terms = [
        derivative([*directions[:i], each, *directions[i + 1 :]], named.get("residuals"))
        for i, each in enumerate(moved.get("directions", []))
        if _moves(each)
    ]
    terms += [
        derivative([*directions, moved[name].astype(wide)], residuals, along=(*job.along, name))
        for name in ("x", "weights")
        if _moves(moved.get(name))
    ]
    if _moves(dp := moved.get("p")):
        terms.append(derivative(directions, residuals, p_order=job.p_order + 1) * dp)
    kept = residuals * job.with_residuals
    return [y, *kept], [_sum_of(terms, y), *map(zero_tangent, kept)]


def _statistic_transpose(
    cotangents: Sequence[Array], x: Array, *operands: Any, job: Statistic, **params: Any
) -> list[Array | None]:
    """Transposes a derivative in its one unknown direction, as `Statistic` describes."""
    (cotangent,), named = cotangents, params["names"].unflatten(operands)
    directions, along = list(named["directions"]), list(job.along)
    ((place, unknown),) = (pair for pair in enumerate(directions) if is_undefined_primal(pair[1]))
    if job.transposed and place:
        directions[place], along[0], along[place] = cotangent, along[place], along[0]
    else:
        del directions[place]
        directions.insert(0, cotangent)
        along.insert(0, along.pop(place))
        job = dataclasses.replace(job, transposed=not job.transposed)
    job, like = dataclasses.replace(job, along=tuple(along)), unknown.aval.to_ct_aval()
    named["directions"] = directions
    if job.transposed and along[0] == "weights":
        pulled = _unbroadcast(run(job, x, **named)[0], like)
    else:
        (pulled,) = run(job, x, like, **named)
    return [None, *(pulled if each is unknown else None for each in operands)]


def _softmax_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Softmax, **params: Any
) -> _WithTangents:
    """Gives `y * (v - sum(y * v))` for a tangent `v`, where the sum is over the cell's segment."""
    (y,) = statistic_p.bind(*primals, job=job, **params)
    sums, named = SegmentSum(job.name, job.plan, y.dtype), params["names"].unflatten(primals[1:])
    means = linear(sums, tangents[0], weights=y, **named)
    means = linear(sums.transpose(), -means, jax.typeof(y), ids=named["ids"])

    def scaled(y: Array, tangent: Array, means: Array) -> Array:
        return jnp.where(y == 0, 0, y * (tangent + means))

    return [y], [keeping_sharding(scaled, y.shape, y, tangents[0], means)]


def _steps_jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: Any) -> _WithTangents:
    """Has JAX differentiate the steps that the job is made of."""

    def steps(x: Array) -> list[Array]:
        results = jax.tree.leaves(steps_of(**params)(x, *primals[1:]))
        return jax.sharding.reshard(results, params["sharding"]) if params["sharding"] else results

    results, (tangent, *_) = jax.jvp(steps, [primals[0]], [tangents[0]])
    return results, [tangent, *map(zero_tangent, results[1:])]


# A small change in `samples` or `inputs` moves no winner, so the rules may ignore their tangents.
AT_WINNERS = Derivative(winners_p, _winners_jvp, operands={"samples"})
LINEAR = Derivative(linear_p, _linear_jvp, _linear_transpose, {"samples", "inputs", "weights"})
OF_STATISTIC = Derivative(
    statistic_p, _statistic_jvp, _statistic_transpose, {"p", "weights", "directions", "residuals"}
)
OF_SOFTMAX = Derivative(statistic_p, _softmax_jvp)
THROUGH_STEPS = Derivative(steps_p, _steps_jvp)
