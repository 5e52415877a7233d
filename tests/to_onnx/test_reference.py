"""The faults of `onnx.reference`, each shown by one node that ONNX Runtime gets right.

When one of the expected failures passes, its mend in `reference.py` or its note in
`docs/models.md` can go.
"""

import numpy as np
import pytest

from tests.to_onnx.runtime import onnx, run

X = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
WITH_NAN = np.where(X == 1, np.nan, X)
FAULTS = {
    "order of pads": ("MaxPool", [X], 1, {"kernel_shape": [2, 2], "pads": [0, 1, 0, 0]}),
    "pads on one axis": ("MaxPool", [X[0]], 1, {"kernel_shape": [2], "pads": [1, 1]}),
    "indices": ("MaxPool", [X], 2, {"kernel_shape": [2, 2]}),
    "NaN in a mean": ("AveragePool", [WITH_NAN], 1, {"kernel_shape": [2, 2]}),
    "NaN in a norm": ("LpPool", [WITH_NAN], 1, {"kernel_shape": [2, 2]}),
    "missing": ("MaxRoiPool", [X, np.float32([[0, 0, 0, 1, 1]])], 1, {"pooled_shape": [1, 1]}),
}


def _model(op, arrays, results, attributes):
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, array.shape)
        for i, array in enumerate(arrays)
    ]
    outputs = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(results)]
    node = helper.make_node(op, [x.name for x in inputs], [y.name for y in outputs], **attributes)
    graph = helper.make_graph([node], op, inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.mark.xfail(
    raises=(AssertionError, IndexError, NotImplementedError, ValueError),
    strict=onnx.__version__.startswith("1.24."),
)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_reference_agrees_with_onnx_runtime(fault):
    model, arrays = _model(*FAULTS[fault]), FAULTS[fault][1]
    expected = run(model, arrays)
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    np.testing.assert_equal(onnx.reference.ReferenceEvaluator(model).run(None, feeds), expected)
