"""The operators that have no windows: unpooling, and `masked_fill`."""

import jax.numpy as jnp
from jax import Array, lax

from jaxpool import _primitives
from jaxpool._geometry.windows import Plan
from jaxpool._jobs import Unpool
from jaxpool._ops.entry import operator
from jaxpool._sharding import keeping_sharding
from jaxpool._types import Axes


@operator(arrays=2)
def unpool(name: str, x: Array, indices: Array, plan: Plan, index_axes: Axes) -> Array:
    return _primitives.linear(Unpool(name, plan, index_axes), x, indices=indices)


@operator(arrays=3)
def fill(name: str, x: Array, mask: Array, value: Array) -> Array:
    shape = jnp.broadcast_shapes(x.shape, mask.shape)

    def run(x: Array, mask: Array, value: Array) -> Array:
        mask, x = (lax.broadcast_to_rank(array, len(shape)) for array in (mask, x))
        return jnp.where(mask, value.astype(x.dtype), x)

    return keeping_sharding(run, shape, x, mask, value)
