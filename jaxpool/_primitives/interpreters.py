"""Rules for JAX's experimental interpreters, which read a job's kernel in place of its equation."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, cast

from jax import Array, lax

from jaxpool._backends.routes import without_barriers
from jaxpool._primitives.pools import linear_p, statistic_p


def _kernel(x: Array, *operands: Array, **params: Any) -> list[Array]:
    return without_barriers(params["job"], x, **params["names"].unflatten(operands))


def _jet_rule(primals: Sequence[Array], series: Sequence[Sequence[Array]], **params: Any) -> Any:
    # A kernel's operands must pass a barrier, for which `jet` has no rule.
    primals = lax.optimization_barrier(primals)
    return jet.jet(functools.partial(_kernel, **params), primals, series, factorial_scaled=False)


with contextlib.suppress(ImportError):  # JAX may drop an experimental module
    from jax.experimental import jet

    jet.jet_rules[linear_p] = jet.jet_rules[statistic_p] = cast(Any, _jet_rule)


def teach_sparsify() -> None:
    """Lets `sparsify` read an average. This is put off, since its module is slow to import."""
    with contextlib.suppress(ImportError):
        from jax.experimental.sparse import transform

        read = transform.sparsify_raw(_kernel)
        transform.sparse_rules_bcoo[linear_p] = lambda *values, **params: read(*values, **params)[0]
