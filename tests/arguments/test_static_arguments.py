"""Calls that differ in a static argument share no program, unless they give the same answer.

JAX's persistent cache knows a program only by its text. An argument that acts through anything
else, such as a callback, would let one call get the result of another.
"""

import inspect
import itertools
import re

import jax
import numpy as np
import pytest

from tests.support import sampling
from tests.support.agreement import assert_equal
from tests.support.meshes import mesh_for, put
from tests.support.operators import RECORDS, function, takes

# The values of the arguments that several functions have. A record's `varied` adds its own. Each
# call starts from the first value of every argument. A parameter with no values, unless it is
# among the arrays, fails the test.
CHOICES = {
    "kernel_size": [3, 2],
    "stride": [2, 3],
    "padding": [1, 0],
    "dilation": [1, 2],
    "ceil_mode": [False, True],
    "boundary": [None, "wrap", "edge"],
    "axes": [(3,), (2,)],
    "axis": [3, 2],
    "channels_last": [False, True],
    "output_size": [2, 3],
    "num_segments": [2, 3],
    "return_indices": [True, False],
    "index_axes": [None, (1, 2, 3)],
    "empty_value": [0, 1],
    "count_include_pad": [True, False],
    "divisor_override": [None, 5, 7],
    "spatial_scale": [1, 0.5],
    "sampling_ratio": [-1, 1, 2],
    "aligned": [False, True],
}
NAMES = [name for name in RECORDS if name != "output_shape"]


def arrays_for(name):
    rank = int(match[1]) if (match := re.search(r"(\d)d", name)) else 2
    rng, shape = sampling.generator(name), (2, *[6] * (rank + 1))
    x, mask = sampling.distinct(rng, shape), rng.random(shape) < 0.5
    return {
        **dict.fromkeys(["x", "input", "inputs"], x),
        **dict.fromkeys(["where", "mask"], mask),
        "features": [x, -x],
        "boxes": np.tile(np.float32([[0.5, 1, 4, 5], [2, 2, 3, 3]]), (2, 1, 1)),
        "indices": rng.integers(2, size=shape, dtype=np.int32),
        "segment_ids": np.int32([0, 1, 2, 0, 1, 2]),
        "lengths": np.int32([6, 7, 8, 9]),
        "samples": np.full((2, 1, 1, 1) if takes(name, "axes") else (2, 1, 1), 0.7, np.float32),
        "key": None,
    }


def as_the_cache_sees_it(lowered):
    """Returns the text without source locations and callbacks' addresses, as the cache does."""
    return re.sub(r'backend_config = "(\\.|[^"\\])*"', "", lowered.as_text(debug_info=False))


@pytest.mark.parametrize("is_sharded", [False, True], ids=["whole", "sharded"])
@pytest.mark.parametrize("name", NAMES)
def test_another_answer_has_another_program(name, is_sharded):
    parameters, known = inspect.signature(function(name)).parameters, arrays_for(name)
    varied = CHOICES | RECORDS[name].varied
    choices = {each: varied[each] for each in parameters if each not in known}
    first = {each: values[0] for each, values in choices.items()}
    arrays = {each: known[each] for each in parameters if each in known}
    if is_sharded:
        arrays = jax.tree.map(lambda a: put(a, mesh_for("auto", (2, 1)), jax.P("a")), arrays)

    def jitted(change):
        return jax.jit(lambda arrays: function(name)(**arrays, **first | change))

    changes = [{each: value} for each, values in choices.items() for value in values[1:]]
    calls = [jitted(change) for change in [{}, *changes]]
    programs = {call: as_the_cache_sees_it(call.lower(arrays)) for call in calls}
    for one, other in itertools.combinations(calls, 2):
        if programs[one] == programs[other]:
            jax.tree.map(assert_equal, one(arrays), other(arrays))
