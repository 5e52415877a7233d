"""The types in the public signatures."""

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
Boundary: TypeAlias = str | Sequence[str | None] | None
Boxes: TypeAlias = Input | Sequence[Input]
WithIndices: TypeAlias = tuple[jax.Array, jax.Array]

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Fill: TypeAlias = float | HostArray  # one number, for cells that are not there
# Numbers known from the plan alone: in NumPy if they are few, or else computed by the program.
Table: TypeAlias = jax.Array | HostArray
