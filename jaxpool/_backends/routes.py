"""Chooses the route for a job. Nothing else in the package names a platform."""

import functools
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxpool._backends.native import kernels as native
from jaxpool._backends.native import library
from jaxpool._backends.native import regions as native_regions
from jaxpool._backends.native.quantiles import NativeQuantiles
from jaxpool._backends.xla import averages, tpu
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.gpu import GpuTuning
from jaxpool._backends.xla.regions import shards
from jaxpool._backends.xla.regions.tuning import (
    CpuRegionTuning,
    GpuRegionTuning,
    TpuRegionTuning,
    WithoutLayouts,
)
from jaxpool._backends.xla.statistics import formula, powers
from jaxpool._backends.xla.tuning import Plain
from jaxpool._backends.xla.workarounds import Target, target
from jaxpool._jobs import (
    Average,
    Collect,
    Job,
    Kernel,
    Norm,
    Regions,
    Winners,
)
from jaxpool._registry import registered
from jaxpool._tracing import ShapedArray
from jaxpool._versions import LAYOUT_CONSTRAINT_GATHERS

PLATFORMS = ("cpu", "tpu", None)  # None stands for any other, which gets the route of a GPU

# `with following("tpu"):` lowers that platform's route for any device. `jit` caches by it.
# "cpu" is XLA's route alone, and the name of an instruction set adds the native kernels to that.
following = jax.make_user_context(None)

_TUNINGS = {"cpu": CpuTuning(), "tpu": tpu.TpuTuning()}
_REGION_TUNINGS = {"cpu": CpuRegionTuning(), "tpu": TpuRegionTuning()}
_TPU_KERNELS: dict[type[Job], Kernel] = {Winners: tpu.find, Collect: tpu.collect}
_PLAIN_KERNELS: dict[type[Job], Kernel] = {
    Average: averages.average,
    Norm: functools.partial(formula.evaluate, powers.formula),
}


class Program(NamedTuple):
    """The program that a kernel is lowered into."""

    platforms: Sequence[str]
    is_exported: bool
    is_partitioned: bool


def native_status() -> library.Status:
    return library.load("cpu")


def _instruction_set(program: Program) -> int | None:
    """Returns the number of the native kernels' instruction set, or None if they cannot serve.

    A native call cannot be exported, and XLA would gather its sharded operands onto every device.
    """
    if tuple(program.platforms) != ("cpu",) or program.is_exported or program.is_partitioned:
        return None
    if following.value not in (None, *library.INSTRUCTION_SETS):
        return None
    available = native_status().instruction_sets
    if following.value in available:
        return available.index(following.value)
    return len(available) - 1 if available else None


def _followed(platform: str | None) -> str | None:
    return "cpu" if following.value in library.INSTRUCTION_SETS else following.value or platform


def with_workarounds(platform: str | None) -> AbstractContextManager[None]:
    """Returns the context in which to trace a kernel, so that it avoids the platform's faults."""
    names = {platform, _followed(platform)}
    return target(Target(is_cpu=names == {"cpu"}, has_float64="tpu" not in names))  # type: ignore[no-any-return]


def _may_be_sharded(job: Job, types: Sequence[ShapedArray], program: Program) -> bool:
    """Whether a pooled axis may be sharded. Only in an Explicit mesh do the types tell."""
    shardings = types[0].sharding, types[-1].sharding
    if program.is_exported or not all(each.mesh.are_all_axes_explicit for each in shardings):
        return program.is_exported or program.is_partitioned
    return any(each.spec.partitions[entry.axis] for each in shardings for entry in job.plan)


def native_kernel(
    job: Job, operands: Collection[str], types: Sequence[ShapedArray], program: Program
) -> Kernel | None:
    """Returns the native kernel for the whole job, if there is one and it can serve."""
    number = _instruction_set(program)
    return None if number is None else native.kernel_for(job, types, operands, number)


def choose(
    job: Job, types: Sequence[ShapedArray], platform: str | None, program: Program
) -> Kernel:
    """Returns the job's kernel in XLA, with the platform's tuning."""
    platform, kernel = _followed(platform), registered(job).kernel
    instruction_set = _instruction_set(program)
    if instruction_set is not None and native.takes_quantiles(job):
        picks = functools.partial(NativeQuantiles, instruction_set=instruction_set)
        kernel = functools.partial(formula.statistic, picks)
    if platform == "tpu" and may_read_inputs(job):
        kernel = _TPU_KERNELS[type(job)]
    tuning = _TUNINGS.get(platform or "") or GpuTuning(
        types[0].dtype.itemsize, _may_be_sharded(job, types, program)
    )
    return lambda x, **operands: tuning.finished(job, kernel(tuning, job, x, **operands))


def choose_for_regions(
    job: Regions, types: Sequence[ShapedArray], platform: str | None, program: Program
) -> Kernel:
    instruction_set = _instruction_set(program)
    if instruction_set is not None and (
        own := native_regions.kernel_for(job, types, instruction_set)
    ):
        return own
    # `jax.export` refuses a layout constraint, and some versions of XLA gather its operand.
    refuses_layouts = program.is_exported or (program.is_partitioned and LAYOUT_CONSTRAINT_GATHERS)
    usual = WithoutLayouts() if refuses_layouts else GpuRegionTuning()
    tuning = _REGION_TUNINGS.get(_followed(platform) or "", usual)
    kernel = functools.partial(registered(job).kernel, tuning, job)
    has_loops = job.work_is_data and job.layout.groups and all(each.size for each in types)
    if has_loops and types[-1].sharding.mesh.are_all_axes_explicit:
        return shards.in_explicit_mesh(kernel, job, types)
    return kernel


def without_barriers(job: Job, x: Array, **operands: Any) -> list[Array]:
    """Runs the job's kernel without barriers, which `jet` and `sparsify` cannot read."""
    if type(job) not in _PLAIN_KERNELS:
        raise NotImplementedError(f"jet and sparsify have no rule for {job.name}")
    return jax.tree.leaves(_PLAIN_KERNELS[type(job)](Plain(), job, x, **operands))


def may_read_inputs(job: Job) -> bool:
    """Whether a TPU's gradient for this job reads the pool's input, instead of offsets."""
    return type(job) in _TPU_KERNELS and tpu.fits_select_and_scatter(job.plan)
