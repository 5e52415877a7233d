"""Compares a call with the oracle: values, indices, VJP and JVP, from one compiled program."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from tests.support import oracle, sampling
from tests.support.compiling import is_simulated, jit_for
from tests.support.operators import RECORDS, takes


def loses_nan_here(route):
    """Returns whether `route` is another platform's, and trusts a faulty `reduce_window`.

    On CPU, JAX before 0.12 drops NaN from the maxima of a large array. The CPU route must work
    around that. The others never meet it, except when a test runs them on a CPU.
    """
    return is_simulated(route) and _stock_drops_nan()


@functools.cache
def _stock_drops_nan():
    x, window = np.zeros((16, 64, 64), np.float32), (1, 2, 2)
    x[:, ::2, ::2] = np.nan
    return not np.isnan(jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window)).all()


def assert_equal(actual, expected, what=""):
    """Checks the shape, dtype and values. NaN equals NaN, and the sign of a zero is free."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if oracle.is_float(actual.dtype):
        actual, expected = actual.astype(float), expected.astype(float)
    np.testing.assert_array_equal(actual, expected, what)


def assert_close(actual, expected, what="", dtype="float32"):
    """Allows the error of arithmetic in at least float32, and of one rounding to `dtype`."""
    actual, expected = np.asarray(actual), np.asarray(expected, float)
    assert (actual.shape, actual.dtype) == (expected.shape, np.dtype(dtype)), what
    if not oracle.is_float(dtype):
        np.testing.assert_array_equal(actual, expected, what)
        return
    info = jnp.finfo(dtype)
    arithmetic = 1e-12 if info.bits == 64 else 1e-5
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(
        actual.astype(float),
        _rounded(expected, dtype).astype(float),
        rtol=max(float(info.eps), arithmetic),
        atol=max(float(info.smallest_subnormal), arithmetic * scale),
        err_msg=what,
    )


def _rounded(array, dtype):
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def _direction(rng, shape, dtype, finite):
    """Returns whole numbers whose sums are exact in float32, but not in half precision."""
    bound = {1: 6, 2: 1500}.get(dtype.itemsize, 9)
    direction = rng.integers(-bound, bound + 1, shape).astype(float)
    if dtype == np.float16:
        direction /= 64
    sampling.sprinkle(rng, direction, [np.nan, np.inf, -np.inf], 0 if finite else 0.05)
    return _rounded(direction, dtype)


def _exact_in_any_order(rng, shape, dtype):
    """Returns zeros and so few ones that the dtype itself holds every partial sum."""
    size = np.prod(shape, dtype=int)
    return (rng.permutation(size) < 2 ** (jnp.finfo(dtype).nmant + 1)).reshape(shape).astype(dtype)


def _sharded_like(direction, array):
    """Shards a tangent like `array`, since an Explicit mesh makes sharding part of its type."""
    sharding = jax.typeof(array).sharding
    return jax.sharding.reshard(direction, sharding) if sharding.mesh.explicit_axes else direction


def caller(name, static):
    """Returns `pool(x, arrays, with_indices)`, which gives the values, and the indices or None."""

    def pool(x, arrays, with_indices):
        if name == "multiscale_roi_align":
            x = [x, -x]
        if static.get("weights") == oracle.SQUARES:
            return getattr(jaxpool, name)(x, **static | {"weights": x * x}, **arrays), None
        if with_indices and takes(name, "return_indices"):
            return getattr(jaxpool, name)(x, **static, **arrays, return_indices=True)
        return getattr(jaxpool, name)(x, **static, **arrays), None

    return pool


