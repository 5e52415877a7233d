"""What the package needs of `jax.core`, which changes between releases. Its only importer."""

from jax.core import ShapedArray, Tracer, max_dim, min_dim

__all__ = ["ShapedArray", "Tracer", "max_dim", "min_dim"]
