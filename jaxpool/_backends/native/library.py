"""Loads the compiled kernels, or says why it cannot."""

import ctypes
import functools
import os
from pathlib import Path
from typing import NamedTuple

import jax

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")  # as the library numbers them

_LIBRARY = Path(__file__).parent / "built" / "kernels.so"
_BUILD_FAILURE = _LIBRARY.with_name("failure.txt")
_HANDLERS = "search", "send_back", "unpool", "quantiles", "summaries", "presence", "regions"


class Status(NamedTuple):
    instruction_sets: tuple[str, ...] = ()  # those that may run, narrowest first
    why_none: str = ""


@functools.cache
def load(platform: str) -> Status:
    """Registers the kernels with `platform`, JAX's name for this processor, and says which run."""
    setting = os.environ.get("JAXPOOL_NATIVE") or "1"
    if setting not in ("0", "1", *INSTRUCTION_SETS):
        names = ", ".join(INSTRUCTION_SETS)
        raise ValueError(f"JAXPOOL_NATIVE must be 0, 1 or one of {names}, but is {setting!r}")
    if setting == "0":
        return Status(why_none="JAXPOOL_NATIVE is 0")
    if _BUILD_FAILURE.exists():
        return Status(why_none=f"they could not be built: {_BUILD_FAILURE.read_text('utf-8')}")
    if not _LIBRARY.exists():
        return Status(why_none=f"{_LIBRARY} is missing; `pip install .` builds it")
    try:
        library = ctypes.CDLL(str(_LIBRARY))
        # Start the backend first: if it refused a handler while starting, JAX could not use it.
        jax.devices(platform)
        for name in map("jaxpool_{}".format, _HANDLERS):
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform)
    except (AttributeError, OSError, RuntimeError) as error:
        return Status(why_none=f"they could not be loaded: {error}")
    allowed = INSTRUCTION_SETS.index(setting) + 1 if setting in INSTRUCTION_SETS else None
    return Status(INSTRUCTION_SETS[: library.jaxpool_instruction_sets()][:allowed])
