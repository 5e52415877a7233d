"""The entries of a plan, each of which describes one pooled axis. Lengths may be symbolic."""

import math
from typing import NamedTuple, TypeAlias

from jax.export import is_symbolic_dim

from jaxpool._types import Shape

# The most taps or covers to unroll along one axis. More are split into stages, or stacked.
MOST_UNROLLED = 8


def ceil_div(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator


class Window(NamedTuple):
    """Evenly spaced windows: tap `t` of output `i` is cell `i * stride + t * dilation - low`."""

    axis: int
    length: int
    outputs: int
    size: int
    stride: int
    dilation: int = 1
    low: int = 0
    high: int = 0  # the padding after the input, which matters only to an average's divisor
    boundary: str | None = None  # what the padding copies. A kernel sees only None: absent cells

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def reach(self) -> int:
        """The number of cells from the first window's first tap to the last window's last."""
        return (self.outputs - 1) * self.stride + self.span

    @property
    def overhang(self) -> int:
        """How far the last window ends past the input; negative if it stops short."""
        return self.reach - self.low - self.length

    @property
    def is_symbolic(self) -> bool:
        return is_symbolic_dim(self.length)

    @property
    def is_padded(self) -> bool:
        return self.is_symbolic or self.low > 0 or self.overhang > 0

    @property
    def padded_taps(self) -> int:
        """How many taps lie in the padding for the first window, plus those for the last."""
        if self.is_symbolic:
            return 2 * self.size
        return sum(ceil_div(max(0, cells), self.dilation) for cells in (self.low, self.overhang))

    @property
    def overlaps(self) -> bool:
        return self.span > self.stride

    @property
    def has_empty_ends(self) -> bool:
        """Whether the first or the last window may lie wholly in the padding."""
        return self.is_symbolic or max(self.low, self.overhang) >= self.span

    @property
    def is_mostly_padding(self) -> bool:
        """Whether the padded input would be far longer than the input and the output together."""
        return not self.is_symbolic and self.reach > 4 * (self.length + self.outputs) + 64

    @property
    def period(self) -> int:
        """The least shift, in windows, that moves the taps by a whole number of dilations."""
        return self.dilation // math.gcd(self.stride, self.dilation)

    def trimmed(self) -> "Window":
        """Returns the same windows without the taps, at either end, that never touch the input."""
        first = max(0, ceil_div(self.low - (self.outputs - 1) * self.stride, self.dilation))
        last = min(self.size - 1, (self.length - 1 + self.low) // self.dilation)
        window = self._replace(
            size=max(0, last - first + 1),
            dilation=self.dilation if last > first else 1,
            low=self.low - first * self.dilation,
        )
        return window if self.outputs > 1 else window._replace(stride=max(1, window.span))

    def mirrored(self) -> "Window":
        """Returns, at a stride of 1, each cell's window over the outputs whose windows hold it."""
        return self._replace(length=self.outputs, outputs=self.length, low=self.span - 1 - self.low)

    def without_padding(self) -> tuple["Window", "Window"]:
        """Returns windows of one tap that only pad the input, and these windows over the result."""
        pad = Window(self.axis, self.length, self.reach, 1, 1, low=self.low)
        return pad, self._replace(length=self.reach, low=0, high=0)

    def split(self, blocks: int, block_size: int) -> tuple["Window", "Window"]:
        """Returns windows that pool runs of `block_size` taps, and windows that join the runs.

        Each of the latter joins `blocks` runs, which start `size // blocks` taps apart.
        """
        gap = self.size // blocks * self.dilation
        stride = gap if self.outputs == 1 else self.stride  # a lone window has any stride
        grid = math.gcd(stride, gap)
        outer = Window(self.axis, 0, self.outputs, blocks, stride // grid, gap // grid)
        inner = self._replace(outputs=outer.reach, size=block_size, stride=grid)
        return inner, outer._replace(length=outer.reach)


class Adaptive(NamedTuple):
    """Bin `i` is `[floor(i * length / outputs), ceil((i + 1) * length / outputs))`."""

    axis: int
    length: int
    outputs: int


class Fractional(NamedTuple):
    """Windows of one size, whose starts depend on a sample drawn for each plane."""

    axis: int
    length: int
    outputs: int
    size: int


class Resize(NamedTuple):
    """An axis of unpooling: indices say where `length` values go, among `outputs` cells."""

    axis: int
    length: int
    outputs: int


class Segments(NamedTuple):
    """An axis whose ids say to which of the `outputs` each cell belongs."""

    axis: int
    length: int
    outputs: int


class Extension(NamedTuple):
    """An axis that a boundary extends to `outputs` cells, with `low` new ones at its start."""

    axis: int
    length: int
    outputs: int
    low: int
    boundary: str


class Growth(NamedTuple):
    """How the number of windows grows with the length of an axis."""

    shortest: int  # the least length that has any window
    windows: int  # how many that length has
    following: int  # the least length that has one more
    stride: int  # how many further cells add each further window


Entry: TypeAlias = Window | Adaptive | Fractional | Resize | Segments | Extension
Plan: TypeAlias = tuple[Entry, ...]  # one for each pooled axis, in the order of `axes`


def resized(shape: Shape, lengths: dict[int, int]) -> Shape:
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def pooled_shape(shape: Shape, plan: Plan) -> Shape:
    return resized(shape, {window.axis: window.outputs for window in plan})


def unpooled_shape(shape: Shape, plan: Plan) -> Shape:
    return resized(shape, {window.axis: window.length for window in plan})


def with_new_axis(plan: Plan, axis: int) -> Plan:
    """Returns the same plan for an array that has a new `axis`, which is not pooled."""
    return tuple(each._replace(axis=each.axis + (each.axis >= axis)) for each in plan)


def has_padding(plan: Plan) -> bool:
    return any(isinstance(entry, Window) and entry.is_padded for entry in plan)


def is_whole_axis(entry: Entry) -> bool:
    """Whether `entry` is a single window that holds every cell of its axis, and no padding."""
    if isinstance(entry, Window):
        return (entry.outputs, entry.size, entry.dilation, entry.low) == (1, entry.length, 1, 0)
    return isinstance(entry, Adaptive) and entry.outputs == 1
