"""The hunt's calls, exported. `JAXPOOL_EXAMPLES` draws more."""

import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpool
from tests.hunt.check import arrays_for
from tests.hunt.draw import draw_call
from tests.support import sampling
from tests.support.agreement import caller
from tests.support.operators import RECORDS
from tests.support.sampling import pick
from tests.to_onnx.runtime import check

DTYPES = [*["float32"] * 12, "float16", "bfloat16", "float64", "bool", "int8", "uint8", "int16"]
DTYPES += ["uint16", "int32", "uint32"]


def _symbols(case, rng):
    """Leaves open some lengths that are not pooled, and those of short fixed windows."""
    options, rank = case.options, len(case.shape)
    pooled = {a % rank for a in options.get("axes", [options.get("axis", 0)])}
    if "channels_last" in options:
        return {0: "n"} if case.arrays and len(case.arrays[0][1]) == 2 else {}
    sizes = [n for key in ("kernel_size", "stride", "dilation") for n in options.get(key, ())]
    is_fixed = "output_size" not in options and None not in sizes and max(sizes, default=0) < 20
    if case.arrays or 0 in case.shape or case.operator in ("median_pool", "quantile_pool"):
        return {}
    is_open = is_fixed or case.operator.startswith("adaptive")
    free = [axis for axis in range(rank) if is_open or axis not in pooled]
    return {axis: f"n{axis}" for axis in free if rng.random() < 0.5}


def check_drawn(seed):
    rng = sampling.generator("onnx", seed)
    while not RECORDS[(case := draw_call(rng)).operator].exports_to_onnx:
        pass
    is_regions = "roi" in case.operator
    dtype = pick(rng, DTYPES[:13] if is_regions else DTYPES)
    if dtype == "bfloat16" and "weights" in case.options:  # ONNX Runtime cannot square it
        dtype = "float32"
    data = pick(rng, [sampling.distinct, sampling.ties])
    is_closed = rng.random() < 0.3
    case = case._replace(passing="closed over" if is_closed else "argument")
    x, arrays = data(rng, case.shape, dtype), arrays_for(case, rng)
    # NumPy's interface to ONNX Runtime has no bfloat16.
    arrays = {k: jnp.asarray(a, "f4" if a.dtype == "bfloat16" else None) for k, a in arrays.items()}
    opsets = [16, 18, 21] if is_regions else [16, 18, 21, 23, 23, 24]
    scatters_maxima = re.match("segment_(?!sum|avg)", case.operator)
    opset = max(pick(rng, opsets), 18 if scatters_maxima else 16)
    with_indices = rng.random() < 0.6
    symbols = _symbols(case, rng)
    print(case.changes(), dtype, data.__name__, with_indices, opset, symbols, is_closed)

    def function(x, *others):
        named = arrays if is_closed else dict(zip(arrays, others, strict=True))
        results = caller(case.operator, case.options)(x.astype(dtype), named, with_indices)
        return jax.tree.map(lambda y: y.astype("float32") if y.dtype == "bfloat16" else y, results)

    x = x.astype(np.float32) if dtype == "bfloat16" else x
    others = [] if is_closed else list(map(np.asarray, arrays.values()))
    with jax.enable_x64(dtype == "float64"):
        check(function, x, *others, symbols=[symbols] if symbols else [], opset=opset)


@pytest.mark.parametrize("seed", range(12 * int(os.environ.get("JAXPOOL_EXAMPLES", "2"))))
def test_a_drawn_call(seed):
    check_drawn(seed)


def test_bfloat16_with_a_boundary():
    def function(x):
        y = jaxpool.avg_pool(x.astype("bfloat16"), 2, 1, 1, axes=0, boundary="edge")
        return y.astype("float32")

    check(function, np.float32([1, 2, 6]))


def test_a_negative_weight_makes_a_variance_nan():
    def function(x, weights):
        return jaxpool.var_pool(x, 2, axes=0, weights=weights, empty_value=7)

    check(function, np.float32([1, 2, 3, 5, 7, 9]), np.float32([1, 1, 3, -1, 1, -1]))
