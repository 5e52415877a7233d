"""Counts the windows on axes whose lengths are data."""

import numpy as np
from jax import Array, lax

from jaxpool._dtypes import constant
from jaxpool._geometry.windows import Growth
from jaxpool._ops.entry import operator


@operator(arrays=1)
def window_counts(name: str, lengths: Array, growth: Growth) -> Array:
    """Returns the number of windows for each length. No step overflows, whatever their size."""
    dtype = lengths.dtype if lengths.dtype.itemsize >= 4 else np.dtype(np.int32)
    lengths, most = lengths.astype(dtype), int(np.iinfo(dtype).max)

    def held(number: int) -> Array:
        return lax.full_like(lengths, constant(min(number, most), dtype))

    def reaches(length: int) -> Array:
        return lengths > held(length - 1)

    shortest, windows, following, stride = growth
    later = lax.div(lengths - held(following), held(stride)) + 1
    later = lax.min(lax.select(reaches(following), later, held(0)), held(most - windows))
    return lax.select(reaches(shortest), held(windows) + later, held(0))
