"""Operations that make a pool's input. XLA fuses, folds and lays out the two together."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from tests.support import oracle


class Source(NamedTuple):
    shape: tuple  # of what it is given
    function: Callable
    reference: Callable  # gives an `oracle.Answer`
    is_cast: bool = False
    is_arithmetic: bool = False  # it rounds, and is not differentiated


def _resized(shape, axis, length):
    return (*shape[:axis], length, *shape[axis + 1 :])


def _moving(shape, move):
    """Returns a source from `move(numpy, x)`, which only moves cells about."""

    def reference(x):
        return oracle.copy(x, move(np, np.arange(x.size).reshape(x.shape)), 0)

    return Source(shape, lambda x: move(jnp, jnp.asarray(x)), reference)


def _pooling(shape, name, *window, **options):
    return Source(
        shape,
        lambda x: getattr(jaxpool, name)(x, *window, **options),
        lambda x: getattr(oracle, name)(x, *window, **options),
    )


def _computing(shape, function):
    """Returns a source whose expected cells are those that `function` gives when it runs alone."""

    def reference(x):
        return oracle.Answer(np.asarray(jax.jit(function)(x)), None, None)

    return Source(shape, lambda x: function(jnp.asarray(x)), reference, is_arithmetic=True)


def _transpose(shape, axis):
    return _moving(shape[::-1], lambda numpy, x: x.T)


def _broadcast(shape, axis):
    return _moving(_resized(shape, axis, 1), lambda numpy, x: numpy.broadcast_to(x, shape))


def _slice(shape, axis):
    cut = (*[slice(None)] * axis, slice(1, None, 2))
    return _moving(_resized(shape, axis, 2 * shape[axis] + 1), lambda numpy, x: x[cut])


def _gather(shape, axis):
    order = np.roll(np.arange(shape[axis], dtype=np.int32), 1)
    order = order.reshape(_resized([1] * len(shape), axis, -1))
    gather = {np: np.take_along_axis, jnp: lambda *a: jnp.take_along_axis(*a, mode="clip")}
    return _moving(shape, lambda numpy, x: gather[numpy](x, order, axis))


def _cast(shape, axis):
    """Returns a source that casts from a wider dtype, in which `check` hands the cells over."""
    return _moving(shape, lambda numpy, x: x)._replace(is_cast=True)


def _pool(shape, axis):
    return _pooling(shape, "max_pool", 2, 1, "CAUSAL", axes=axis)


def _adaptive_pool(shape, axis):
    longer = _resized(shape, axis, shape[axis] + 2)
    return _pooling(longer, "adaptive_max_pool", shape[axis], axes=axis)


def _product(shape, axis):
    """Returns a source that multiplies. XLA could fuse it and give the pool unrounded cells."""
    return _computing(shape, lambda x: x * 0.3)


def _saturation(shape, axis):
    """Draws an activation whose half-precision results mostly tie, if XLA rounds them."""
    return _computing(shape, lambda x: jnp.tanh(4 * x))


SOURCES = {
    "transpose": _transpose,
    "broadcast": _broadcast,
    "slice": _slice,
    "gather": _gather,
    "cast": _cast,
    "pool": _pool,
    "adaptive pool": _adaptive_pool,
}
ARITHMETIC = {"product": _product, "saturation": _saturation}


def source_of(case):
    if case.source is None:
        return _moving(case.shape, lambda numpy, x: x)._replace(function=lambda x: x)
    kind, axis = case.source
    return (SOURCES | ARITHMETIC)[kind](case.shape, axis)
