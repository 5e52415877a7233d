"""Read the answers under `recordings/`, and compare ours with them."""

import json
from pathlib import Path

import numpy as np


def load(name):
    """Returns a recording's inputs, as float32 arrays, and its answers, each a list of arrays."""
    recording = json.loads((Path(__file__).parent / "recordings" / f"{name}.json").read_text())
    inputs = {key: np.array(rows, np.float32) for key, rows in recording["inputs"].items()}
    answers = {key: [np.array(rows) for rows in each] for key, each in recording["answers"].items()}
    return inputs, answers


def assert_same(ours, theirs):
    """Compares an array, or a tuple of them, with a recorded answer, shapes included."""
    for got, want in zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-6)
