"""Looks up what is registered for a type of job. `_catalog.py` makes every registration."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from jaxpool._jobs import Job, Kernel, Regions


class Derivative(NamedTuple):
    """How a job is differentiated. The rules have the signatures that JAX gives a primitive's."""

    primitive: Any  # the one that the job is bound to
    jvp: Callable[..., Any]
    transpose: Callable[..., Any] | None = None
    # The operands besides `x` whose tangents `jvp` handles or may ignore. Any other's is an error.
    operands: Collection[str] = ()


class Registration(NamedTuple):
    kernel: Kernel  # the portable one, which `routes.py` may replace on a platform
    derivative: Derivative
    onnx: Callable[..., Any]  # writes the job's nodes, or refuses to


REGISTRATIONS: dict[type[Job | Regions], Registration] = {}


def registered(job: Job | Regions) -> Registration:
    """Returns the registration of the job's exact type, since a subclass means something else."""
    if type(job) not in REGISTRATIONS:
        raise NotImplementedError(
            f"the job {type(job).__name__} of {job.name} is not registered; "
            "give it a kernel, a derivative and an ONNX writer in jaxpool/_catalog.py"
        )
    return REGISTRATIONS[type(job)]
