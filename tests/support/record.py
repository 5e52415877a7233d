"""What the tests know of a public function. `operators.py` has a `Record` for each."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

# Parts of signatures, and of valid calls.
WINDOW = "kernel_size, stride=None, padding=0"
X = np.ones((2, 3, 6, 8), np.float32)
INDICES = np.zeros(X.shape, np.int32)


@dataclass(frozen=True)
class Record:
    # The parameters that every release keeps, without annotations.
    signature: str
    # The arguments of a valid call, with the input first. The tests of errors replace each in turn.
    valid: dict
    _: KW_ONLY
    # Small calls by name, which meet every transformation, sharding and export. `example(lib, x)`
    # calls `lib`, which is jaxpool or the oracle, and returns one array. It pools axes 2 and 3 of
    # a 4-D float array, which are at least 4 long. There may be none if another function's
    # examples run the same kernels.
    examples: dict[str, Callable]
    # `draw(name, rng)` returns a random `Case` for the hunt, which picks operators by `weight`.
    draw: Callable | None
    weight: float = 1
    # Each result is a copy of a cell, so it keeps the dtype and must equal the oracle's exactly.
    copies: bool = False
    # It picks cells by their order, so it must not tell apart cells that round to one value.
    compares: bool = False
    # Its slopes vary with the input, so derivatives are checked only on tame data.
    is_curved: bool = False
    # It adds up a window's cells, so the hunt also draws windows long enough to lose digits.
    adds_up: bool = False
    # It can be written as ONNX. Otherwise `to_onnx/` must test its refusal.
    exports_to_onnx: bool = True
