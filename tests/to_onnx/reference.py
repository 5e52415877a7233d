"""ONNX's reference evaluator, mended where it breaks the specification.

`test_reference.py` shows each of its faults without jaxpool.
"""

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_max_pool


class MaxPool(op_max_pool.MaxPool):
    """Always takes the evaluator's loop for strided windows, since its other one is wrong."""

    def _run(self, x, **attributes):
        return self._max_pool(x, **attributes)


class MaxRoiPool(OpRun):
    """The evaluator lacks this node. jaxpool asks only for one bin, with whole corners."""

    def _run(self, x, boxes, pooled_shape, spatial_scale):
        assert (list(pooled_shape), spatial_scale) == ([1, 1], 1)
        y = np.zeros((len(boxes), x.shape[1], 1, 1), x.dtype)
        for row, (image, left, top, right, bottom) in zip(y, boxes.astype(int), strict=True):
            cells = x[image, :, max(top, 0) : bottom + 1, max(left, 0) : right + 1]
            if cells.size:
                row[:] = cells.max((1, 2), keepdims=True)
        return (y,)


def evaluator(model):
    return ReferenceEvaluator(model, new_ops=[MaxPool, MaxRoiPool])
