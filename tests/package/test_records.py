"""Each public function has a whole record, so that no general test passes it over."""

import jax
import pytest

import jaxpool
from tests.support import oracle
from tests.support.operators import OPERATORS, RECORDS, takes
from tests.support.refusals import call

PUBLIC = [*jaxpool.__all__, *(f"flax.{name}" for name in jaxpool.flax.__all__)]


def test_the_public_functions_are_exactly_those_with_a_record():
    assert sorted(PUBLIC) == sorted([*RECORDS, "Layer"]), "see tests/support/operators.py"


def test_every_operator_has_an_oracle_and_is_hunted():
    for name in RECORDS:
        if takes(name, "x") or takes(name, "boxes"):
            assert hasattr(oracle, name), name
            assert RECORDS[name].draw, name


def test_no_two_examples_have_one_name():
    assert len(OPERATORS) == sum(len(record.examples) for record in RECORDS.values())


@pytest.mark.parametrize("name", RECORDS)
def test_the_valid_call_is_valid(name):
    assert jax.tree.leaves(jax.eval_shape(lambda: call(name)))
