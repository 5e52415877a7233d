"""The primitives, with their types, derivatives, batching and lowering.

A job traces to one equation, which has it as a parameter. A back end's kernel is chosen and traced
only when the program is lowered, so JAX never transposes or batches it.
"""
