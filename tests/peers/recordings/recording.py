"""The inputs and the file format that the recording scripts share."""

import json
import math
from pathlib import Path

import numpy as np


def distinct(*shape):
    """Returns shuffled negative whole numbers, so nothing ties and zero padding would win."""
    order = np.random.default_rng(0).permutation(math.prod(shape))
    return (-1 - order).reshape(shape).astype(np.float32)


def tied(*shape):
    """Returns only -1 and -2, so that nearly every window holds a tie."""
    return np.random.default_rng(0).integers(-2, 0, shape).astype(np.float32)


def _plain(array):
    """Returns nested lists, with each float in the fewest digits that give the same float32."""
    array = np.asarray(array)
    if array.ndim:
        return [_plain(row) for row in array]
    number = float(str(array))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def save(name, versions, inputs, answers):
    """Writes `<name>.json` beside this file, one input or answer a line."""
    sections = {
        "versions": versions,
        "inputs": {key: _plain(array) for key, array in inputs.items()},
        "answers": {
            key: [_plain(array) for array in (each if isinstance(each, tuple | list) else [each])]
            for key, each in answers.items()
        },
    }
    blocks = []
    for title, entries in sections.items():
        lines = (f'"{k}": {json.dumps(v, separators=(",", ":"))}' for k, v in entries.items())
        blocks.append(f'  "{title}": {{\n    ' + ",\n    ".join(lines) + "\n  }")
    Path(__file__).with_name(f"{name}.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n")
