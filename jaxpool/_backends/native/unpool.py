"""The kernel of `Unpool`, as a call to the library."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpool._jobs import Unpool
from jaxpool._types import Axes, Shape


def _three_axes(shape: Shape, index_axes: Axes) -> Shape:
    """Joins the axes before `index_axes`, those axes, and the axes after them."""
    first, stop = index_axes[0], index_axes[-1] + 1
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def unpool(job: Unpool, x: Array, indices: Array) -> Array:
    shape = job.result_shape(x.shape)
    indices = jnp.broadcast_to(indices, shape if job.transposed else x.shape)
    fill = np.asarray(np.nan if job.bad_index_gives_nan else 0, x.dtype).view(
        f"u{x.dtype.itemsize}"
    )
    result = jax.ShapeDtypeStruct(_three_axes(shape, job.index_axes), x.dtype)
    y = jax.ffi.ffi_call("jaxpool_unpool", result)(
        *(array.reshape(_three_axes(array.shape, job.index_axes)) for array in (x, indices)),
        backward=job.transposed,
        spoiled=np.int64(fill),
    )
    return y.reshape(shape)
