"""The picks of a `Quantile`, as a call to the library."""

import dataclasses
import math

import jax
import numpy as np

from jaxpool._backends.xla.quantiles.formula import Picks
from jaxpool._backends.xla.quantiles.long import LongQuantiles
from jaxpool._geometry.windows import resized

_ROUNDINGS = ("floor", "ceil", "round")  # as the library numbers them


@dataclasses.dataclass(frozen=True)
class NativeQuantiles(LongQuantiles):
    instruction_set: int

    def picks(self) -> Picks:
        cells = [self.rows(a, self.x.shape) for a in (self.keys, self.mask) if a is not None]
        planes, windows = cells[0].shape[:-1], math.prod(each.outputs for each in self.windows)
        picks, per_pick = self.pick_count, (*planes, len(self.job.q) * windows)
        dtypes = [self.keys.dtype] * picks + [np.dtype(np.uint32)] * picks * self.is_differentiated
        types = [jax.ShapeDtypeStruct(per_pick, dtype) for dtype in dtypes]
        types.insert(0, jax.ShapeDtypeStruct((*planes, windows), np.int32))
        counts, *results = jax.ffi.ffi_call("jaxpool_quantiles", types)(
            *cells,
            instruction_set=np.int64(self.instruction_set),
            windows=np.array([window[1:7] for window in self.windows], np.int64).ravel(),
            q=np.array(self.job.q),
            rounding=np.int64(_ROUNDINGS.index(self.job.roundings[0])),
            picks=np.int64(picks),
            has_nan=self.may_hold_nan,
        )
        results = [self.from_rows(rows, self.pooled_shape) for rows in results]
        counts = self.from_rows(counts, resized(self.pooled_shape, {self.job.q_axis: 1}))
        return Picks(results[:picks], results[picks:], self.common_count or counts)
