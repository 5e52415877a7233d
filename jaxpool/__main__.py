"""`python -m jaxpool` checks and times a ResNet stem's max pooling against stock JAX."""

import functools
import statistics
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

import jaxpool
from jaxpool._backends import routes

_SHAPE = (8, 112, 112, 64)
_Pool = Callable[[Array], Array]


def _ours(x: Array) -> Array:
    return jaxpool.max_pool2d(x, 3, 2, 1, channels_last=True)


def _stock(x: Array) -> Array:
    padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
    y: Array = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    return y


@functools.partial(jax.jit, static_argnums=0)
def _value_and_gradient(pool: _Pool, x: Array) -> tuple[Array, Array]:
    y, pullback = jax.vjp(pool, x)
    return y, pullback(jnp.ones_like(y))[0]


def _agreement(x: Array) -> dict[str, bool]:
    expected, gradient = _value_and_gradient(_stock, x)
    values, indices = jaxpool.max_pool2d_with_indices(x, 3, 2, 1, channels_last=True)
    unpooled = jaxpool.max_unpool2d(values, indices, 3, 2, 1, x.shape, channels_last=True)
    planes = (len(x), -1, x.shape[-1])
    indexed = jnp.take_along_axis(x.reshape(planes), indices.reshape(planes), axis=1)
    pairs = {
        "values": (values, expected),
        "indices": (indexed, expected.reshape(planes)),
        "unpooling": (unpooled, jnp.where(gradient > 0, x, 0)),
        "gradient": (_value_and_gradient(_ours, x)[1], gradient),
    }
    return {name: bool(jnp.array_equal(*pair)) for name, pair in pairs.items()}


def _milliseconds(pool: _Pool, x: Array) -> float:
    start = time.perf_counter()
    jax.block_until_ready(_value_and_gradient(pool, x))
    return 1e3 * (time.perf_counter() - start)


def _route() -> str:
    instruction_sets, why_none = routes.native_status()
    if not instruction_sets:
        return f"XLA, without the native kernels, since {why_none}"
    return f"native kernels, for {instruction_sets[-1]}"


def main() -> int:
    x = jax.random.normal(jax.random.key(0), _SHAPE)
    print(f"jaxpool {jaxpool.__version__}, with JAX {jax.__version__}")
    print(f"Max pooling of {_SHAPE}, 3x3 with stride 2, on {jax.devices()[0].device_kind}")
    print(f"The argmax route on CPU: {_route()}")
    agreement = _agreement(x)
    for name, agrees in agreement.items():
        print(f"  {name}: {'same as' if agrees else 'DIFFERENT from'} stock JAX")
    rounds = [(_milliseconds(_ours, x), _milliseconds(_stock, x)) for _ in range(11)]
    ours, stock = map(statistics.median, zip(*rounds, strict=True))
    print(f"Value and gradient: jaxpool {ours:.2f} ms, stock JAX {stock:.2f} ms")
    return 0 if all(agreement.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
