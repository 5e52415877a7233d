"""A short, seeded slice of the hunt, and proof that the hunt can find and report a fault."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest

import jaxpool
from tests.hunt.case import Case, Mapping, Sharding
from tests.hunt.check import check
from tests.hunt.draw import draw
from tests.hunt.search import failure_of, shrink

ROOT = Path(__file__).parents[2]
# Each version of JAX takes its own slice, so that CI covers two.
SEED = jax.__version_info__[1]
CASES = [draw(SEED, number) for number in range(25)]


@pytest.mark.parametrize(
    ("case", "route"),
    [(case, case.route) for case in CASES],
    ids=[f"{SEED}-{case.seed}-{case.operator}" for case in CASES],
)
def test_a_slice(case, route):
    print(case.as_program())  # pytest shows it if the case fails
    check(case)


def test_arithmetic_long_exports_and_ids_sharded_on_their_own_are_hunted():
    cases = [draw(0, number) for number in range(300)]
    assert {case.source[0] for case in cases if case.source} >= {"product", "saturation"}
    long = {case.operator for case in cases if case.symbolic and max(case.shape) >= 10_000}
    assert long > {"segment_avg_pool"}
    assert any(case.sharding and case.sharding.ids_like is not None for case in cases)


def test_a_seed_fixes_the_cases():
    assert [draw(SEED, case.seed) for case in CASES] == CASES
    assert draw(SEED + 1, 0) != CASES[0]


PLAIN = Case("max_pool", (4,), {"kernel_size": 2, "axes": (0,)})


def wrong_values(x, values, indices):
    return values + 1, indices


def wrong_indices(x, values, indices):
    return values, indices ^ 1


def wrong_derivatives(x, values, indices):
    return values + (x - jax.lax.stop_gradient(x))[::2], indices


def planted(fault):
    right = jaxpool.max_pool

    def max_pool(x, return_indices=False, **options):
        results = fault(x, *right(x, return_indices=True, **options))
        return results if return_indices else results[0]

    return mock.patch.object(jaxpool, "max_pool", max_pool)


@pytest.mark.parametrize(
    ("fault", "word"),
    [(wrong_values, "values"), (wrong_indices, "indices"), (wrong_derivatives, "VJP")],
)
def test_a_planted_fault_is_found(fault, word):
    with planted(fault):
        assert word in failure_of(PLAIN)


def test_shrinking_keeps_only_what_the_failure_needs():
    sharded = PLAIN._replace(sharding=Sharding("Auto", {0: 4}, "input"))
    case = sharded._replace(mapping=Mapping("vmap", 2, 0, True, True), route="tpu", dtype="int8")

    def attempt(case):
        return "AssertionError" if case.sharding else None

    assert shrink(case, "AssertionError", attempt)[0] == sharded


def run(*arguments):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_a_failure_prints_as_a_program_that_fails_in_the_same_way():
    case = PLAIN._replace(shape=(1,), sharding=Sharding("Auto", {0: 1}, "input"))
    result = run("-c", case.as_program())
    assert result.returncode == 1
    assert failure_of(case) in result.stderr


def test_the_command():
    result = run("-m", "tests.hunt", "--minutes", "0.001", "--seed", "3")
    assert (result.returncode, result.stdout) == (0, "# 1 cases from seed 3, of which 0 failed\n")
