"""Decides how results are sharded.

In an Explicit mesh, an array's sharding is part of its type, and JAX refuses to pad or slice a
sharded axis. So each result is given its sharding here, and XLA decides all that lies between.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxpool._tracing import ShapedArray
from jaxpool._types import Shape

_Result = TypeVar("_Result")
Shardings: TypeAlias = NamedSharding | tuple[NamedSharding, ...] | None  # for all results, or each
_Source: TypeAlias = tuple[Array, Mapping[int, int]]  # an array, and where its axes go in a result


def varying_alike(arrays: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, makes each array vary over every mesh axis that any of them does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = (tuple(frozenset().union(*varying) - own) for own in varying)
    return [
        lax.pcast(array, names, to="varying") if names else array
        for array, names in zip(arrays, missing, strict=True)
    ]


def invariant(array: ShapedArray) -> ShapedArray:
    unvarying = array.manual_axis_type.update(varying=frozenset())
    return cast(ShapedArray, array.update(manual_axis_type=unvarying))


def mesh_axes(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """Returns the mesh axes that one entry of a `PartitionSpec` names."""
    return (names,) if isinstance(names, str) else names or ()


def explicit_mesh(arrays: Iterable[Array]) -> AbstractMesh | None:
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def sharded_like(sources: Iterable[_Source], shape: Shape, mesh: AbstractMesh) -> NamedSharding:
    """Shards each axis of `shape` like the first source whose mesh axes are free and divide it."""
    spec: list[str | tuple[str, ...] | None] = [None] * len(shape)
    used: set[str] = set()
    for array, places in sources:
        for own, axis in places.items():
            names = jax.typeof(array).sharding.spec.partitions[own]
            group = mesh_axes(names)
            divides = shape[axis] % math.prod(mesh.shape[name] for name in group) == 0
            if spec[axis] is None and divides and used.isdisjoint(group):
                spec[axis] = names
                used.update(group)
    return NamedSharding(mesh, PartitionSpec(*spec))


def result_sharding(
    arrays: Sequence[Array], shape: Shape, like: ShapedArray | None = None
) -> NamedSharding | None:
    """Returns the sharding of a result of `shape` in an Explicit mesh, or None outside one.

    It is that of `like`, if given. Otherwise each axis follows the first of `arrays` that is
    sharded along it, unless the devices do not divide its new length.
    """
    mesh = explicit_mesh(arrays)
    if mesh is None:
        return None
    if like:
        return NamedSharding(mesh, like.sharding.spec)
    places = range(len(shape))
    sources = (array for array in arrays if 0 < array.ndim <= len(shape))
    return sharded_like(((a, dict(enumerate(places[-a.ndim :]))) for a in sources), shape, mesh)


def with_axis(sharding: NamedSharding, axis: int, array: Array, source: int) -> NamedSharding:
    """Returns `sharding` with a new `axis`, which is sharded like axis `source` of `array`."""
    names = list(sharding.spec.partitions)
    names.insert(axis, jax.typeof(array).sharding.spec.partitions[source])
    return sharding.update(spec=sharding.spec.update(partitions=names))


def unconstrained(function: Callable[..., _Result], sharding: Shardings) -> Callable[..., _Result]:
    """Leaves the insides of `function` to the compiler, and gives its results `sharding`."""
    if sharding is None:
        return function
    axes = jax.tree.leaves(sharding)[0].mesh.explicit_axes
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding)  # type: ignore[no-any-return]


def keeping_sharding(
    function: Callable[..., Array], shape: Shape, *arrays: Array | None, recompute: bool = False
) -> Array:
    """Returns `function(*arrays)`, which has `shape`, sharded as a primitive's result would be.

    With `recompute`, a gradient keeps no residual that was made under `auto_axes`.
    """
    sharding = result_sharding(jax.tree.leaves(arrays), shape)
    function = unconstrained(function, sharding)
    # A `shard_map` over part of the mesh cannot pass on such residuals.
    if sharding and (recompute or sharding.mesh.manual_axes):
        function = jax.checkpoint(function, prevent_cse=False)
    return function(*arrays)


def replicated(array: Array) -> Array:
    mesh = explicit_mesh([array])
    return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec())) if mesh else array


def sharded_by_use(indices: Array) -> Array:
    """Returns `indices` for a gather, such that XLA shards them like the gather's result.

    A bug in XLA: it may fail to partition a gather whose indices and result are sharded in
    different ways. `tests/test_upstream_bugs.py` shows it. XLA propagates shardings through a
    broadcast last, so the result's sharding gets there first. It then removes the broadcast.
    """
    return lax.broadcast(indices, [2])[0]
