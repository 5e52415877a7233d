"""Type aliases: first those of the public signatures, and then internal ones."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import jax
import numpy as np
import numpy.typing as npt

HostArray: TypeAlias = npt.NDArray[Any]
Input: TypeAlias = jax.Array | HostArray
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
ExplicitPadding: TypeAlias = SupportsIndex | Sequence[SupportsIndex | Sequence[SupportsIndex]]
Padding: TypeAlias = str | ExplicitPadding
OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None] | None
KernelSize: TypeAlias = OutputSize  # None is a whole axis
Ratio: TypeAlias = float | Sequence[float]
Boundary: TypeAlias = str | Sequence[str | None] | None
Weights: TypeAlias = Input | float
Boxes: TypeAlias = Input | Sequence[Input]
WithIndices: TypeAlias = tuple[jax.Array, jax.Array]

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Fill: TypeAlias = float | HostArray  # the number that stands in for padding and masked cells
# An array that follows from the plan alone. A small one is NumPy's; the program computes others.
Table: TypeAlias = jax.Array | HostArray
