"""Kernels in `jax.lax`, for any platform. A `Tuning` suits them to one."""
