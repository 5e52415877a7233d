"""The kernel of `Average`: a sum, divided by a count, and rounded once."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpool import _dtypes
from jaxpool._backends.xla.sums import present_cells, total, weighed, window_sums
from jaxpool._backends.xla.tuning import Tuning
from jaxpool._backends.xla.workarounds import divide, unfolded
from jaxpool._dtypes import summands
from jaxpool._geometry import counts
from jaxpool._geometry.bins import is_global, resolve
from jaxpool._geometry.counts import as_real
from jaxpool._jobs import Average, Sum
from jaxpool._types import DType, Table


def _counts(tuning: Tuning, job: Average, ndim: int, mask: Array | None) -> int | Table:
    plan, real = job.plan, np.finfo(_dtypes.accumulator(job.dtype)).dtype
    if job.divisor or mask is None:
        return job.divisor or counts.unmasked_divisors(plan, ndim, job.count_include_pad, real)
    cells = window_sums(tuning, present_cells(mask, plan, real), plan)
    if job.count_include_pad:
        declared = as_real(counts.declared_cells(plan, ndim, real), real)
        cells += declared - as_real(counts.real_cells(plan, ndim, real), real)
    return jnp.maximum(cells, 1)


def divided(sums: Array, cells: int | Table, *, rounds_once: bool) -> Array:
    """Divides `sums` by their counts. Most gradients skip `rounds_once`, which is slower."""
    if sums.dtype.kind == "c":
        parts = sums.real, sums.imag
        return lax.complex(*(divided(part, cells, rounds_once=rounds_once) for part in parts))
    divisors = as_real(cells, sums.dtype)
    needs_care = rounds_once and not counts.has_exact_reciprocal(cells)
    return divide(sums, divisors) if needs_care else sums / divisors


def _as_integers(x: Array, integer: DType) -> tuple[Array, Array]:
    """Returns `mantissa` and `shift`, such that a normal `x` is `mantissa * 2**shift`."""
    info = np.finfo(x.dtype)
    lead = 2**info.nmant
    bits = lax.bitcast_convert_type(abs(x), integer)
    mantissa = (bits & (lead - 1)) | lead
    shift = (bits >> info.nmant) + (info.minexp - 1 - info.nmant)
    return jnp.where(x < 0, -mantissa, mantissa), shift


def _nearest(means: Array, low_bits: Array, divisors: Array, is_in_range: Array) -> Array:
    """Rounds `means`, which are within a few ulps of `sums / divisors`, to the nearest float.

    The remainder `sums - means * divisors` is small, so it is exact in integers that wrap around.
    It thus needs only the `low_bits` of the sums.
    """
    real, integer = means.dtype, low_bits.dtype
    is_whole = abs(divisors) < 2.0 ** _digits(real)
    mantissa, shift = _as_integers(means, integer)
    up, down = jnp.maximum(shift, 0), jnp.maximum(-shift, 0)
    per_ulp = jnp.where(is_whole, divisors, 1).astype(integer) << up
    remainder = (low_bits << down) - mantissa * per_ulp
    # The rounding changes only at quarters of an ulp. Find the nearest, and the mean's side of it.
    quarters = jnp.round(4 * remainder.astype(real) / per_ulp.astype(real)).astype(integer)
    side = jnp.sign(4 * remainder - quarters * per_ulp) * jnp.sign(per_ulp)
    ulps = (2 * quarters + side).astype(real) / 8
    corrected = means + ulps * (means / mantissa.astype(real))
    is_exact = is_in_range & is_whole & (shift < 8 * integer.itemsize - 2)
    return jnp.where(is_exact, corrected, means)


def _integer_means(
    tuning: Tuning, job: Sum, x: Array, add_up: Callable[[DType], Array], cells: int | Table
) -> Array:
    """Averages integers whose sums a float would round, and an integer might not hold."""
    real = job.dtype
    integer, bits, digits = np.dtype(f"i{real.itemsize}"), 8 * real.itemsize, _digits(real)
    low_bits = tuning.materialize(add_up(integer))
    sums = low_bits.astype(real)
    if counts.largest_sum(x.dtype, job.plan) >= 2 ** (bits - 1):
        # A sum in floats is near enough to tell how often the integers have wrapped around.
        sums += jnp.round((tuning.materialize(add_up(real)) - sums) * 2.0**-bits) * 2.0**bits
    divisors = jnp.asarray(as_real(cells, real))
    # `_nearest` bitcasts the means, and XLA would merge this division with one in there.
    rough = unfolded(sums / divisors)
    return _nearest(rough, low_bits, divisors, abs(sums) < 2.0 ** (digits + bits - 4))


def _digits(dtype: DType) -> int:
    return int(np.finfo(dtype).nmant) + 1


def means(
    tuning: Tuning, job: Sum, x: Array, add_up: Callable[[DType], Array], cells: int | Table
) -> Array:
    """Returns the means of `x`, given their counts, and a function that sums `x` in any dtype."""
    if counts.rounds_sums(x.dtype, job.dtype, job.plan):
        return _integer_means(tuning, job, x, add_up, cells)
    return divided(add_up(job.dtype), cells, rounds_once=True).astype(job.dtype)


def average(
    tuning: Tuning,
    job: Average,
    x: Array,
    mask: Array | None = None,
    weights: Array | None = None,
    divisors: Array | None = None,
) -> Array:
    cells = _counts(tuning, job, x.ndim, mask) if divisors is None else divisors
    if job.transposed:
        # The gradient of whole axes rounds once, as it does where that average is plain JAX.
        rounds_once = mask is None and is_global(resolve(job.plan))
        if _dtypes.is_float(x.dtype) and not rounds_once:
            real = _dtypes.accumulator(x.dtype)
            return total(tuning, job, x, mask, weights, as_real(cells, real))
        contributions = divided(summands(x, None, job.dtype), cells, rounds_once=rounds_once)
        return total(tuning, job, contributions, mask, weights)

    def add_up(dtype: DType) -> Array:
        return window_sums(tuning, weighed(job, x, mask, weights, dtype), job.plan)

    return means(tuning, job, x, add_up, cells)
