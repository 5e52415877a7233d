"""The way into every operator: a `jit` that has the public function's name.

Operators call `lax` and the methods of arrays, and only those `jax.numpy` functions that cast or
broadcast. Some exporters replace the others while they trace, which would change the equations.
Kernels that are made of steps are exempt, since an exporter never traces them.
"""

import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpool._dtypes import is_canonical
from jaxpool._sharding import keeping_sharding
from jaxpool._types import DType, Input, Shape
from jaxpool._versions import SCAN_MISTYPES_CONSTANT_RESIDUALS

_Result = TypeVar("_Result")
PLAIN_PREFIX = "jaxpool."


def computed_dtype(array: Input) -> DType:
    """Returns the dtype that `array` will have inside an operator."""
    if isinstance(array, Array) and not is_canonical(array.dtype):
        return cast(DType, jax.eval_shape(_as_jax_sees_it, array).dtype)
    return np.dtype(jax.dtypes.canonicalize_dtype(array.dtype))


def _as_jax_sees_it(array: Input) -> Array:
    # Under `disable_jit`, nothing else converts a NumPy array and narrows its 64 bits.
    converted = jnp.asarray(array)
    # JAX refuses to mix an array in host memory with the masks and tables that an operator makes.
    if jax.typeof(converted).memory_space == jax.memory.Space.Host:
        converted = jax.device_put(converted, jax.memory.Space.Device)
    # With x64 off, this keeps 64 bits if JAX allows explicit dtypes, or narrows them and warns.
    return converted if is_canonical(converted.dtype) else converted.astype(converted.dtype)


def operator(
    *, arrays: int, inline: bool = False
) -> Callable[[Callable[..., _Result]], Callable[..., _Result]]:
    """Jits a function whose arguments are a name, `arrays` arrays or Nones, then static values."""

    def decorate(function: Callable[..., _Result]) -> Callable[..., _Result]:
        static = tuple(range(arrays, len(inspect.signature(function).parameters) - 1))

        @functools.cache
        def jitted(name: str) -> Callable[..., _Result]:
            def named(*arguments: object) -> _Result:
                converted = jax.tree.map(_as_jax_sees_it, arguments[:arrays])
                return function(name, *converted, *arguments[arrays:])

            named.__name__ = name
            return jax.jit(named, static_argnums=static, inline=inline)

        return functools.wraps(function)(lambda name, *arguments: jitted(name)(*arguments))

    return decorate


def in_plain_jax(
    name: str, function: Callable[..., Array], shape: Shape, *arrays: Array | None
) -> Array:
    """Returns `function(*arrays)`, of `shape`, for an operator that binds no primitive of ours.

    Pallas, `sparsify` and `jet` can read such an operator. It is wrapped in a `jit` named
    `jaxpool.<name>`, so that an exporter can tell it from a user's `jit`.
    """
    function.__name__ = f"{PLAIN_PREFIX}{name}"
    recompute = SCAN_MISTYPES_CONSTANT_RESIDUALS
    return keeping_sharding(jax.jit(function), shape, *arrays, recompute=recompute)


def chosen(name: str, condition: Array, values: Array, otherwise: ArrayLike) -> Array:
    """Returns `values` where `condition` is true, and elsewhere the scalar `otherwise`."""
    fill = lax.full_like(values, otherwise, shape=())  # as weakly typed as the values

    def select(values: Array, condition: Array, fill: Array) -> Array:
        return lax.select(*jnp.broadcast_arrays(condition, values, fill))

    shape = lax.broadcast_shapes(values.shape, condition.shape)
    return in_plain_jax(name, select, shape, values, condition, fill)


def lined_up(mask: Array | None, x: Array) -> Array | None:
    """Returns `mask` with as many axes as `x`."""
    return None if mask is None else lax.broadcast_to_rank(mask, x.ndim)
