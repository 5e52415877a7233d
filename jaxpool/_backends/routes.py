"""Chooses the kernel for a job. Nothing else in the package asks which platform it is on."""

import functools
from collections.abc import Callable, Sequence

import jax
from jax import Array

from jaxpool._backends.xla import averages, sums, tpu, unpool, winners
from jaxpool._backends.xla.cpu import CpuTuning
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._jobs import Average, Collect, Job, Sum, Unpool, Winners

# Takes a job's array, and its other operands by name.
Kernel = Callable[..., Array | Sequence[Array]]

PLATFORMS = ("cpu", "tpu", None)  # None is any other: each is taken to be like a GPU

# `with following("tpu"):` lowers that platform's route for any device. `jit` caches by it.
following = jax.make_user_context(None)

_TUNINGS = {"cpu": CpuTuning(), "tpu": tpu.TpuTuning()}
_KERNELS: dict[type[Job], Kernel] = {
    Winners: winners.find,
    Collect: winners.collect,
    Sum: sums.total,
    Average: averages.average,
    Unpool: unpool.unpool,
}


def choose(job: Job, platform: str | None) -> Kernel:
    """A platform's own kernel, where it has one that fits the job, or else the portable one."""
    platform = following.value or platform
    kernel = _KERNELS[type(job)]
    if platform == "tpu" and isinstance(job, Winners | Collect) and may_read_inputs(job):
        kernel = tpu.find if isinstance(job, Winners) else tpu.collect
    return functools.partial(kernel, _TUNINGS.get(platform or "", Tuning()), job)


def may_read_inputs(job: Winners | Collect) -> bool:
    """Whether the derivative's route on some platform reads the input, instead of offsets."""
    return tpu.fits_select_and_scatter(job.plan)
