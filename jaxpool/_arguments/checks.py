"""Checks on single arguments. `name` is the argument's public name, for the error message."""

import functools
import itertools
import numbers
import operator
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from jaxpool._arguments.shown import shown
from jaxpool._dtypes import is_canonical
from jaxpool._ops.entry import computed_dtype
from jaxpool._tracing import Tracer
from jaxpool._types import Axes, DType, HostArray, Input, Shape

INT32_MAX = 2**31 - 1
ARRAY_TYPES = (jax.Array, np.ndarray, np.generic)
_TOO_MANY_ENTRIES = 10**4  # a sequence is read only this far, since a range may be huge


@functools.cache
def is_numeric(dtype: DType) -> bool:
    """Returns whether `dtype` is a dtype of numbers or bools that JAX supports."""
    if not (jnp.issubdtype(dtype, jnp.number) or dtype == np.bool_):
        return False
    is_extended = dtype.type in (np.longdouble, np.clongdouble)
    return bool(dtype.isnative and dtype.kind != "m" and not is_extended)


def array(name: str, value: object) -> None:
    if not isinstance(value, ARRAY_TYPES):
        is_pair = isinstance(value, tuple) and all(isinstance(v, ARRAY_TYPES) for v in value)
        advice = "unpack (values, indices)" if is_pair else f"convert it with jnp.asarray({name})"
        raise TypeError(
            f"{name} must be a JAX or NumPy array, got {type(value).__name__}; {advice}"
        )
    if not is_numeric(value.dtype):
        raise TypeError(
            f"{name} must hold numbers or bools in a dtype that JAX has, in the machine's byte "
            f"order, got {shown(value.dtype)}; check the order of the arguments, or cast {name}"
        )
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError(
            f"{name} is a NumPy masked array, which JAX does not take; pass {name}.data, "
            f"and if the function takes a mask, where=~np.ma.getmaskarray({name})"
        )


def on_the_host(value: Input) -> HostArray | None:
    """Returns `value` in NumPy, or None if it is traced or lies partly in another process."""
    is_elsewhere = isinstance(value, Tracer) or not getattr(value, "is_fully_addressable", True)
    return None if is_elsewhere else np.asarray(jax.device_get(value))


def survives_narrowing(
    name: str, value: Input, flags: Input | None = None, used: bool = True
) -> None:
    """Raises if a number would wrap around or overflow when JAX narrows it to 32 bits.

    If `flags` is a concrete mask, only the cells where it equals `used` are checked.
    """
    if is_canonical(value.dtype) or (dtype := computed_dtype(value)) == value.dtype:
        return
    if (wide := on_the_host(value)) is None:
        return
    with np.errstate(all="ignore"):
        narrow = wide.astype(dtype)
    is_lost = narrow != wide if dtype.kind in "iu" else np.isinf(narrow) > np.isinf(wide)
    if is_lost.any() and flags is not None and (known := on_the_host(flags)) is not None:
        wide, is_lost = np.broadcast_arrays(wide, is_lost & (known == used))
    if is_lost.any():
        raise ValueError(
            f"{name} holds {wide[is_lost][0]}, which does not fit {dtype}, and JAX narrows "
            f"{value.dtype} to that while x64 is off; enable 64 bits with "
            "jax.config.update('jax_enable_x64', True)"
        )


def shape_of(name: str, value: Input, where: Input | None = None) -> Shape:
    """Returns the shape of an input, after checking its type, its values and its mask."""
    array(name, value)
    if where is not None:
        where = mask("where", where)
        broadcasts("where", where.shape, value.shape, f"the shape of {name}")
    survives_narrowing(name, value, where)
    return value.shape


def real(name: str, x: Input) -> None:
    if x.dtype.kind == "c":
        raise TypeError(
            f"{name} must be real, got {x.dtype}: complex numbers have no order; "
            f"pool jnp.abs({name}), or the real and imaginary parts"
        )


def mask(name: str, value: Input | bool) -> Input:
    """Returns `value` as a bool array."""
    if isinstance(value, bool):
        return np.asarray(value)
    array(name, value)
    if name == "where" and jnp.issubdtype(value.dtype, jnp.inexact):
        raise TypeError(
            f"where must be a bool array, got {value.dtype}: it keeps or drops elements, and does "
            "not weigh them. For a weighted sum, mean or variance, pass it as weights; "
            "if it holds only 0 and 1, pass where.astype(bool)"
        )
    if value.dtype != bool:
        raise TypeError(f"{name} must be a bool array, got {value.dtype}; pass {name} != 0")
    return value


def broadcasts(name: str, shape: Shape, target: Shape, description: str) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(have not in (1, want) for have, want in pairs):
        raise ValueError(
            f"{name} has shape {shape}, which does not broadcast to {description}, {target}; "
            f"shapes line up from the right, so add missing axes as in {name}[..., None]"
        )


