"""The four ways to differentiate a job that has a plan. Each derivative is made of jobs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxpool._jobs import Linear, Operand, Statistic, Winners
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
from jaxpool._registry import Derivative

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


def _linear_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Linear, **params: Any
) -> _WithTangents:
    (y,) = linear_p.bind(*primals, job=job, **params)
    if isinstance(tangents[0], Zero):
        return [y], [zero_tangent(y)]
    return [y], list(linear_p.bind(tangents[0], *primals[1:], job=job.derivative(), **params))


def _linear_transpose(
    cotangents: Sequence[Array], x: Any, *operands: Array, job: Linear, **params: Any
) -> list[Array | None]:
    (cotangent,), like = cotangents, x.aval.to_ct_aval()
    pulled = linear(job.transpose(), cotangent, like, **params["names"].unflatten(operands))
    return [pulled, *[None] * len(operands)]


def _statistic_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Statistic, **params: Any
) -> _WithTangents:
    """Differentiates `Df(x, p)[u, v...]` by the product rule, with a term for each operand.

    The job is linear in each direction, so a direction's tangent takes its place. The tangent of
    `x` becomes one more direction. `p` is the same all over a plane, so its tangent only scales
    the derivative in `p`. Residuals follow from `x` and `p`, so they need no term of their own.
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
        return run(further, x, jax.typeof(y), **named | changes)[0]

    terms = [
        derivative([*directions[:i], each, *directions[i + 1 :]], 0, named.get("residuals"))
        for i, each in enumerate(moved.get("directions", []))
        if moves(each)
    ]
    if moves(dx):
        terms.append(derivative([*directions, dx.astype(wide)], residuals=residuals))
    if moves(dp := moved.get("p")):
        terms.append(derivative(directions, 1, residuals) * dp)
    results = [y, *residuals * job.with_residuals]
    zeros = list(map(zero_tangent, results))
    tangent = functools.reduce(jnp.add, terms).astype(y.dtype) if terms else zeros[0]
    return results, [tangent, *zeros[1:]]


def _statistic_transpose(
    cotangents: Sequence[Array], x: Array, *operands: Any, job: Statistic, **params: Any
) -> list[Array | None]:
    """Transposes a derivative in its one unknown direction, as `Statistic` describes."""
    (cotangent,), named = cotangents, params["names"].unflatten(operands)
    directions = list(named["directions"])
    ((place, unknown),) = (pair for pair in enumerate(directions) if is_undefined_primal(pair[1]))
    if job.transposed and place:
        directions[place] = cotangent
    else:
        del directions[place]
        directions.insert(0, cotangent)
        job = dataclasses.replace(job, transposed=not job.transposed)
    (pulled,) = run(job, x, unknown.aval.to_ct_aval(), **named | {"directions": directions})
    return [None, *(pulled if each is unknown else None for each in operands)]


def _steps_jvp(primals: Sequence[Array], tangents: Sequence[Array], **params: Any) -> _WithTangents:
    """Has JAX differentiate the steps that the job is made of."""

    def steps(x: Array) -> list[Array]:
        results = jax.tree.leaves(steps_of(**params)(x, *primals[1:]))
        return jax.sharding.reshard(results, params["sharding"]) if params["sharding"] else results

    results, (tangent, *_) = jax.jvp(steps, [primals[0]], [tangents[0]])
    return results, [tangent, *map(zero_tangent, results[1:])]


# A small change in `samples` or `inputs` moves no winner, so the rules may ignore their tangents.
AT_WINNERS = Derivative(winners_p, _winners_jvp, operands={"samples"})
LINEAR = Derivative(linear_p, _linear_jvp, _linear_transpose, {"samples", "inputs"})
OF_STATISTIC = Derivative(
    statistic_p, _statistic_jvp, _statistic_transpose, {"p", "directions", "residuals"}
)
THROUGH_STEPS = Derivative(steps_p, _steps_jvp)
