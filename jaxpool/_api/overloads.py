"""Tells type checkers that `return_indices` decides between an array and a pair.

That takes three overloads of a whole signature, for `True`, `False` and an unknown bool. So each
signature is written once here, as the fields of a dataclass that is generic in the flag's type,
and `_overloads` makes the three from it. The resulting decorators do nothing at run time.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import (
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    SupportsIndex,
    TypeVar,
    cast,
    overload,
)

from jax import Array
from jax.typing import ArrayLike

from jaxpool._types import (
    Boundary,
    ExplicitPadding,
    Input,
    Ints,
    KernelSize,
    OutputSize,
    Padding,
    Ratio,
    WithIndices,
)

_Flag = TypeVar("_Flag")
_False = Literal[False]
_True = Literal[True]
_Bool = ParamSpec("_Bool")
_No = ParamSpec("_No")
_Yes = ParamSpec("_Yes")
_DEFAULT: Any = False


class Pool(Protocol[_Bool, _No, _Yes]):
    """A function that has `return_indices`, with its parameters for each kind of flag."""

    __name__: str

    @overload
    def __call__(self, *args: _No.args, **kwargs: _No.kwargs) -> Array: ...
    @overload
    def __call__(self, *args: _Yes.args, **kwargs: _Yes.kwargs) -> WithIndices: ...
    @overload
    def __call__(self, *args: _Bool.args, **kwargs: _Bool.kwargs) -> Array | WithIndices: ...


# Jedi does not follow this alias, and so shows the function's own parameters, not `*args`.
_Decorator = Callable[[Callable[_Bool, Array | WithIndices]], Pool[_Bool, _No, _Yes]]


def _overloads(
    either: Callable[_Bool, object], no: Callable[_No, object], yes: Callable[_Yes, object]
) -> _Decorator[_Bool, _No, _Yes]:
    """Returns a decorator. mypy checks that the decorated function fits the signature `either`."""
    return lambda function: cast("Pool[_Bool, _No, _Yes]", function)


@dataclass
class _Flagged(Generic[_Flag]):
    x: Input
    _: KW_ONLY
    return_indices: _Flag = _DEFAULT


@dataclass(kw_only=True)
class _Masked(_Flagged[_Flag]):
    where: Input | None = None
    min_count: SupportsIndex = 1
    empty_value: ArrayLike | None = None


@dataclass(kw_only=True)
class _OverAxes(_Masked[_Flag]):
    axes: Ints
    index_axes: Ints | None = None


@dataclass(kw_only=True)
class _Global(_OverAxes[_Flag]):
    keepdims: bool = False


@dataclass
class _Adaptive(_OverAxes[_Flag]):
    output_size: OutputSize


@dataclass
class _Fixed(_OverAxes[_Flag]):
    kernel_size: KernelSize
    stride: Ints | None = None
    padding: Padding = 0
    _: KW_ONLY
    dilation: Ints = 1
    ceil_mode: bool = False
    boundary: Boundary = None


@dataclass
class _Fractional(_Flagged[_Flag]):
    kernel_size: Ints
    _: KW_ONLY
    output_size: Ints
    axes: Ints
    key: Input | None = None
    samples: Input | None = None
    index_axes: Ints | None = None


@dataclass
class _Segment(_Masked[_Flag]):
    segment_ids: Input
    num_segments: SupportsIndex
    _: KW_ONLY
    axis: SupportsIndex


@dataclass
class _Torch:
    input: Input
    _: KW_ONLY
    channels_last: bool = False


@dataclass
class _FixedNd(_Torch, Generic[_Flag]):
    kernel_size: Ints
    stride: Ints | None = None
    padding: ExplicitPadding = 0
    dilation: Ints = 1
    ceil_mode: bool = False
    return_indices: _Flag = _DEFAULT


@dataclass
class _AdaptiveNd(_Torch, Generic[_Flag]):
    output_size: OutputSize
    return_indices: _Flag = _DEFAULT


@dataclass
class _FractionalNd(_Torch, Generic[_Flag]):
    kernel_size: Ints
    output_size: Ints | None = None
    output_ratio: Ratio | None = None
    return_indices: _Flag = _DEFAULT
    _: KW_ONLY
    key: Input | None = None
    samples: Input | None = None


fixed = _overloads(_Fixed[bool], _Fixed[_False], _Fixed[_True])
whole = _overloads(_Global[bool], _Global[_False], _Global[_True])
adaptive = _overloads(_Adaptive[bool], _Adaptive[_False], _Adaptive[_True])
fractional = _overloads(_Fractional[bool], _Fractional[_False], _Fractional[_True])
segment = _overloads(_Segment[bool], _Segment[_False], _Segment[_True])
fixed_nd = _overloads(_FixedNd[bool], _FixedNd[_False], _FixedNd[_True])
adaptive_nd = _overloads(_AdaptiveNd[bool], _AdaptiveNd[_False], _AdaptiveNd[_True])
fractional_nd = _overloads(_FractionalNd[bool], _FractionalNd[_False], _FractionalNd[_True])
