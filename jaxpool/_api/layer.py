"""A function and its static arguments, as a layer of any framework's `Sequential`."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from jaxpool._arguments.shown import shown
from jaxpool._types import Input

_Result = TypeVar("_Result")


def _name(function: object) -> str:
    name = getattr(function, "__name__", None) or shown(function)
    module = getattr(function, "__module__", None)
    return f"{module}.{name}" if module in ("jaxpool", "jaxpool.flax") else name


def _as_python_int(leaf: object) -> object:
    return int(leaf) if isinstance(leaf, np.integer) else leaf


def _identity(name: str, value: object) -> Hashable:
    """Returns what stands for an argument when layers are compared and hashed.

    `jit` reuses one program for equal layers, so 1, 1.0 and True must differ, and NaN equal itself.
    """
    if isinstance(value, jax.Array | np.ndarray):
        raise TypeError(
            f"a Layer holds no arrays, but {name} has {shown(value)}; pass Python numbers, "
            "or call the function from a module of your own that holds the array"
        )
    if isinstance(value, list | tuple):
        return tuple(_identity(name, entry) for entry in value)
    if isinstance(value, Mapping):
        return frozenset((key, _identity(name, entry)) for key, entry in value.items())
    try:
        hash(value)
    except TypeError:
        raise TypeError(f"{name} must be hashable to be in a Layer, got {shown(value)}") from None
    return type(value), repr(value) if isinstance(value, float | complex | np.inexact) else value


@jax.tree_util.register_static
class Layer(Generic[_Result]):
    """A function and its static arguments, for the `Sequential` of Flax NNX, Linen or Equinox::

        Layer(function, *args, **kwargs)(x) = function(x, *args, **kwargs)

    A layer is immutable, equal and hashable by its arguments, picklable, and a pytree with no
    leaves. Arrays, and arguments that do not fit the function's signature, are a `TypeError`.

    A call also takes `key`, or NNX's `rngs`, and draws from its `dropout` stream, or else from
    its default one. A function that has a `key` parameter gets that key. Any other ignores both.

    Shapes:
        Those of `function`.

    Args:
        function: Any function whose first argument is the input.
        *args: Its arguments after the input.
        **kwargs: Its keyword arguments.

    Example:
        >>> import jax.numpy as jnp, jaxpool
        >>> pool = jaxpool.Layer(jaxpool.max_pool, 2, axes=0)
        >>> print(pool, pool(jnp.array([1, 5, 4, 2])))
        Layer(jaxpool.max_pool, 2, axes=0) [5 4]
    """

    # Not a dataclass, whose fields Equinox would print instead of `repr`. `jit` needs weak refs.
    __slots__ = ("__weakref__", "_args", "_function", "_identity", "_kwargs", "_takes_key")

    def __init__(self, function: Callable[..., _Result], *args: Any, **kwargs: Any) -> None:
        if not callable(function):
            raise TypeError(
                f"function must be callable, such as jaxpool.max_pool2d, got {shown(function)}"
            )
        for leaf in jax.tree.leaves(function):  # a module's weights would be hidden from training
            _identity("function", leaf)
        args, values = jax.tree.map(_as_python_int, (args, [*kwargs.values()]))  # copies lists too
        kwargs = dict(zip(kwargs, values, strict=True))
        signature = inspect.signature(function)
        key = {"key": None} if "key" in signature.parameters else {}
        if key and "key" in kwargs:
            raise TypeError("a Layer gets its key when it is called: layer(x, key=key)")
        try:
            arguments = signature.bind(None, *args, **kwargs, **key).arguments
        except TypeError as error:
            raise TypeError(
                f"the arguments do not fit {_name(function)}, after its input: {error}"
            ) from None
        identities = frozenset((name, _identity(name, value)) for name, value in arguments.items())
        self._identity = _identity("function", function), identities
        self._function, self._takes_key = function, bool(key)
        self._args, self._kwargs = args, kwargs

    def __call__(self, x: Any, *, key: Input | None = None, rngs: Any = None) -> _Result:
        if self._takes_key and key is None and rngs is not None:
            key = getattr(rngs, "dropout", rngs)()
        randomness = {"key": key} if self._takes_key and key is not None else {}
        return self._function(x, *self._args, **self._kwargs, **randomness)

    def __eq__(self, other: object) -> bool:
        return self._identity == other._identity if isinstance(other, Layer) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[Any, ...]]:
        """Pickles a layer as the call that made it, so that no private attribute is stored."""
        return functools.partial(type(self), **self._kwargs), (self._function, *self._args)

    def __repr__(self) -> str:
        keywords = (f"{name}={value!r}" for name, value in self._kwargs.items())
        return f"Layer({', '.join([_name(self._function), *map(repr, self._args), *keywords])})"


Layer.__module__ = "jaxpool"  # a pickle names this module, so it must be a public one
