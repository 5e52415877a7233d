"""Kernels written in `jax.lax`, which run on any platform. A `Tuning` adapts them to one."""