def static(name: str, value: object) -> None:
    if isinstance(value, Tracer):
        raise TypeError(
            f"{name} must be static, got the traced value {shown(value)}; "
            "close over a Python value, or list the argument that carries it in jax.jit's "
            "static_argnames"
        )


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool):
        return value
    static(name, value)
    # ONNX spells its flags 0 and 1.
    if not isinstance(value, numbers.Integral | np.bool_) or _item(value) not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {shown(value)}")
    return bool(value)


def _item(value: object) -> object:
    """Unwraps a scalar array. A time or a PRNG key gives None, so as not to pass for an integer."""
    if not isinstance(value, ARRAY_TYPES) or value.ndim:
        return value
    return value.item() if is_numeric(value.dtype) or value.dtype == object else None


def number(name: str, value: object) -> float:
    static(name, value)
    scalar = _item(value)
    if isinstance(scalar, bool) or not isinstance(scalar, numbers.Real):
        raise TypeError(f"{name} must be a real number, got {shown(value)}")
    try:
        return float(scalar)
    except OverflowError:
        raise ValueError(f"{name} must fit a float, up to 1.8e308, got {shown(value)}") from None


def integer(name: str, value: object, least: int | None = None) -> int:
    static(name, value)
    scalar = _item(value)
    if isinstance(scalar, bool) or not isinstance(scalar, numbers.Integral):
        raise TypeError(f"{name} takes integers, got {shown(value)} ({type(value).__name__})")
    result = operator.index(scalar)
    if least is not None and result < least:
        raise ValueError(f"{name} must be at least {least}, got {shown(result)}")
    return result


def length(name: str, value: object, least: int) -> int:
    """Returns `value` as an int, or unchanged if it is a symbolic size of `jax.export`."""
    is_symbolic = bool(is_symbolic_dim(cast(int, value)))
    return cast(int, value) if is_symbolic else integer(name, value, least)


def is_sequence(value: object) -> bool:
    if isinstance(value, jax.Array | np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _could_be_entries(name: str, value: Input | np.generic) -> bool:
    """Returns whether an array has a rank and a dtype that suit the static argument `name`."""
    if name in ("output_ratio", "spatial_scales", "sigma"):
        return bool(value.ndim == 1 and (is_numeric(value.dtype) or value.dtype == object))
    holds_integers = jnp.issubdtype(value.dtype, jnp.integer) or value.dtype == object
    is_pairs = name == "padding" and value.shape[1:] == (2,)
    return value.shape == (0,) or (holds_integers and (value.ndim == 1 or is_pairs))


def entries(name: str, value: object) -> tuple[object, ...]:
    """Returns the entries of a sequence or a static array. A scalar is one entry."""
    if not is_sequence(value):
        return (value,)
    if not isinstance(value, ARRAY_TYPES):
        return tuple(itertools.islice(cast(Sequence[object], value), _TOO_MANY_ENTRIES))
    if not _could_be_entries(name, value):
        raise TypeError(
            f"{name} takes an entry for each axis, but got an array of shape {value.shape} and "
            f"dtype {shown(str(value.dtype))}; check the order of the arguments, "
            "and that sizes are integers"
        )
    static(name, value)
    # Iterating over a JAX array inside jit would turn its entries into tracers.
    return tuple(np.asarray(value))


def per_axis(name: str, value: object, rank: int) -> tuple[object, ...]:
    """Returns an entry for each of `rank` axes, by repeating a single one if need be."""
    items = entries(name, value)
    if len(items) not in (1, rank):
        raise ValueError(
            f"{name} must have one entry, or one for each pooled axis ({rank}), got {shown(value)}"
        )
    return items * (rank // len(items))


def positive_per_axis(name: str, value: object, rank: int) -> tuple[int, ...]:
    return tuple(integer(name, item, least=1) for item in per_axis(name, value, rank))


def axes(name: str, value: object, shape: Shape, array_name: str) -> Axes:
    """Returns distinct, non-negative axes of an array of `shape`, in the order given."""
    given = [integer(name, item) for item in entries(name, value)]
    rank = len(shape)
    if not given:
        raise ValueError(f"{name} must name at least one axis, got {shown(value)}")
    if not all(-rank <= axis < rank for axis in given):
        raise ValueError(
            f"{name}={shown(value)} is out of range for {array_name}, of shape {shown(shape)}, "
            f"which has {rank} axes: each must be in [{-rank}, {rank})"
        )
    result = tuple(axis % rank for axis in given)
    if len(set(result)) < len(result):
        raise ValueError(
            f"{name}={shown(value)} repeats an axis of shape {shown(shape)}; name each once"
        )
    return result


def fits_int32(description: str, count: int) -> None:
    if not is_symbolic_dim(count) and count > INT32_MAX:
        raise ValueError(f"{description} is {shown(count)}, past the int32 limit of {INT32_MAX}")
