"""The records of the functions that have PyTorch's and Flax's names."""

from dataclasses import replace

import numpy as np

from tests.hunt import calls
from tests.support.record import INDICES, WINDOW, Record, X


def _torch_records(rank):
    """Returns the records of PyTorch's names, most of which only rename the arguments above."""

    def record(parameters, valid, draw=None, **more):
        signature = f"input, {parameters}, channels_last=False"
        return Record(signature, {"input": X} | valid, examples={}, draw=draw, **more)

    window, bins = {"kernel_size": 2}, {"output_size": 2}
    max_pool = record(f"{WINDOW}, dilation=1, ceil_mode=False, return_indices=False, *", window)
    divisor = "divisor_override=None, " * (rank > 1)
    records = {
        f"max_pool{rank}d": max_pool,
        f"max_pool{rank}d_with_indices": max_pool,
        f"max_unpool{rank}d": record(
            f"indices, {WINDOW}, output_size=None, *",
            window | {"indices": INDICES},
        ),
        f"avg_pool{rank}d": record(
            f"{WINDOW}, ceil_mode=False, count_include_pad=True, {divisor}*", window
        ),
        f"lp_pool{rank}d": record(
            "norm_type, kernel_size, stride=None, ceil_mode=False, *",
            window | {"norm_type": 2},
            draw=calls.torch_lp_pool if rank < 3 else None,
            weight=0.25,
            is_curved=True,
        ),
        f"adaptive_avg_pool{rank}d": record("output_size, *", bins),
        f"adaptive_max_pool{rank}d": record("output_size, return_indices=False, *", bins),
    }
    if rank > 1:
        records[f"fractional_max_pool{rank}d"] = record(
            "kernel_size, output_size=None, output_ratio=None, return_indices=False, "
            "*, key=None, samples=None",
            window | bins | {"samples": np.full(rank, 0.5, np.float32)},
        )
    return records


_FLAX = Record(
    "inputs, window_shape, strides=None, padding='VALID'",
    {"inputs": X, "window_shape": (2, 2)},
    examples={},
    draw=None,
)
NAMED_FORMS = _torch_records(1) | _torch_records(2) | _torch_records(3)
NAMED_FORMS |= {
    "flax.max_pool": _FLAX,
    "flax.min_pool": _FLAX,
    "flax.avg_pool": replace(_FLAX, signature=f"{_FLAX.signature}, count_include_pad=True"),
}
