"""Runs any platform's route on the local device."""

import jax

from jaxpool._backends.native.library import INSTRUCTION_SETS
from jaxpool._backends.routes import following, native_status

__all__ = ["INSTRUCTION_SETS", "ROUTES", "as_lowered_for_a_tpu", "following", "why_not_native"]

ROUTES = ["cpu", "cuda", "tpu"]  # XLA's. The name of an instruction set is "cpu" with its kernels
WITH_NATIVE = [*ROUTES, *INSTRUCTION_SETS]
# None is the local device's own route, which on a CPU has the widest instruction set's kernels.
# It serves for costly tests, since `backends/native` shows that the instruction sets agree.
WITH_OWN = [*ROUTES, None]


def why_not_native(instruction_set="baseline"):
    """Returns why that instruction set's kernels cannot run on the local device, or None."""
    if jax.default_backend() != "cpu":
        return "the native kernels are for a CPU"
    available, why_none = native_status()
    return None if instruction_set in available else why_none or f"{instruction_set} is not in use"


def as_lowered_for_a_tpu(function, *arguments):
    """Returns `function` with JAX's own lowerings for a TPU too, which `following` leaves out."""
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(function), platforms=["tpu"], disabled_checks=anywhere)
    return export(*arguments).call
