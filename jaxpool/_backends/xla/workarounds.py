"""Works around the faults of XLA that would make a kernel's result wrong.

`tests/test_upstream_bugs.py` shows each bug without jaxpool. A workaround that is a detail of one
function is explained there instead, in a comment that starts with "A bug in XLA".
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array, lax

from jaxpool._backends.xla.fusion import Arrays, loop_barrier, plain_barrier
from jaxpool._division import exact_quotients
from jaxpool._dtypes import is_float
from jaxpool._reductions import Reduction, may_span_devices
from jaxpool._types import DType, Table
from jaxpool._versions import MAXIMUM_DROPS_NAN


class Target(NamedTuple):
    """What the workarounds need to know of the platform that a kernel is traced for."""

    is_cpu: bool = False
    has_float64: bool = True


target = jax.make_user_context(Target())  # `routes.py` sets it while a kernel is traced


def barrier(x: Arrays) -> Arrays:
    """Materializes `x` where a result depends on that, whatever the tuning.

    XLA may round a value differently each time that it recomputes it. Before JAX 0.12, a CPU also
    saturates an 8-bit subtraction that is fused with a reduction, so offsets pass through here.
    """
    return loop_barrier(x) if target.value.is_cpu else plain_barrier(x)


def before_long_sum(products: Array) -> Array:
    """Keeps a CPU from fusing `products` into a sum, which JAX 0.10 would add one by one."""
    return loop_barrier(products) if target.value.is_cpu else products


def unfolded(x: Array) -> Array:
    """Hides `x` from constant folding. Bitcast only such arrays, or what is computed from them.

    XLA may give a folded constant any layout, but folds a bitcast as if the layout were row-major,
    which shuffles the cells.
    """
    return plain_barrier(x)


def shardable(x: Array) -> Array:
    """Returns a copy of `x` that XLA is free to shard like its users.

    XLA computes a negative or interior pad wrongly if its operand is replicated and its result is
    sharded. Put this between a caller's array and such a pad.
    """
    flip = lax.bitwise_not if x.dtype == bool else lax.neg
    return flip(flip(x))


def divide(sums: Array, divisors: Table) -> Array:
    """Divides with one rounding on a CPU. An accelerator's division is approximate anyway."""
    return exact_quotients(sums, divisors) if target.value.is_cpu else sums / divisors


def window_combiner(reduction: Reduction, dtype: DType) -> Callable[[Array, Array], Array]:
    """Returns the function for `lax.reduce_window` to combine cells with, so that it keeps NaN.

    Where XLA would hand a maximum to a library that drops NaN, it is spelled as a negated minimum,
    which LLVM recognises and XLA does not.
    """
    drops_nan = MAXIMUM_DROPS_NAN and target.value.is_cpu and is_float(dtype)
    if reduction is Reduction.SUM or not drops_nan:
        return reduction.combine
    return lambda a, b: -(lax.min if reduction is Reduction.MAX else lax.max)(-a, -b)


def scatter_drops_nan() -> bool:
    """Whether a scattered maximum may drop NaN, as it does across devices, or if it is atomic."""
    return bool(may_span_devices.value or not target.value.is_cpu)
