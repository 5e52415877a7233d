"""The primitive for jobs on regions, with its derivatives. The boxes have no derivative."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
from jax import Array
from jax.sharding import NamedSharding

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._jobs import RegionCollect, Regions, RegionWinners
from jaxpool._primitives.definition import (
    Zero,
    define,
    instantiate_zeros,
    is_undefined_primal,
    show_to_checkify,
    with_mapped_axis,
    zero_tangent,
)
from jaxpool._registry import Derivative, registered
from jaxpool._tracing import ShapedArray

_Shardings: TypeAlias = tuple[NamedSharding, ...] | None  # of each result, in an Explicit mesh


def _shardings(job: Regions, arrays: Sequence[Array], likes: Sequence[ShapedArray]) -> _Shardings:
    mesh = _sharding.explicit_mesh(arrays)
    if mesh is None:
        return None
    if likes:
        return tuple(NamedSharding(mesh, like.sharding.spec) for like in likes)
    first, boxes = arrays[0], arrays[job.input_count]
    shapes = job.result_shapes(first.shape, boxes.shape)
    shared = {axis: axis for axis in (*range(job.layout.groups), job.layout.channel_axis)}
    sources = [(first, shared), (boxes, {axis: axis for axis in range(boxes.ndim - 1)})]
    return (_sharding.sharded_like(sources, shapes[0], mesh),) * len(shapes)


def regions(job: Regions, *operands: Array, likes: Sequence[ShapedArray] = ()) -> list[Array]:
    """Returns the job's results. They are sharded like the types in `likes`, if there are any."""
    arrays = _sharding.varying_alike(operands)
    primitive = registered(job).derivative.primitive
    results = primitive.bind(*arrays, job=job, sharding=_shardings(job, arrays, likes))
    show_to_checkify(results[0])
    return list(results)


def _result_types(*types: ShapedArray, job: Regions, sharding: _Shardings) -> list[ShapedArray]:
    first = types[0]
    shapes = job.result_shapes(first.shape, types[job.input_count].shape)
    shardings = sharding or [first.sharding.update(spec=jax.P())] * len(shapes)
    results = zip(shapes, job.result_dtypes(first.dtype), shardings, strict=True)
    return [first.update(shape, dtype, False, sharding=own) for shape, dtype, own in results]


def _linear_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Regions, sharding: _Shardings
) -> tuple[list[Array], list[Array]]:
    results = regions_p.bind(*primals, job=job, sharding=sharding)
    moved = map(instantiate_zeros, tangents[: job.input_count])
    derivative = dataclasses.replace(job, is_derivative=True)
    likes = [jax.typeof(result).to_tangent_aval() for result in results]
    return results, regions(derivative, *moved, *primals[job.input_count :], likes=likes)


def _winners_jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: RegionWinners, sharding: _Shardings
) -> tuple[list[Array], list[Array | Zero]]:
    """Reads the tangent at the winners, since the same cells win near almost every input."""
    searching = dataclasses.replace(job, with_offsets=True)
    of_both = None if sharding is None else (sharding[0], sharding[0])
    values, offsets = regions_p.bind(*primals, job=searching, sharding=of_both)
    collect = RegionCollect(job.name, job.layout, is_derivative=True)
    like = jax.typeof(values).to_tangent_aval()
    (tangent,) = regions(collect, instantiate_zeros(tangents[0]), primals[1], offsets, likes=[like])
    if job.with_offsets:
        return [values, offsets], [tangent, zero_tangent(offsets)]
    return [values], [tangent]


def _transpose(
    cotangents: Sequence[Array], *operands: Any, job: Regions, sharding: _Shardings
) -> list[Array | None]:
    inputs, others = operands[: job.input_count], operands[job.input_count :]
    types = (each.aval if is_undefined_primal(each) else jax.typeof(each) for each in inputs)
    likes = [each.to_ct_aval() for each in types]
    back = dataclasses.replace(job, transposed=not job.transposed, is_derivative=True)
    pulled = regions(back, *map(instantiate_zeros, cotangents), *others, likes=likes)
    wanted = (y if is_undefined_primal(x) else None for x, y in zip(inputs, pulled, strict=True))
    return [*wanted, *[None] * len(others)]


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, job: Regions, sharding: _Shardings
) -> tuple[list[Array], list[int]]:
    """Makes the mapped axis one more axis of groups, or of boxes if the maps are not mapped."""
    mapped, source = next((a, own) for a, own in zip(arrays, axes, strict=True) if own is not None)
    maps_only_boxes = not job.transposed and all(own is None for own in axes[: job.input_count])
    axis = job.layout.groups if maps_only_boxes else 0

    def moved(array: Array, own: int | None) -> Array:
        return with_mapped_axis(array, own, axis, mapped.shape[source])

    kept = job.input_count if maps_only_boxes else 0
    operands = [*arrays[:kept], *map(moved, arrays[kept:], axes[kept:])]
    layout = job.layout._replace(groups=job.layout.groups + (not maps_only_boxes))
    results = regions_p.bind(
        *_sharding.varying_alike(operands),
        job=dataclasses.replace(job, layout=layout),
        sharding=sharding and tuple(_sharding.with_axis(s, axis, mapped, source) for s in sharding),
    )
    return results, [axis] * len(results)


def _named(values: Sequence[Any], *, job: Regions, **_: object) -> dict[str, Any]:
    return {"boxes": values[job.input_count], "after the boxes": values[job.input_count + 1 :]}


regions_p = define(
    "pool_regions",
    types=_result_types,
    kernel_for=routes.choose_for_regions,
    batch=_batch,
    named=_named,
)
LINEAR_IN_MAPS = Derivative(regions_p, _linear_jvp, _transpose, {"boxes"})
AT_REGION_WINNERS = Derivative(regions_p, _winners_jvp, operands={"boxes"})
