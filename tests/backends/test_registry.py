"""A job runs, differentiates and exports only as its own registration says."""

import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest

from jaxpool import _jobs
from jaxpool._geometry.windows import Window
from jaxpool._primitives import pools
from jaxpool._registry import REGISTRATIONS

X = np.arange(4, dtype=np.float32)
PAIRS = (Window(axis=0, length=4, outputs=2, size=2, stride=2),)


class WeightedSum(_jobs.Sum):
    pass


class Entropy(_jobs.Statistic):
    pass


@pytest.mark.parametrize("job", [WeightedSum("new", PAIRS, X.dtype), Entropy("new", PAIRS)])
def test_a_subclass_does_not_inherit_a_registration(job):
    with pytest.raises(NotImplementedError, match=f"{type(job).__name__} of new is not registered"):
        pools.bind(job, X)


def test_every_job_is_registered_unless_it_is_only_a_base_class():
    jobs = [each for each in vars(_jobs).values() if dataclasses.is_dataclass(each)]
    unregistered = {job.__name__ for job in jobs if job not in REGISTRATIONS}
    bases = {"Job", "_Indexed", "Linear", "Statistic", "Power", "Regions"}
    assert unregistered == bases


@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
def test_a_tangent_with_no_rule_is_an_error_and_not_a_gradient_of_zero(differentiate):
    def kernel(tuning, job, x, gains):
        return REGISTRATIONS[_jobs.Sum].kernel(tuning, job, x * gains)

    def total(x, gains):
        return pools.linear(WeightedSum("new", PAIRS, X.dtype), x, gains=gains).sum()

    registration = REGISTRATIONS[_jobs.Sum]._replace(kernel=kernel)
    with mock.patch.dict(REGISTRATIONS, {WeightedSum: registration}):
        assert jax.jit(total)(X, X) == 14
        assert jax.eval_shape(differentiate(total, 0), X, X).shape == X.shape
        with pytest.raises(NotImplementedError, match="no derivative in its operand gains"):
            jax.eval_shape(differentiate(total, 1), X, X)
