"""The primitives for jobs that have a plan, with their types, batching and kernels.

The operands of each are the array `x`, and then the leaves of a dict of further operands. The
parameter `names` is the structure of that dict.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding
from jax.tree_util import PyTreeDef

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._geometry import limits
from jaxpool._geometry.windows import resized
from jaxpool._jobs import Collect, Extend, Job, Kernel, Linear, Operand, Statistic
from jaxpool._primitives.definition import Primitive, define, show_to_checkify, with_mapped_axis
from jaxpool._registry import registered
from jaxpool._tracing import ShapedArray


def bind(job: Job, x: Array, like: ShapedArray | None = None, **operands: Operand) -> list[Array]:
    """Returns the job's results, from one equation. They are sharded `like` that type, if given."""
    given, names = jax.tree.flatten({k: v for k, v in operands.items() if jax.tree.leaves(v)})
    arrays = _sharding.varying_alike([x, *given])
    sharding = _sharding.result_sharding(arrays, job.result_shape(x.shape), like)
    primitive = registered(job).derivative.primitive
    return list(primitive.bind(*arrays, job=job, names=names, sharding=sharding))


def run(job: Job, x: Array, like: ShapedArray | None = None, **operands: Operand) -> list[Array]:
    """Binds the job, and lets `checkify` report NaN in its values."""
    results = bind(job, x, like, **operands)
    show_to_checkify(results[0])
    return results


def linear(
    job: Linear, x: Array, like: ShapedArray | None = None, **operands: Array | None
) -> Array:
    if isinstance(job, Extend):  # a boundary may copy a masked NaN, which is no error
        return bind(job, x, like, **operands)[0]
    if not isinstance(job, Collect):
        x = x.astype(x.dtype)  # this drops a weak type, which only a maximum's tangent keeps
    elif not routes.may_read_inputs(job):
        operands |= {"inputs": None, "mask": None}  # so a pullback does not keep them alive
    return run(job, x, like, **operands)[0]


def _result_types(
    x: ShapedArray, *_: ShapedArray, job: Job, names: PyTreeDef, sharding: NamedSharding | None
) -> list[ShapedArray]:
    limits.check_positions(job.plan)
    if isinstance(job, Collect) or (isinstance(job, Linear | Statistic) and job.transposed):
        limits.check_strides(job.plan)
    y = x.update(job.result_shape(x.shape), weak_type=False, sharding=sharding or x.sharding)
    values, *others = (y.update(dtype=dtype) for dtype in job.result_dtypes(x.dtype))
    return [values.update(weak_type=x.weak_type), *others]


def _batch(
    arrays: Sequence[Array],
    axes: Sequence[int | None],
    *,
    job: Job,
    names: PyTreeDef,
    sharding: NamedSharding | None,
) -> tuple[list[Array], list[int]]:
    """Leaves the mapped axis where it is, so that the kernel sees the true layout."""
    mapped, source = next((a, own) for a, own in zip(arrays, axes, strict=True) if own is not None)
    axis = min(source, arrays[0].ndim)  # `samples` has one more axis, which must stay last
    x, *operands = (with_mapped_axis(*pair, axis) for pair in zip(arrays, axes, strict=True))

    def whole(array: Array) -> Array:
        return jnp.broadcast_to(array, resized(array.shape, {axis: mapped.shape[source]}))

    named = names.unflatten(operands)
    if "directions" in named:  # each must have the shape that its cotangent will
        named["directions"] = list(map(whole, named["directions"]))
    results = registered(job).derivative.primitive.bind(
        *_sharding.varying_alike([whole(x), *jax.tree.leaves(named)]),
        job=job.mapped(axis),
        names=names,
        sharding=sharding and _sharding.with_axis(sharding, axis, mapped, source),
    )
    return results, [axis] * len(results)


def _named(values: Sequence[Any], *, names: PyTreeDef, **_: object) -> Any:
    return names.unflatten(values[1:])


def _steps(job: Job, **_: object) -> Kernel:
    return functools.partial(registered(job).kernel, job)


def steps_of(*, job: Job, names: PyTreeDef, **_: object) -> Kernel:
    """Returns the kernel of a job that is made of other jobs, which each choose their own route."""
    return lambda x, *operands: _steps(job)(x, **names.unflatten(operands))


def _kernel_for(
    otherwise: Callable[..., Kernel], *, job: Job, names: PyTreeDef, **where: Any
) -> Kernel:
    """Returns the job's native kernel, or else the one that `otherwise` chooses."""
    given = names.unflatten(range(names.num_leaves))
    kernel = routes.native_kernel(job, given, where["types"], where["program"])
    chosen = kernel or otherwise(job, **where)
    return lambda x, *operands: chosen(x, **names.unflatten(operands))


def _define(name: str, otherwise: Callable[..., Kernel]) -> Primitive:
    kernel_for = functools.partial(_kernel_for, otherwise)
    return define(name, types=_result_types, kernel_for=kernel_for, batch=_batch, named=_named)


winners_p = _define("pool_winners", routes.choose)
linear_p = _define("pool_linear", routes.choose)
statistic_p = _define("pool_statistic", routes.choose)
steps_p = _define("pool_steps", _steps)
