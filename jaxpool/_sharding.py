"""The types of sharded arrays. An Explicit mesh refuses to pad or slice a sharded axis."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxpool._tracing import ShapedArray
from jaxpool._types import Shape
from jaxpool._versions import SCAN_MISTYPES_CONSTANT_RESIDUALS

_Result = TypeVar("_Result")
Shardings: TypeAlias = NamedSharding | tuple[NamedSharding, ...] | None  # for all results, or each
Lender: TypeAlias = tuple[Array, Mapping[int, int]]  # an array, and its axes' places in a result


def varying_alike(arrays: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, has each array vary over the mesh axes that any of them does."""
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
    """Those that one entry of a `PartitionSpec` names."""
    return (names,) if isinstance(names, str) else names or ()


def explicit_mesh(arrays: Iterable[Array]) -> AbstractMesh | None:
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def borrowed(lenders: Iterable[Lender], shape: Shape, mesh: AbstractMesh) -> NamedSharding:
    """Shards each axis of `shape` like the first of `lenders` that can lend it mesh axes."""
    spec: list[str | tuple[str, ...] | None] = [None] * len(shape)
    used: set[str] = set()
    for array, places in lenders:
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
    """That of a result of `shape` in an Explicit mesh, or None outside one.

    It is `like`'s, if that is given. Otherwise the arrays that broadcast against the result lend
    theirs in turn, and an axis whose new length the devices do not divide is replicated.
    """
    mesh = explicit_mesh(arrays)
    if mesh is None:
        return None
    if like:
        return NamedSharding(mesh, like.sharding.spec)
    places = range(len(shape))
    lenders = (array for array in arrays if 0 < array.ndim <= len(shape))
    return borrowed(((a, dict(enumerate(places[-a.ndim :]))) for a in lenders), shape, mesh)


def with_axis(sharding: NamedSharding, axis: int, lender: Array, source: int) -> NamedSharding:
    """`sharding` with a new `axis`, which is sharded like the axis `source` of `lender`."""
    names = list(sharding.spec.partitions)
    names.insert(axis, jax.typeof(lender).sharding.spec.partitions[source])
    return sharding.update(spec=sharding.spec.update(partitions=names))


def unconstrained(function: Callable[..., _Result], sharding: Shardings) -> Callable[..., _Result]:
    """Leaves the insides of `function` to the compiler, and gives its results `sharding`."""
    if sharding is None:
        return function
    axes = jax.tree.leaves(sharding)[0].mesh.explicit_axes
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding)  # type: ignore[no-any-return]


def keeping_sharding(
    function: Callable[..., Array], shape: Shape, *arrays: Array | None, counts_cells: bool = False
) -> Array:
    """`function(*arrays)`, of `shape`, for an operator in plain JAX.

    One that `counts_cells` has a derivative that scales by a constant array.
    """
    sharding = result_sharding(jax.tree.leaves(arrays), shape)
    function = unconstrained(function, sharding)
    # A `shard_map` over some of the mesh cannot pass on residuals made under `auto_axes`, nor can
    # an eager `scan` constant ones, before JAX 0.12. `tests/test_upstream_bugs.py` shows that.
    loses_constants = counts_cells and SCAN_MISTYPES_CONSTANT_RESIDUALS
    if sharding and (sharding.mesh.manual_axes or loses_constants):
        function = jax.checkpoint(function, prevent_cse=False)
    return function(*arrays)


def replicated(array: Array) -> Array:
    mesh = explicit_mesh([array])
    return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec())) if mesh else array


def sharded_by_use(indices: Array) -> Array:
    """Returns `indices` for a gather, such that XLA shards them like the gather's result.

    A bug in XLA: it may fail to partition a gather whose indices and result are sharded in
    different ways. `tests/test_upstream_bugs.py` shows it. A sharding crosses a broadcast last of
    all, so the result's arrives first. XLA then removes the broadcast.
    """
    return lax.broadcast(indices, [2])[0]
