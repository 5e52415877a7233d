"""Sums and averages. They are linear, so their derivatives are themselves."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool import _dtypes
from jaxpool._exporting import for_onnx
from jaxpool._geometry import counts, limits
from jaxpool._geometry.bins import is_global, resolve
from jaxpool._geometry.boundaries import has_boundary
from jaxpool._geometry.windows import Plan, pooled_shape
from jaxpool._jobs import Average, Blur, Sum
from jaxpool._ops.boundaries import extended
from jaxpool._ops.entry import lined_up, lined_up_ids, operator
from jaxpool._primitives import pools
from jaxpool._sharding import keeping_sharding
from jaxpool._types import DType, Table
from jaxpool._versions import BROADCAST_DIVISOR_IS_INVERTED


def _sums_plainly(plan: Plan) -> bool:
    return not for_onnx.value and is_global(resolve(plan))


def _whole_sums(x: Array, plan: Plan) -> Array:
    """Plain `lax` suits every platform here, and `sparsify`, `jet` and Pallas can read it."""
    # A bug in XLA on CPU: it adds a caller's products one by one, and so loses digits, if another
    # axis has length 1. `tests/test_upstream_bugs.py` shows it. Such axes are squeezed out. A
    # symbolic one may turn out to be 1, so there a rounding that changes nothing hides the product.
    if x.dtype == np.float32 and is_symbolic_dim(x.size):
        x = lax.reduce_precision(x, exponent_bits=8, mantissa_bits=23)
    pooled = {window.axis for window in plan}
    units = {axis for axis, length in enumerate(x.shape) if length == 1}
    axes = [axis - sum(unit < axis for unit in units) for axis in sorted(pooled - units)]
    sums = lax.reduce_sum(lax.squeeze(x, sorted(units)), axes)
    return lax.expand_dims(sums, sorted(pooled | units))


@operator(arrays=2)
def total(name: str, x: Array, mask: Array | None, plan: Plan) -> Array:
    dtype = _dtypes.sum_dtype(x.dtype)
    if has_boundary(plan):
        return total(name, *extended(name, x, mask, plan)).astype(dtype)
    if not _sums_plainly(plan):
        return pools.linear(Sum(name, plan, dtype), x, mask=lined_up(mask, x))

    def run(x: Array, mask: Array | None) -> Array:
        return _whole_sums(_dtypes.summands(x, mask, dtype), plan).astype(dtype)

    return keeping_sharding(run, pooled_shape(x.shape, plan), x, mask)


@operator(arrays=1)
def blur(name: str, x: Array, plan: Plan) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    if has_boundary(plan):
        x, _, plan = extended(name, x, None, plan)
    return pools.linear(Blur(name, plan, _dtypes.mean_dtype(x.dtype)), x).astype(dtype)


@operator(arrays=3)
def segment_average(name: str, x: Array, mask: Array | None, ids: Array, plan: Plan) -> Array:
    job = Average(name, plan, _dtypes.mean_dtype(x.dtype), False, None)
    return pools.linear(job, x, mask=lined_up(mask, x), ids=lined_up_ids(ids, x, plan))


def _unfolded_zeros(like: Array) -> Array:
    """Zeros that are no constant to XLA, since it folds no iota. Pallas has no barrier."""
    axes = [axis for axis, n in enumerate(like.shape) if isinstance(n, int) and n > 1]
    if axes:
        places = lax.broadcasted_iota(np.int32, like.shape, axes[0])
        return jnp.minimum(places, 0).astype(like.dtype)
    # This suits any array, but costs a GPU a kernel.
    return lax.broadcasted_iota(np.int32, (1, 2), 1).astype(like.dtype).min()


def _whole_means(sums: Array, cells: int | Table) -> Array:
    """True division. XLA would multiply by a reciprocal, which rounds twice.

    It does so for a constant divisor, and before JAX 0.12 for any real one that is broadcast, as
    under `vmap`: those versions divide complex numbers. `tests/test_upstream_bugs.py` shows both.
    """
    divisor = counts.as_real(cells, sums.dtype)
    if counts.has_exact_reciprocal(cells):
        return sums / divisor
    divisor = _unfolded_zeros(sums) + divisor
    if not BROADCAST_DIVISOR_IS_INVERTED:
        return sums / divisor
    return (sums.astype(np.complex64) / divisor.astype(np.complex64)).real


def _averages_plainly(x: Array, dtype: DType, plan: Plan) -> bool:
    if dtype.itemsize > 4 and BROADCAST_DIVISOR_IS_INVERTED:
        return False  # a TPU has no complex128
    is_exact = _dtypes.is_float(dtype) and not counts.rounds_sums(x.dtype, dtype, plan)
    return is_exact and _sums_plainly(plan)


@operator(arrays=2)
def average(
    name: str,
    x: Array,
    mask: Array | None,
    plan: Plan,
    count_include_pad: bool,
    divisor: int | None,
) -> Array:
    dtype = _dtypes.mean_dtype(x.dtype)
    if has_boundary(plan):
        means = average(name, *extended(name, x, mask, plan), count_include_pad, divisor)
        return means.astype(dtype)
    # Real cells are counted to leave the padding out, or to add it to a mask's count.
    if divisor is None and count_include_pad == (mask is not None):
        limits.check_counts(plan)
    if mask is not None or not _averages_plainly(x, dtype, plan):
        job = Average(name, plan, dtype, count_include_pad, divisor)
        return pools.linear(job, x, mask=lined_up(mask, x))

    def run(x: Array) -> Array:
        sums = _whole_sums(_dtypes.summands(x, None, dtype), plan)
        cells = divisor or counts.unmasked_divisors(plan, x.ndim, count_include_pad, sums.dtype)
        return _whole_means(sums, cells).astype(dtype)

    return keeping_sharding(run, pooled_shape(x.shape, plan), x, counts_cells=True)
