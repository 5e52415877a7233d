"""Chooses the kernel for a job. Nothing else in the package asks which platform it is on."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxpool._backends.native import kernels as native
from jaxpool._backends.native import library
from jaxpool._backends.xla import averages, blur, boundaries, segments, sums, tpu, unpool, winners
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.regions import kernels as regions
from jaxpool._backends.xla.regions import shards
from jaxpool._backends.xla.regions.tuning import (
    CpuRegionTuning,
    RegionTuning,
    TpuRegionTuning,
    WithoutLayouts,
)
from jaxpool._backends.xla.statistics import derivatives, logsumexp, medians, powers, variances
from jaxpool._backends.xla.tuning import Plain, Tuning
from jaxpool._backends.xla.workarounds import Target, target
from jaxpool._geometry.windows import Segments
from jaxpool._jobs import (
    Average,
    Blur,
    Collect,
    Extend,
    Job,
    Kernel,
    LogSumExp,
    Median,
    Norm,
    PowerMean,
    Regions,
    Statistic,
    Sum,
    Unpool,
    Variance,
    Winners,
)
from jaxpool._tracing import ShapedArray
from jaxpool._versions import LAYOUT_CONSTRAINT_GATHERS

PLATFORMS = ("cpu", "tpu", None)  # None is any other: each is taken to be like a GPU

# `with following("tpu"):` lowers that platform's route for any device. `jit` caches by it.
# "cpu" is XLA's route alone, and the name of an instruction set adds the native kernels to that.
following = jax.make_user_context(None)

_TUNINGS = {"cpu": CpuTuning(), "tpu": tpu.TpuTuning()}
_REGION_TUNINGS = {"cpu": CpuRegionTuning(), "tpu": TpuRegionTuning()}
_FORMULAS: dict[type[Job], derivatives.MakeFormula] = {
    Norm: powers.formula,
    PowerMean: powers.formula,
    LogSumExp: logsumexp.formula,
    Variance: variances.Variances,
    Median: medians.formula,
}
_KERNELS: dict[type[Job], Kernel] = {
    Winners: winners.find,
    Collect: winners.collect,
    Sum: sums.total,
    Average: averages.average,
    Unpool: unpool.unpool,
    Blur: blur.blur,
    Extend: boundaries.extend,
    **{kind: functools.partial(derivatives.statistic, make) for kind, make in _FORMULAS.items()},
}
_SEGMENT_KERNELS: dict[type[Job], Kernel] = {
    Winners: segments.find,
    Collect: segments.collect,
    Average: segments.average,
}


class Program(NamedTuple):
    """The program that a kernel is lowered into."""

    platforms: Sequence[str]
    is_exported: bool
    is_partitioned: bool

    @property
    def is_for_this_cpu(self) -> bool:
        """Whether it runs here, and each kernel gets whole arrays."""
        return tuple(self.platforms) == ("cpu",) and not (self.is_exported or self.is_partitioned)

    @property
    def takes_layouts(self) -> bool:
        """An export refuses a layout constraint, and before JAX 0.11 XLA gathers its operand."""
        return not (self.is_exported or (self.is_partitioned and LAYOUT_CONSTRAINT_GATHERS))


def native_status() -> library.Status:
    return library.load("cpu")


def _instruction_set(program: Program) -> str | None:
    """For a call to the library, which cannot be exported, and whose operands XLA would gather."""
    if not program.is_for_this_cpu:
        return None
    if following.value not in (None, *library.INSTRUCTION_SETS):
        return None
    available = native_status().instruction_sets
    return following.value if following.value in available else next(reversed(available), None)


def _followed(platform: str | None) -> str | None:
    return "cpu" if following.value in library.INSTRUCTION_SETS else following.value or platform


def with_workarounds(platform: str | None) -> AbstractContextManager[None]:
    """Returns the context in which to trace a kernel, so that it avoids the platform's faults."""
    names = {platform, _followed(platform)}
    return target(Target(is_cpu=names == {"cpu"}, has_float64="tpu" not in names))  # type: ignore[no-any-return]


def choose(
    job: Job, arrays: Sequence[ShapedArray], platform: str | None, program: Program
) -> Kernel:
    """A platform's own kernel, where it has one that fits the job, or else the portable one."""
    platform = _followed(platform)
    instruction_set = _instruction_set(program)
    if instruction_set and (own := native.kernel_for(job, arrays, instruction_set)):
        return own
    kernels = _SEGMENT_KERNELS if isinstance(job.plan[0], Segments) else _KERNELS
    kernel = next(kernels[kind] for kind in type(job).__mro__ if kind in kernels)
    if platform == "tpu" and isinstance(job, Winners | Collect) and may_read_inputs(job):
        kernel = tpu.find if isinstance(job, Winners) else tpu.collect
    tuning = _TUNINGS.get(platform or "", Tuning())
    return lambda x, **operands: tuning.finished(job, kernel(tuning, job, x, **operands))


def choose_for_regions(
    job: Regions, types: Sequence[ShapedArray], platform: str | None, program: Program
) -> Kernel:
    usual = RegionTuning() if program.takes_layouts else WithoutLayouts()
    tuning = _REGION_TUNINGS.get(_followed(platform) or "", usual)
    kernel = functools.partial(regions.run, tuning, job)
    has_loops = job.work_is_data and job.layout.groups and all(each.size for each in types)
    if has_loops and types[-1].sharding.mesh.are_all_axes_explicit:
        return shards.in_explicit_mesh(kernel, job, types)
    return kernel


def in_plain_jax(job: Statistic, x: Array, **operands: Any) -> list[Array]:
    """The kernel with no barrier in it, for an interpreter."""
    return derivatives.evaluate(_FORMULAS[type(job)], Plain(), job, x, **operands)


def may_read_inputs(job: Winners | Collect) -> bool:
    """Whether the derivative's route on some platform reads the input, instead of offsets."""
    return not isinstance(job.plan[0], Segments) and tpu.fits_select_and_scatter(job.plan)
