"""Checks on the arrays that go with an input: its samples, indices, ids and lengths."""

import contextlib
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool import _dtypes
from jaxpool._arguments import checks
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan
from jaxpool._tracing import Tracer
from jaxpool._types import Input, Shape


def _one_key(key: object) -> Array:
    if isinstance(key, Array | np.ndarray):
        is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        with contextlib.suppress(TypeError):
            typed = key if is_typed else jax.random.wrap_key_data(cast(Array, key))
            if typed.shape == ():
                return cast(Array, typed)
    raise TypeError(
        f"key must be one PRNG key, as from jax.random.key(0), got {shown(key)}; "
        "use jax.vmap for several"
    )


def samples(x: Input, plan: Plan, key: Input | None, samples: Input | None) -> Input:
    """Returns the samples of fractional pooling: those given, or else ones drawn with `key`."""
    if (key is None) == (samples is None):
        raise ValueError(
            f"give exactly one of key and samples, got {'neither' if key is None else 'both'}; "
            "for random windows pass key=jax.random.key(0)"
        )
    pooled = [window.axis for window in plan]
    shape = (*(n for axis, n in enumerate(x.shape) if axis not in pooled), len(plan))
    if key is not None:
        return jax.random.uniform(_one_key(key), shape, jnp.float32)
    samples = cast(Input, samples)
    given = checks.shape_of("samples", samples)
    if not _dtypes.is_float(samples.dtype):
        raise TypeError(f"samples must hold floats in [0, 1), got {samples.dtype}")
    checks.broadcasts("samples", given, shape, "the other axes and then len(axes)")
    return samples


def integers(name: str, value: Input) -> None:
    checks.array(name, value)
    if not jnp.issubdtype(value.dtype, jnp.integer):
        raise TypeError(f"{name} must have an integer dtype, got {value.dtype}")


def segment_ids(ids: Input, shape: Shape, axis: int) -> Input:
    integers("segment_ids", ids)
    rows = zip(ids.shape[:-1], shape, strict=False)
    has_rows = ids.ndim in (1, axis + 1) and all(have in (1, want) for have, want in rows)
    if not has_rows or ids.shape[-1] != shape[axis]:
        packed = f" or {shape[: axis + 1]}, where any length but the last may be 1" if axis else ""
        raise ValueError(
            f"segment_ids must have the shape {(shape[axis],)}{packed}, for axis {axis} of x, "
            f"of shape {shape}; got {ids.shape}"
        )
    if isinstance(ids, Array) or ids.dtype.itemsize < 8:
        return ids
    # JAX would wrap a 64-bit id into 32 bits, which could turn it into a valid one.
    return np.where((ids < 0) | (ids > checks.INT32_MAX), -1, ids.astype(np.int32))


def concrete_range(array: Input) -> tuple[Any, Any] | None:
    """Returns the minimum and the maximum of `array`, or None if it is traced or empty."""
    if isinstance(array, Tracer) or array.size == 0:
        return None
    if not isinstance(array, Array):
        return array.min().item(), array.max().item()
    # With x64 off, `Array.min` may raise on 64-bit numbers, by using a 32-bit initial value.
    with jax.ensure_compile_time_eval():
        ends = [reduce(array, range(array.ndim)) for reduce in (lax.reduce_min, lax.reduce_max)]
        lowest, highest = jax.device_get(ends)
    return lowest.item(), highest.item()


def index_range(indices: Input, cells: int, source: str, advice: str) -> None:
    """Raises if a concrete index is outside `[-1, cells)`. The argument `source` set `cells`."""
    ends = None if is_symbolic_dim(cells) else concrete_range(indices)
    if ends and (ends[0] < -1 or ends[1] >= cells):
        raise ValueError(
            f"indices run from {ends[0]} to {ends[1]}, but {source} has room only for 0 to "
            f"{cells - 1} (and -1, which is skipped); pass {advice}, and the index_axes that the "
            "pooling used"
        )


def lengths(value: object) -> Input:
    """Returns sequence lengths as an integer array. `value` may also be an int, or a list."""
    if not isinstance(value, checks.ARRAY_TYPES):
        leaves = jax.tree.leaves(value, is_leaf=lambda leaf: leaf is None)
        for leaf in leaves:
            if isinstance(leaf, checks.ARRAY_TYPES):
                integers("lengths", cast(Input, leaf))
            else:
                checks.fits_int32("an entry of lengths", checks.length("lengths", leaf, least=0))
        is_traced = any(isinstance(leaf, Tracer) or is_symbolic_dim(leaf) for leaf in leaves)
        try:
            value = jnp.asarray(value, int) if is_traced else np.asarray(value, np.int64)
        except (TypeError, ValueError):
            raise TypeError(f"lengths must form an array of integers, got {shown(value)}") from None
    array = cast(Input, value)
    integers("lengths", array)
    if ends := concrete_range(array):
        checks.integer("lengths", ends[0], least=0)
    checks.survives_narrowing("lengths", array)
    return array
