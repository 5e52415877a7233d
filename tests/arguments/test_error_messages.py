"""Whatever is passed for any argument, an error is our own, names the argument, and is short."""

import functools
import inspect
import re
import traceback
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.support.operators import RECORDS, X, function
from tests.support.refusals import VALID, call, refused

CALLS = VALID | {
    **{name: RECORDS[name].valid for name in ("masked_fill", "multiscale_roi_align")},
    "fractional_max_pool3d": {"input": X, "kernel_size": 1, "output_ratio": 0.5, "key": None},
}
# As in PyTorch.
IGNORED = {("max_pool2d_with_indices", "return_indices"), ("fractional_max_pool2d", "output_ratio")}
VAST = 10**5000  # Python refuses to print it


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@functools.cache
def odd_values():
    loop = []
    loop.append(loop)
    return [
        *(X, jnp.asarray(X), X.astype(np.int32), X > 0, X.ravel(), np.arange(5000), X[:0]),
        *(jax.random.key(0), jax.random.split(jax.random.key(0)), np.array(["a", "b"])),
        *(np.array([None, 1]), np.datetime64(1, "s"), np.timedelta64(2, "s"), np.zeros(2, "i4,i4")),
        *(np.ma.ones(X.shape), X.astype(">f4"), X.astype(np.longdouble), np.ones((1,) * 40)),
        *("{0}" * 3000, "\n" * 50, b"ab", {1: 2}, {1, 2}, object(), print, slice(2), ...),
        *(10**400, -(10**400), VAST, -VAST, (VAST, VAST), [(VAST, -VAST)], 1j, np.nan, 1e30),
        *(
            None,
            (),
            [None],
            (X, X),
            X.tolist(),
            list(range(5000)),
            range(10**30),
            nested(400),
            loop,
        ),
    ]


def arguments_of(name):
    return [(name, argument) for argument in inspect.signature(function(name)).parameters]


def complaint(error, argument):
    """Returns what is wrong with the error that a bad `argument` caused, or None."""
    last = traceback.extract_tb(error.__traceback__, -1)[0]
    is_ours = Path(jaxpool.__file__).parent in Path(last.filename).parents
    if not (is_ours and type(error) in (TypeError, ValueError) and last.line.startswith("raise")):
        return f"not our own: {type(error).__name__} in {last.name}"
    message = str(error)
    if len(message) > 500 or "\n" in message:
        return f"{len(message)} characters"
    return None if re.search(rf"\b{argument}\b", message) else message


@pytest.mark.parametrize(("name", "argument"), [a for name in CALLS for a in arguments_of(name)])
def test_any_value_for_any_argument(name, argument):
    valid, values, refusals = CALLS[name], odd_values(), {}
    if "key" in valid or argument == "key":
        valid = valid | {"samples": None, "key": jax.random.key(0)}

    def try_each():
        for number, value in enumerate(values):
            try:
                function(name)(**valid | {argument: value})
            except Exception as error:
                refusals[number] = complaint(error, argument)

    with warnings.catch_warnings(action="error"):
        jax.eval_shape(try_each)  # so that a value that is accepted compiles nothing
    assert refusals or (name, argument) in IGNORED
    assert not {number: problem for number, problem in refusals.items() if problem}


@pytest.mark.parametrize("batch", [1, 2, 64])
def test_an_image_as_the_kernel_size_is_described_and_not_printed(batch):
    x = jnp.ones((batch, 3, 8, 8))
    with refused(TypeError, "kernel_size", x.shape, "float32"):
        jaxpool.max_pool2d(x, x)


def test_weights_as_a_mask_are_not_told_to_become_a_plain_mean():
    with refused(TypeError, "where", "weighted", "weights"):
        call("avg_pool", where=X / 2)
