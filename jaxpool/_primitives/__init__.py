"""The primitives, with their types, derivatives, batching and lowering.

A call traces to one equation, whose parameter is a job. Its kernel is chosen, and traced, only when
the program is lowered, so JAX never transposes or batches a kernel.
"""
