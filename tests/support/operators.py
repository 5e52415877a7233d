"""One small call of each operator, for the tests that every operator must pass.

`OPERATORS[name](x)` pools axes 2 and 3, each at least 4 long, of a 4-D float array, and returns one
array. `REFERENCES[name](x)` is the oracle's answer to the same call.
"""

import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks import stock
from tests.support import oracle, region_oracle

AXES = (2, 3)


def stock_max_pool2d(x, size, stride, padding):
    return stock.pool("max", x, size, stride, (padding, padding), AXES)


def _mask(x):
    rows, columns = np.indices(x.shape[2:])
    return (rows + 2 * columns) % 3 > 0


def _ids(x):
    return np.resize(np.int32([2, 0, -1, 2, 0]), x.shape[3])


def _table(lib):
    samples = np.array([0.3, 0.8], np.float32)
    places = np.int32([[3, -1, 15], [0, 3, 7]])
    return {
        "max": lambda x: lib.max_pool(x, 3, 2, 1, axes=AXES),
        "max_disjoint": lambda x: lib.max_pool(x, 2, axes=AXES),
        "max_dilated_masked": lambda x: lib.max_pool(
            x, 2, (2, 1), 1, axes=AXES, dilation=(1, 2), ceil_mode=True, where=_mask(x)
        ),
        "min": lambda x: lib.min_pool(x, (2, 3), 1, "SAME", axes=AXES),
        "sum": lambda x: lib.sum_pool(x, 2, 1, "CAUSAL", axes=AXES),
        "avg": lambda x: lib.avg_pool(x, 3, 2, 1, axes=AXES, ceil_mode=True),
        "avg_masked": lambda x: lib.avg_pool(
            x, 2, 2, 1, axes=AXES, count_include_pad=False, where=_mask(x)
        ),
        "lp": lambda x: lib.lp_pool(x, 2, (1, 2), axes=AXES, p=3),
        "adaptive_avg": lambda x: lib.adaptive_avg_pool(x, (3, 5), axes=AXES),
        "adaptive_max": lambda x: lib.adaptive_max_pool(x, (3, 5), axes=AXES),
        "fractional_max": lambda x: lib.fractional_max_pool(
            x, 2, output_size=3, axes=AXES, samples=samples
        ),
        "max_with_boundary": lambda x: lib.max_pool(
            x, 2, 2, 1, axes=AXES, where=_mask(x), boundary=("reflect", "constant"), empty_value=1
        ),
        "std_masked": lambda x: lib.std_pool(x, (2, 3), 2, 1, axes=AXES, where=_mask(x)),
        "logsumexp": lambda x: lib.logsumexp_pool(x, 2, (1, 2), axes=AXES),
        "gem_with_an_array": lambda x: lib.gem_pool(x, (2, None), axes=AXES, p=np.float32([2.5])),
        "median": lambda x: lib.median_pool(x, 2, (2, 1), 1, axes=AXES),
        "median_long": lambda x: lib.median_pool(x, (8, 9), 2, 5, axes=AXES),
        "blur": lambda x: lib.blur_pool(x, axes=AXES, boundary=("wrap", None)),
        "segment_avg": lambda x: lib.segment_avg_pool(x, _ids(x), 4, axis=3, where=_mask(x)),
        "segment_max": lambda x: lib.segment_max_pool(x, _ids(x), 3, axis=3, empty_value=0),
        "take_winners": lambda x: lib.take_winners(x, places, axes=AXES),
        "unpool_sum": lambda x: lib.max_unpool(
            x, _ids(x), output_size=2, axes=AXES, repeated="sum"
        ),
    }


def _unpool(x):
    values, indices = jaxpool.max_pool(x, 3, 2, 1, axes=AXES, return_indices=True)
    return jaxpool.max_unpool(values, indices, output_size=x.shape[2:], axes=AXES)


def _unpool_reference(x):
    pooled = oracle.max_pool(x, 3, 2, 1, axes=AXES)
    unpooled = oracle.max_unpool(pooled.values, pooled.indices, output_size=x.shape[2:], axes=AXES)
    return oracle.chain(pooled, unpooled)


_BOXES = np.float32([[0.5, -1, 6.25, 3], [2, 1, 3, 1.5]])


def _of_regions(name):
    """The sum of each image's two boxes, which has the rank of the input."""

    def function(x):
        return getattr(jaxpool, name)(x, jnp.broadcast_to(_BOXES, (x.shape[0], 2, 4)), 2).sum(1)

    def reference(x):
        answer = getattr(region_oracle, name)(x, np.stack([_BOXES] * len(x)), 2)
        return oracle.Answer(
            answer.values.sum(1),
            lambda cotangent: answer.vjp(np.stack([cotangent] * 2, 1)),
            lambda tangent: answer.jvp(tangent).sum(1),
        )

    return function, reference


OPERATORS = _table(jaxpool) | {"unpool": _unpool}
REFERENCES = _table(oracle) | {"unpool": _unpool_reference}
for _name in ("roi_align", "roi_pool"):
    OPERATORS[_name], REFERENCES[_name] = _of_regions(_name)