def every_mode(pool, differentiate_with_indices):
    """Returns a program that calls `pool` plainly and, given a tangent, under `vjp` and `jvp`."""

    def program(x, arrays, tangent, cotangent):
        calls = {"plain": pool(x, arrays, not differentiate_with_indices)}
        if tangent is None:
            return calls | {"other": pool(x, arrays, differentiate_with_indices)}, None, None

        def function(x):
            return pool(x, arrays, differentiate_with_indices)

        values, pullback, indices = jax.vjp(function, x, has_aux=True)
        calls["under vjp"] = values, indices
        tangent, cotangent = _sharded_like(tangent, x), _sharded_like(cotangent, values)
        values, pushed, indices = jax.jvp(function, (x,), (tangent,), has_aux=True)
        calls["under jvp"] = values, indices
        return calls, pullback(cotangent)[0], pushed

    return program


def _result_dtype(name, dtype, weights, method):
    if RECORDS[name].copies or oracle.is_float(dtype) or method in ("lower", "higher", "nearest"):
        return dtype
    if not name.endswith("sum_pool") or (weights is not None and oracle.is_float(weights.dtype)):
        return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    is_wide = dtype.itemsize == 8 or jax.config.jax_enable_x64
    return np.dtype(f"{'u' if 'uint' in dtype.name else 'i'}{8 if is_wide else 4}")


class Trial:
    """Directions in which to differentiate operator `name` at `x`, and what it should then give."""

    def __init__(self, name, x, answer, rng, route, finite, options):
        weights, self.name, self.answer = options.get("weights"), name, answer
        self.dtype = _result_dtype(name, x.dtype, weights, options.get("method"))
        self.tangent = self.cotangent = None
        self.exempt = np.zeros(answer.values.shape, bool)
        if not oracle.is_float(x.dtype):
            return
        shapes = x.shape, answer.values.shape
        self.tangent, self.cotangent = (
            sampling.ties(rng, shape, x.dtype)
            if RECORDS[name].is_curved or weights is not None
            else _direction(rng, shape, x.dtype, finite)
            for shape in shapes
        )
        if route == "tpu" and takes(name, "return_indices"):
            # The TPU route may differentiate these windows, and sum, as XLA does.
            best, worst = answer.values.astype(float), np.inf if "min" in name else -np.inf
            self.exempt = (np.isnan(best) | (best == worst)) & (answer.indices >= 0)
            if x.dtype.itemsize < 4:
                self.cotangent = _exact_in_any_order(rng, answer.values.shape, x.dtype)
            self.cotangent[self.exempt] = 0

    def _compare(self, actual, expected, what, exactly=False):
        if exactly or RECORDS[self.name].copies or not oracle.is_float(self.dtype):
            assert_equal(actual, _rounded(expected, self.dtype), what)
        else:
            assert_close(actual, expected, what, self.dtype)

    def check_values(self, calls, exactly=False):
        for call, (values, indices) in calls.items():
            self._compare(values, self.answer.values, f"values, {call}", exactly)
            if indices is not None:
                assert_equal(indices, self.answer.indices, f"indices, {call}")

    def check_derivatives(self, pulled, pushed):
        if self.tangent is None:
            return
        self._compare(pulled, self.answer.vjp(self.cotangent), "VJP")
        assert pushed.shape == self.exempt.shape, "JVP"
        expected = self.answer.jvp(self.tangent)
        self._compare(np.asarray(pushed)[~self.exempt], expected[~self.exempt], "JVP")


def assert_agrees(name, options, inputs, rng, route, values_only=()):
    """Checks `jaxpool.<name>(x, **options)` for each `x` of `inputs`, all of one shape and dtype.

    The derivatives are left unchecked for the further inputs in `values_only`.
    """
    arrays = {key: value for key, value in options.items() if isinstance(value, np.ndarray)}
    static = {key: value for key, value in options.items() if key not in arrays}
    program = jit_for(route, every_mode(caller(name, static), sampling.pick(rng, [False, True])))
    for number, x in enumerate([*inputs, *values_only]):
        answer = getattr(oracle, name)(x, **options)
        trial = Trial(name, x, answer, rng, route, number % 2 == 0, options)
        calls, *derivatives = program(x, arrays, trial.tangent, trial.cotangent)
        trial.check_values(calls)
        if number < len(inputs):
            trial.check_derivatives(*derivatives)
