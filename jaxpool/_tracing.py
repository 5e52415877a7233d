"""The only importer of `jax.core`, which changes between releases."""

from jax.core import ShapedArray, Tracer, max_dim, min_dim

__all__ = ["ShapedArray", "Tracer", "max_dim", "min_dim"]
