"""Runs a kernel on each device's own groups and channels, in an Explicit mesh.

In any other mesh only XLA knows the shardings. It makes the devices agree on the length of each
loop, by an all-reduce of one integer.
"""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
from jax import Array
from jax.export import is_symbolic_dim
from jax.sharding import PartitionSpec

from jaxpool._jobs import Kernel, Regions
from jaxpool._sharding import mesh_axes
from jaxpool._tracing import ShapedArray

_Labels: TypeAlias = list[tuple[str, ...]]  # for each axis of each operand, and then of each result


def _labels(job: Regions, types: Sequence[ShapedArray]) -> _Labels:
    """Labels each axis. Axes that are sharded together share a label; any other has its own."""

    def label(place: int, axis: int) -> str:
        if axis < job.layout.groups:
            return f"group{axis}"
        is_channels = (
            place != job.input_count and axis == types[place].ndim + job.layout.channel_axis
        )
        return "channels" if is_channels else f"whole{place}_{axis}"

    return [tuple(label(i, axis) for axis in range(each.ndim)) for i, each in enumerate(types)]


def _agreeing(labels: _Labels, specs: Sequence[PartitionSpec]) -> list[PartitionSpec]:
    """Returns specs that shard each shared label as the first of `specs` to shard it does."""
    chosen: dict[str, tuple[str, ...]] = {}
    for label, names in itertools.chain(*map(zip, labels, specs)):
        group = mesh_axes(names)
        is_free = group and not {*group} & {*itertools.chain(*chosen.values())}
        if is_free and not label.startswith("whole"):
            chosen.setdefault(label, group)
    return [PartitionSpec(*map(chosen.get, own)) for own in labels]


def in_explicit_mesh(kernel: Kernel, job: Regions, types: Sequence[ShapedArray]) -> Kernel:
    """Wraps `kernel` in a `shard_map`. `types` are the operands', and then the results'."""
    # A bug in JAX: it fails to fill in symbolic sizes within this `shard_map`, and may crash.
    if any(is_symbolic_dim(each.size) for each in types):
        return kernel
    specs = _agreeing(_labels(job, types), [each.sharding.spec.partitions for each in types])

    def run(*arrays: Array) -> Any:
        operands, results = tuple(specs[: len(arrays)]), specs[len(arrays) :]
        return jax.shard_map(kernel, in_specs=operands, out_specs=results, check_vma=False)(*arrays)

    return run
