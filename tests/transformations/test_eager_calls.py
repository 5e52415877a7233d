"""An eager call is right, compiles nothing when repeated, and is checked every time."""

from collections import deque, namedtuple

import jax
import numpy as np
import pytest

import jaxpool
import jaxpool.flax
from tests.support import sampling
from tests.support.agreement import assert_close, assert_equal
from tests.support.operators import OPERATORS, REFERENCES
from tests.support.steps import assert_answers, with_gradient

pytestmark = pytest.mark.usefixtures("unoptimized")

X, V = (sampling.distinct(sampling.generator(seed), (1, 2, 4, 6)) for seed in (0, 2))
Pair = namedtuple("Pair", ["rows", "columns"])


@pytest.fixture
def compilations():
    """Yields a list that grows whenever JAX lowers or compiles a program."""
    events = []

    def record(event, duration, **details):
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record)
    jax.jit(lambda x: x)(X)
    assert events, "JAX no longer reports compilations under these names"
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_value_and_a_gradient_are_right_and_compile_once(name, compilations):
    step, answer = with_gradient(OPERATORS[name]), REFERENCES[name](X)
    results = step(X)
    assert_answers(results, answer)
    compilations.clear()
    jax.tree.map(assert_equal, step(X.copy()), results)
    assert not compilations


@pytest.mark.parametrize("name", ["max", "avg", "unpool", "lp", "roi_pool"])
def test_each_primitive_has_an_eager_jvp(name):
    assert_close(jax.jvp(OPERATORS[name], (X,), (V,))[1], REFERENCES[name](X).jvp(V))


CALLS = {
    "lists": lambda x: jaxpool.max_pool(x, [2, 2], [1, 2], [[0, 1], [1, 0]], axes=[2, 3]),
    "torch_name": lambda x: jaxpool.lp_pool2d(x, 2.0, [2, 2]),
    "flax_name": lambda x: jaxpool.flax.avg_pool(x, [2, 2], padding="SAME"),
    "key": lambda x: jaxpool.fractional_max_pool2d(x, 2, 3, key=jax.random.key(0)),
    "masked_fill": lambda x: jaxpool.masked_fill(x, x > 0, 0.5),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_compiles_nothing(name, compilations):
    CALLS[name](X)
    compilations.clear()
    CALLS[name](X + 1)
    assert not compilations


def test_every_spelling_of_a_window_shares_one_program(compilations):
    two = np.int64(2)
    jaxpool.max_pool(X, 2, axes=(2, 3))
    compilations.clear()
    jaxpool.max_pool(X, [2, 2], [2], [0, (0, 0)], axes=[-2, -1], dilation=[1])
    jaxpool.max_pool(X, two, (two, np.uint8(2)), np.int32(0), axes=(two, np.int8(3)))
    jaxpool.max_pool(X, (2,), (), "valid", axes=(2, 3))
    assert not compilations


@pytest.mark.parametrize(
    ("argument", "valid", "invalid"),
    [
        ("kernel_size", 2, 2.0),
        ("kernel_size", (2, 2), (2, 2.0)),
        ("kernel_size", Pair(2, 2), Pair(2.0, 2.0)),
        ("kernel_size", deque([2, 2]), deque([2.0, 2.0])),
        ("stride", 1, True),
        ("stride", [1, 2], [True, 2]),
        ("padding", 0, False),
        ("padding", ((1, 1), (1, 1)), ((1, 1), (1, 1.0))),
        ("dilation", 1, 1.0),
        ("axes", (1, 2), (True, 2)),
        ("divisor_override", 1, True),
    ],
)
def test_an_equal_value_of_the_wrong_type_is_still_refused(argument, valid, invalid):
    def pool(value):
        return jaxpool.avg_pool(X, **{"kernel_size": 2, "axes": (2, 3), argument: value})

    jax.eval_shape(lambda: pool(valid))
    with pytest.raises(TypeError, match=argument):
        pool(invalid)


def test_a_list_that_changes_between_calls_is_read_again():
    kernel_size = [2, 2]
    assert jaxpool.max_pool2d(X, kernel_size).shape == (1, 2, 2, 3)
    kernel_size[1] = 3
    assert jaxpool.max_pool2d(X, kernel_size).shape == (1, 2, 2, 2)
