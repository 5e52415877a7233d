"""The primitive for regions of interest. But for its winners, it is linear in the maps."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding

from jaxpool import _sharding
from jaxpool._backends import routes
from jaxpool._jobs import Kernel, RegionCollect, Regions, RegionWinners
from jaxpool._primitives.definition import (
    Primitive,
    UndefinedPrimal,
    Zero,
    define,
    instantiate_zeros,
    show_to_checkify,
    zero_tangent,
)
from jaxpool._tracing import ShapedArray

regions_p = Primitive("pool_regions")
_Shardings: TypeAlias = tuple[NamedSharding, ...] | None  # of each result, in an Explicit mesh


def _shardings(job: Regions, arrays: Sequence[Array], likes: Sequence[ShapedArray]) -> _Shardings:
    mesh = _sharding.explicit_mesh(arrays)
    if mesh is None:
        return None
    if likes:
        return tuple(NamedSharding(mesh, like.sharding.spec) for like in likes)
    first, boxes = arrays[0], arrays[job.inputs]
    shapes = job.result_shapes(first.shape, boxes.shape)
    shared = {axis: axis for axis in (*range(job.layout.groups), job.layout.channel_axis)}
    lenders = [(first, shared), (boxes, {axis: axis for axis in range(boxes.ndim - 1)})]
    return (_sharding.borrowed(lenders, shapes[0], mesh),) * len(shapes)


def regions(job: Regions, *operands: Array, likes: Sequence[ShapedArray] = ()) -> list[Array]:
    """The results are sharded like the types in `likes`, if there are any."""
    arrays = _sharding.varying_alike(operands)
    results = regions_p.bind(*arrays, job=job, sharding=_shardings(job, arrays, likes))
    show_to_checkify(results[0])
    return list(results)


def _result_types(*types: ShapedArray, job: Regions, sharding: _Shardings) -> list[ShapedArray]:
    first, results = types[0], []
    for place, shape in enumerate(job.result_shapes(first.shape, types[job.inputs].shape)):
        dtype = np.dtype(np.int32) if place and isinstance(job, RegionWinners) else first.dtype
        own = sharding[place] if sharding else first.sharding.update(spec=jax.P())
        results.append(first.update(shape, dtype, weak_type=False, sharding=own))
    return results


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, job: Regions, sharding: _Shardings
) -> tuple[list[Array], list[Array | Zero]]:
    """Boxes have no derivative. Near almost every input the same cells win."""
    moved, others = tangents[: job.inputs], primals[job.inputs :]
    if all(isinstance(tangent, Zero) for tangent in moved):
        results = regions_p.bind(*primals, job=job, sharding=sharding)
        return results, list(map(zero_tangent, results))
    if not isinstance(job, RegionWinners):
        results = regions_p.bind(*primals, job=job, sharding=sharding)
        derivative = dataclasses.replace(job, is_derivative=True)
        likes = [jax.typeof(result).to_tangent_aval() for result in results]
        return results, [*regions(derivative, *map(instantiate_zeros, moved), *others, likes=likes)]
    searching = dataclasses.replace(job, with_offsets=True)
    of_both = None if sharding is None else (sharding[0], sharding[0])
    values, offsets = regions_p.bind(*primals, job=searching, sharding=of_both)
    collect = RegionCollect(job.name, job.layout, is_derivative=True)
    (tangent,) = regions(
        collect, *moved, *others, offsets, likes=[jax.typeof(values).to_tangent_aval()]
    )
    if job.with_offsets:
        return [values, offsets], [tangent, zero_tangent(offsets)]
    return [values], [tangent]


def _transpose(
    cotangents: Sequence[Array], *operands: Any, job: Regions, sharding: _Shardings
) -> list[Array | Zero | None]:
    inputs, others = operands[: job.inputs], operands[job.inputs :]
    unknown = [isinstance(each, UndefinedPrimal) for each in inputs]
    likes = [
        (each.aval if is_unknown else jax.typeof(each)).to_ct_aval()
        for each, is_unknown in zip(inputs, unknown, strict=True)
    ]
    pulled: Sequence[Array | Zero] = list(map(Zero, likes))
    if not all(isinstance(cotangent, Zero) for cotangent in cotangents):
        back = dataclasses.replace(job, transposed=not job.transposed, is_derivative=True)
        pulled = regions(back, *map(instantiate_zeros, cotangents), *others, likes=likes)
    wanted = [
        each if is_unknown else None for each, is_unknown in zip(pulled, unknown, strict=True)
    ]
    return [*wanted, *[None] * len(others)]


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, job: Regions, sharding: _Shardings
) -> tuple[list[Array], list[int]]:
    """The mapped axis is one more group, unless the maps are shared: it then holds more boxes."""
    mapped, source = next((a, own) for a, own in zip(arrays, axes, strict=True) if own is not None)
    shares_maps = not job.transposed and all(own is None for own in axes[: job.inputs])
    axis = job.layout.groups if shares_maps else 0

    def moved(array: Array, own: int | None) -> Array:
        if own is not None:
            return jnp.moveaxis(array, own, axis)
        shape = *array.shape[:axis], mapped.shape[source], *array.shape[axis:]
        return jnp.broadcast_to(lax.expand_dims(array, [axis]), shape)

    kept = job.inputs if shares_maps else 0
    operands = [*arrays[:kept], *map(moved, arrays[kept:], axes[kept:])]
    layout = job.layout._replace(groups=job.layout.groups + (not shares_maps))
    results = regions_p.bind(
        *_sharding.varying_alike(operands),
        job=dataclasses.replace(job, layout=layout),
        sharding=sharding and tuple(_sharding.with_axis(s, axis, mapped, source) for s in sharding),
    )
    return results, [axis] * len(results)


def _kernel_for(
    types: Sequence[ShapedArray], platform: str | None, program: routes.Program, *, job: Regions
) -> Kernel:
    return routes.choose_for_regions(job, types, platform, program)


define(
    regions_p,
    types=_result_types,
    kernel_for=_kernel_for,
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
