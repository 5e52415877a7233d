"""Checks on the arrays that go with an input: its mask, samples and indices."""

import contextlib
import math
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool import _dtypes
from jaxpool._arguments import checks
from jaxpool._arguments.shown import shown
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._tracing import Tracer
from jaxpool._types import Axes, Input


def mask(where: Input | None, x: Input) -> Input | None:
    if where is None:
        return None
    where = checks.mask("where", where)
    checks.broadcasts("where", where.shape, x.shape, "the shape of x")
    return where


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
    """The samples of fractional pooling: checked if given, or else drawn with `key`."""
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
    checks.array("samples", samples)
    if not _dtypes.is_float(samples.dtype):
        raise TypeError(f"samples must hold floats in [0, 1), got {samples.dtype}")
    checks.broadcasts("samples", samples.shape, shape, "the other axes and then len(axes)")
    return samples


def indices(name: str, x: Input, indices: Input) -> None:
    if checks.shape_of("indices", indices) != x.shape:
        raise ValueError(f"indices must have the shape of {name}, {x.shape}, got {indices.shape}")
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise TypeError(f"indices must have an integer dtype, got {indices.dtype}")


def _ends(indices: Array) -> tuple[Array, Array]:
    """With x64 off, `Array.min` may take a 32-bit identity for 64-bit indices, and refuse it."""
    axes = range(indices.ndim)
    return lax.reduce_min(indices, axes), lax.reduce_max(indices, axes)


def index_range(name: str, indices: Input, plan: Plan, index_axes: Axes) -> None:
    values = math.prod(indices.shape[axis] for axis in index_axes)
    checks.fits_int32(f"the last position of {name} over index_axes={index_axes}", values - 1)
    cells = math.prod(pooled_shape(indices.shape, plan)[axis] for axis in index_axes)
    output_size = tuple(each.outputs for each in plan)
    if isinstance(indices, Tracer) or is_symbolic_dim(cells) or indices.size == 0:
        return
    with jax.ensure_compile_time_eval():
        ends = _ends(indices) if isinstance(indices, Array) else (indices.min(), indices.max())
        lowest, highest = map(int, jax.device_get(ends))
    if lowest < -1 or highest >= cells:
        raise ValueError(
            f"indices run from {lowest} to {highest}, but output_size={output_size} has room "
            f"only for 0 to {cells - 1} (and -1, which is skipped); pass the lengths from before "
            "pooling as output_size, and the index_axes that the pooling used"
        )
