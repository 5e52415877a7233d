"""Quotes an argument for an error message, in less than a line, however large it is."""

import reprlib
import textwrap

import jax
import numpy as np

from jaxpool._tracing import Tracer

_MOST_CHARACTERS = 90


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxtuple, self.maxlist, self.maxother = 3, 8, 8, 60

    def repr1(self, x: object, level: int) -> str:
        if isinstance(x, jax.Array | np.ndarray):
            if isinstance(x, Tracer) or x.ndim > 1 or x.size > 8:
                return f"<{x.dtype} array of shape {x.shape}>"
        elif isinstance(x, int) and abs(x) >= 10**30:  # Python may refuse to print it
            return f"about {'-' * (x < 0)}2**{x.bit_length() - 1}"
        return super().repr1(x, level)


def shown(value: object) -> str:
    return textwrap.shorten(_Brief().repr(value), _MOST_CHARACTERS, placeholder=" ...")
