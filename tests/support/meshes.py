"""Shards arrays over a mesh of CPU devices, and finds the collectives that a call needs."""

import re

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.support.compiling import QUICKLY
from tests.support.steps import with_gradient

PLANES = P("a", "b")  # batch and channels


def mesh_for(mode, shape=(2, 2)):
    kind = AxisType.Auto if mode == "auto" else AxisType.Explicit
    devices = jax.devices("cpu")[: np.prod(shape)]
    return jax.make_mesh(shape, ("a", "b"), (kind, kind), devices=devices)


def put(array, mesh, spec):
    return jax.device_put(array, NamedSharding(mesh, spec))


def run(mesh, function, *arguments):
    """Returns a step's results and its collectives. Each argument is an array and its spec."""
    arrays = [put(array, mesh, spec) for array, spec in arguments]
    lowered = jax.jit(with_gradient(function)).lower(*arrays)
    # JAX's persistent cache knows a program only by its text. A static argument that acted through
    # a Python callback would let one call get the result of another.
    assert not re.search(r"custom_call @(\w*callback|CustomSPMDPartitioning)", lowered.as_text())
    compiled = lowered.compile(QUICKLY)
    kinds = "all-gather|all-reduce|all-to-all|reduce-scatter|collective-[a-z]+"
    found = re.findall(rf"= (.*) ({kinds})(?:-start)?\(", compiled.as_text())
    only_counts = re.compile(r"\(?(s32\[\](, )?)+\)?").fullmatch
    return compiled(*arrays), {kind + " of counts" * bool(only_counts(of)) for of, kind in found}
