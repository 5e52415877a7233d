"""Runs any platform's route on the local device."""

import jax

from jaxpool._backends.routes import following

__all__ = ["ROUTES", "as_lowered_for_a_tpu", "following"]

ROUTES = ["cpu", "cuda", "tpu"]


def as_lowered_for_a_tpu(function, *arguments):
    """Unlike `following`, this has JAX's own lowering for a TPU too, as of a select-and-scatter."""
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(function), platforms=["tpu"], disabled_checks=anywhere)
    return export(*arguments).call
