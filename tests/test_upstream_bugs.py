"""The faults in XLA and JAX that the package works around, each shown without it.

Every test asserts the right answer. It must fail on the versions of JAX that have the fault, and
pass on the others, which also checks the constants of `jaxpool/_versions.py`. When a test passes
on the oldest supported JAX, its workaround can go.
"""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxpool import _versions
from tests.support.routes import as_lowered_for_a_tpu

LEVELS = np.arange(256, dtype=np.float32)


def fails(has_fault=True, raises=AssertionError):
    return pytest.mark.xfail(has_fault, reason="a fault upstream", raises=raises, strict=True)


@pytest.fixture(autouse=True)
def _on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@fails()
def test_a_bitcast_of_a_folded_gather_keeps_the_cells_in_order():
    """`workarounds.unfolded` hides an array from constant folding before it is bitcast."""
    x, columns = np.arange(42, dtype=np.int32).reshape(1, 6, 7), np.int32([[[0, 2, 4]]])

    def bits():
        return lax.bitcast_convert_type(jnp.take_along_axis(x, columns, 2, mode="clip"), np.uint32)

    assert jax.jit(bits)().tolist() == x[..., 0:5:2].tolist()


@fails()
def test_a_sharded_slice_of_one_cell_takes_any_step():
    """`cuts.take` gives such a slice a stride of 1."""
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:4], "d")
    x = jax.device_put(np.float32([1, 2, 3, 4]), NamedSharding(mesh, P("d")))
    assert jax.jit(lambda x: lax.slice(x, (3,), (4,), (4,)))(x).tolist() == [4]


@fails()
def test_a_negative_pad_of_a_replicated_array_can_have_a_sharded_result():
    """`workarounds.shardable` gives the pad an operand that XLA may shard too."""
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:4], "d")
    x = jax.device_put(LEVELS[:8], NamedSharding(mesh, P()))
    shift = jax.jit(
        lambda x: lax.pad(x, np.float32(0), [(-1, 1, 0)]), out_shardings=NamedSharding(mesh, P("d"))
    )
    assert shift(x).tolist() == [1, 2, 3, 4, 5, 6, 7, 0]


@fails(raises=jax.errors.JaxRuntimeError)
def test_a_gather_may_have_its_indices_and_its_result_sharded_differently():
    """`_sharding.sharded_by_use` has XLA shard the indices like the result."""
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu"), (2, 4)), ("a", "b"))
    table = jax.device_put(LEVELS.reshape(32, 8), NamedSharding(mesh, P(None, "a")))
    rows = jax.device_put(np.arange(16), NamedSharding(mesh, P("a")))
    gather = jax.jit(lambda table, rows: table[rows], out_shardings=NamedSharding(mesh, P("b")))
    assert gather(table, rows).ravel().tolist() == LEVELS[:128].tolist()


@fails()
def test_sharded_windows_keep_padding_that_is_as_long_as_the_cells_left_over():
    """`WindowArguments.of` cuts off the cells that are left over."""
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:6], "d")
    x = jax.device_put(LEVELS[1:7], NamedSharding(mesh, P("d")))
    pool = jax.jit(lambda x: lax.reduce_window(x, 0.0, lax.add, [3], [3], [(2, 0)]))
    assert pool(x).tolist() == [1, 9]


@fails()
def test_the_gradient_of_a_sharded_strided_sum_is_in_place():
    """The TPU's route lets JAX transpose a sum only where `tpu._transposes_safely` allows it."""
    cells = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:4], "d"), P("d"))

    def pool(x):
        return lax.reduce_window(x, 0.0, lax.add, [15], [2], [(4, 1)])

    def pull(cotangent):
        return jax.vjp(pool, LEVELS[:24])[1](cotangent)[0]

    sharded = jax.jit(pull, in_shardings=cells, out_shardings=cells)
    assert sharded(LEVELS[1:9]).tolist() == pull(LEVELS[1:9]).tolist()


@fails(_versions.SELECT_AND_SCATTER_SHIFTS_A_SHARD)
def test_the_gradient_of_a_sharded_maximum_is_in_place():
    """`tpu._safe_to_shard` adds spare windows before the first."""
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:3], "d")
    x = jax.device_put(-LEVELS[:12], NamedSharding(mesh, P("d")))
    gradient = jax.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, [3], [1], "SAME").sum())
    assert jax.jit(as_lowered_for_a_tpu(gradient, x))(x).tolist() == [2, *[1] * 10, 0]


