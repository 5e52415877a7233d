"""The bugs of JAX and XLA that only some supported versions have.

Each constant is true where its bug is present. Nothing else in the package reads JAX's version.
When the oldest supported version is free of a bug, delete its constant and the code that reads it.
"""

import jax

_BEFORE_0_11 = jax.__version_info__ < (0, 11)
_BEFORE_0_12 = jax.__version_info__ < (0, 12)

# On a CPU, XLA hands a large maximum, or one whose windows do not overlap, to a library that
# drops NaN. Overlapping windows are at risk too, if sharding leaves each device one of them.
MAXIMUM_DROPS_NAN = _BEFORE_0_12

# XLA turns a division by a broadcast array into a product with its reciprocal, which rounds twice.
BROADCAST_DIVISOR_IS_INVERTED = _BEFORE_0_12

# XLA shifts the first shard of a select-and-scatter if the first window holds two strides of cells.
SELECT_AND_SCATTER_SHIFTS_A_SHARD = _BEFORE_0_12

# XLA gathers a sharded array onto every device before it applies a layout constraint.
LAYOUT_CONSTRAINT_GATHERS = _BEFORE_0_11

# On a CPU, XLA adds the products in a long sum one by one, which loses digits.
ADDS_PRODUCTS_ONE_BY_ONE = _BEFORE_0_11

# An eager `scan` gives the wrong mesh to a constant residual that was made under `auto_axes`.
SCAN_MISTYPES_CONSTANT_RESIDUALS = _BEFORE_0_12

# On a CPU, XLA materializes an array that passes an `optimization_barrier`. JAX 0.10 fuses it.
BARRIER_FORCES_A_COPY = not _BEFORE_0_11
