"""What a user's type checker infers. mypy checks this file, and fails on a needless `ignore`."""

from typing import assert_type

from jax import Array

import jaxpool

Pair = tuple[Array, Array]


def results(x: Array, flag: bool) -> None:
    assert_type(jaxpool.avg_pool(x, 2, axes=0), Array)
    assert_type(jaxpool.max_pool(x, 2, axes=0), Array)
    assert_type(jaxpool.min_pool(x, 2, axes=0, return_indices=False), Array)
    assert_type(jaxpool.max_pool(x, 2, axes=0, return_indices=True), Pair)
    assert_type(jaxpool.max_pool(x, 2, axes=0, return_indices=flag), Array | Pair)
    assert_type(jaxpool.max_pool2d(x, 2, 2, 0, 1, True), Array)
    assert_type(jaxpool.max_pool2d(x, 2, 2, 0, 1, True, True), Pair)
    assert_type(jaxpool.Layer(jaxpool.max_pool2d, 2)(x), Array)


def wrong_calls(x: Array) -> None:
    jaxpool.avg_pool(x, 2, axes=0, strides=2)  # type: ignore[call-arg]
    jaxpool.max_pool(x, 2, axes=0, strides=2, return_indices=True)  # type: ignore[call-overload]
    jaxpool.max_pool(x, 2)  # type: ignore[call-overload]
    jaxpool.max_pool2d(x, 2, padding="SAME")  # type: ignore[arg-type]