@fails(jax.__version_info__ < (0, 11))
def test_an_empty_result_in_an_explicit_mesh_has_shards_of_its_own_shape():
    """No workaround exists, since any operation on such an array fails. The hunt draws none."""
    mesh = jax.make_mesh((2,), ("d",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    x = jax.device_put(np.ones((0, 4), np.float32), NamedSharding(mesh, P(None, "d")))
    with jax.set_mesh(mesh):
        assert (-x).addressable_shards[0].data.shape == (0, 2)


@fails(jax.__version_info__ < (0, 12))
def test_8_bit_subtraction_wraps_after_a_reduction():
    """`workarounds.barrier` keeps a search for offsets apart from the code that subtracts them."""
    subtract = jax.jit(lambda x, y: x.min(1, keepdims=True) - y)
    assert subtract(np.ones((4000, 3), np.uint8), np.uint8([[0, 1, 2]]))[0].tolist() == [1, 0, 255]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it follows x86's maximum")
@fails(_versions.MAXIMUM_DROPS_NAN)
def test_a_large_maximum_keeps_nan():
    """`Reduction.fold` puts the NaN back, and `workarounds.window_combiner` hides the maximum."""
    x = np.ones((64, 4096), np.float32)
    x[:, 5] = np.nan
    assert np.isnan(jax.jit(lambda x: x.max(1))(x)).all()


@fails()
def test_division_by_a_constant_rounds_once():
    """`_division.exact_quotients` keeps XLA from seeing that the divisor is constant."""
    assert jax.jit(lambda sums: sums / 121)(LEVELS * 121).tolist() == LEVELS.tolist()


@fails(_versions.BROADCAST_DIVISOR_IS_INVERTED)
def test_division_by_a_broadcast_rounds_once():
    """`_division.exact_quotients` keeps XLA from seeing that the divisor is broadcast."""
    assert jax.jit(lax.div)(LEVELS * 121, np.float32(121)).tolist() == LEVELS.tolist()


@fails()
def test_halves_are_taken_before_they_are_added():
    """`blur._weighted_sum` subtracts negated terms, so that XLA finds no common factor."""
    large = np.float32([3e38, 2e38])
    assert np.isfinite(jax.jit(lambda a, b: a * 0.5 + b * 0.5)(large, large)).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it follows x86's kernels")
@fails(_versions.ADDS_PRODUCTS_ONE_BY_ONE)
def test_a_long_sum_of_products_keeps_its_digits():
    """`workarounds.before_long_sum` and `_reductions.whole_sums` keep XLA from this kernel."""
    x = np.full((1, 2**20, 3), 0.1, np.float32)
    sums = jax.jit(lambda x, y: (x * y).sum(1))(x, np.ones_like(x))
    np.testing.assert_allclose(sums, 0.1 * 2**20, 2e-6)


@fails()
def test_a_maximum_across_devices_keeps_nan():
    """`segments._maxima_by_keys` scatters integer keys, and `Reduction.fold` puts the NaN back."""
    cells = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:4], "d"), P("d"))
    x, ids = jax.device_put((np.float32([1, np.nan, 3, 2]), np.zeros(4, np.int32)), cells)
    assert np.isnan(jax.jit(lambda x, ids: jax.ops.segment_max(x, ids, 1))(x, ids))


@fails(_versions.LAYOUT_CONSTRAINT_GATHERS)
def test_a_layout_constraint_leaves_an_array_sharded():
    """`routes.choose_for_regions` keeps such constraints out of a partitioned program."""
    rows = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), P("d"))
    constrain = jax.jit(lambda x: with_layout_constraint(-x, Layout((0, 1))), out_shardings=rows)
    program = constrain.lower(jax.device_put(LEVELS.reshape(32, 8), rows)).compile()
    assert "all-gather" not in program.as_text()


@fails(_versions.BARRIER_FORCES_A_COPY)
def test_a_barrier_takes_no_memory():
    """`_division.exact_quotients` never passes the sums through a barrier that would copy them."""
    program = jax.jit(lambda x: lax.optimization_barrier(x * x).sum()).lower(np.ones(4096, "f4"))
    assert program.compile().memory_analysis().temp_size_in_bytes < 4096


@fails(_versions.SCAN_MISTYPES_CONSTANT_RESIDUALS, raises=ValueError)
def test_an_eager_scan_passes_on_a_constant_residual_of_auto_axes():
    """`_ops.entry.in_plain_jax` has such residuals computed again in the backward pass."""
    mesh = jax.make_mesh((2,), ("d",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])
    scale = jax.jit(jax.sharding.auto_axes(lambda x: x * jnp.arange(2.0), out_sharding=P()))
    with jax.set_mesh(mesh):
        assert jax.grad(lambda x: lax.map(scale, x).sum())(jnp.ones((1, 2))).tolist() == [[0, 1]]
