"""Refusals to export to ONNX, and the flag that tells the argument checks of such an export."""

from typing import NoReturn

import jax

from jaxpool._jobs import Job, Regions

# True under jax2onnx, which takes no constraints on symbolic sizes, so the checks ask for none.
for_onnx = jax.make_user_context(False)


def refuse(name: str, reason: str) -> NoReturn:
    raise NotImplementedError(f"{name} cannot be exported to ONNX: {reason}")


def refuse_derivative(job: Job | Regions, *_: object, **__: object) -> NoReturn:
    refuse(job.name, "it is differentiated in its input x, and only the forward pass exports")
