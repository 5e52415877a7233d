"""Merges a small state over each window, or backwards over the windows that hold each cell.

A *state* summarises some cells relative to a reference among them, usually their *peak*, which is
the largest. A merge takes the highest peak, restates each state relative to it, and adds. That is
associative, so it can run in stages as a sum does, and overlapping windows share work. No reference
lies outside its window, so a huge cell costs other windows neither range nor precision.

Backwards, a state summarises windows that have cells in common, relative to the lowest of their
peaks, which is the nearest to those cells. `scales.py` and `variances.py` derive their merges.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from jax import Array, lax
from jax.export import is_symbolic_dim

from jaxpool._backends.xla.cuts import Cut, take
from jaxpool._backends.xla.fusion import Arrays
from jaxpool._backends.xla.pipelines import pipeline_for
from jaxpool._backends.xla.sliding import Sliding
from jaxpool._backends.xla.stage import Stage, backwards, walk
from jaxpool._backends.xla.sums import present_cells, window_sums
from jaxpool._backends.xla.tuning import Task, Tuning
from jaxpool._backends.xla.workarounds import before_long_sum
from jaxpool._geometry.bins import Bins, Geometry, resolve
from jaxpool._geometry.counts import as_real, real_cells
from jaxpool._geometry.repeats import condensed, restored, without_repeats
from jaxpool._geometry.windows import Adaptive, Plan, Window, has_padding, is_whole_axis
from jaxpool._reductions import Reduction, whole_sums
from jaxpool._types import Axes, DType, Fill, Shape, Table

# A tuple of arrays, of which the first is the peak. A part is None if it is not needed, and an int
# if it is a constant count. `absent` lists each part's value for no cell, which is 0 for a sum.
State = TypeVar("State", bound=tuple[Any, ...])
# Merges states with each other, and then along the given axes, on which more of them are stacked.
Merge: TypeAlias = Callable[[Sequence[State], Axes], State]
Count: TypeAlias = int | Array


def extreme(reduction: Reduction, arrays: Iterable[Array], stacked: Axes) -> Array:
    """Returns a maximum or minimum to serve as a reference, with a derivative of 0.

    Any reference gives the same statistic, so the derivative through it would cancel. A NaN may be
    dropped along the stacked axes, so only a sum can tell that a window holds one.
    """
    return reduction.fold(map(lax.stop_gradient, arrays), stacked, keeps_nan=False)


def highest(arrays: Iterable[Array], stacked: Axes) -> Array:
    """Returns the maximum by selects, which is faster than `extreme`, but may drop any NaN."""
    best = functools.reduce(lambda a, b: lax.select(lax.gt(a, b), a, b), arrays)
    return extreme(Reduction.MAX, [best], stacked)


def summed(terms: Iterable[Array], stacked: Axes) -> Array:
    """Adds up `terms`, and then their `stacked` axes, which may be long."""
    total = Reduction.SUM.fold(terms, ())
    return lax.reduce_sum(before_long_sum(total), stacked) if stacked else total


def each_part(change: Callable[[Array, Fill], Any], state: State, fills: Sequence[Fill]) -> State:
    """Returns a tuple of the same type as `state`, with `change(part, fill)` for each array."""
    pairs = zip(state, fills, strict=True)
    parts = (change(part, fill) if isinstance(part, Array) else part for part, fill in pairs)
    return tuple.__new__(type(state), parts)


def _split(split: Callable[[Array, Fill], Any], state: State, fills: Sequence[Fill]) -> list[State]:
    """Returns a state for each of the taps or covers that `split` makes of an array."""
    lists = each_part(split, state, fills)
    return [
        type(lists)(*(each[i] if isinstance(each, list) else each for each in lists))
        for i in range(len(lists[0]))
    ]


@dataclasses.dataclass(frozen=True)
class Merger:
    """Runs merges and sums over the windows of `plan`, for an input of `shape`."""

    tuning: Tuning
    plan: Plan
    shape: Shape

    @property
    def _geometry(self) -> Geometry:
        plan, _ = without_repeats(self.plan)
        plan = tuple(Adaptive(w.axis, w.length, 1) if is_whole_axis(w) else w for w in plan)
        return resolve(plan)

    def presence(self, mask: Array | None, dtype: DType) -> Count:
        """Returns 1 for each unmasked cell and 0 for the rest, or just 1 if no tap is absent."""
        if mask is None and all(map(_is_full, resolve(self.plan))):
            return 1
        mask = lax.full((1,) * len(self.shape), True) if mask is None else mask
        return present_cells(mask, self.plan, dtype)

    def counts(self, mask: Array | None, dtype: DType) -> Table:
        """Returns the number of cells in each window that are neither masked nor padding."""
        presence = self.presence(mask, dtype)
        if isinstance(presence, Array):
            return self.window_sums(presence)
        return as_real(real_cells(self.plan, len(self.shape), dtype), dtype)

    def window_sums(self, cells: Array) -> Array:
        return window_sums(self.tuning, cells, self.plan)

    def summed(self, terms: Iterable[Array], stacked: Axes = ()) -> Array:
        """Adds up a term for each of the parts that a merge was given."""
        total = Reduction.SUM.fold(terms, ())
        return lax.squeeze(whole_sums(total, stacked), stacked) if stacked else total

    def broadcast(self, y: Array, stacked: Axes = ()) -> Array:
        """Lines up a result of `summed` or `reduced` with the arrays that it came from."""
        return lax.expand_dims(y, stacked)

    def in_turn(self, results: Arrays) -> Arrays:
        """Passes `results` from one pass over the cells to the next."""
        return results

    def stored(self, state: State, fills: Sequence[Fill], cuts: Sequence[Cut] = ()) -> State:
        """Materializes each part of `state`, after `cuts` have padded it with `fills`."""
        return each_part(lambda x, fill: self.tuning.materialize(take(x, cuts, fill)), state, fills)

    def computed_once(self, cells: Array) -> Array:
        """Materializes `cells` if XLA would recompute them for each tap, unless padding will."""
        is_padded = has_padding(self.plan)
        repeats_work = self._overlaps and not is_padded and self.tuning.loops_for_each_result
        return self.tuning.materialize(cells) if repeats_work else cells

    def with_padding(
        self, stage: Stage, state: State, absent: Sequence[Fill], is_back: bool = False
    ) -> tuple[Stage, State]:
        """Materializes the padding of `state`, where that is faster than testing each tap."""
        if not (isinstance(stage, Sliding) and self.tuning.loops_for_each_result):
            return stage, state
        if any(window.is_mostly_padding for window in stage.windows):
            return stage, state
        cuts, stage = stage.with_padded_covers() if is_back else stage.with_padded_taps()
        return stage, self.stored(state, absent, cuts) if cuts else state

    @property
    def _overlaps(self) -> bool:
        return any(isinstance(window, Window) and window.overlaps for window in self.plan)

    def _pass(
        self,
        run: Callable[[State], State],
        state: State,
        may_copy: bool = True,
        is_last: bool = False,
    ) -> State:
        """Returns `run(state)`. To save memory it `may_copy` the old peaks."""
        result = run(state)
        arrays = {i: part for i, part in enumerate(result) if isinstance(part, Array)}
        has_sums = isinstance(state[1], Array)
        if self.tuning.loops_for_each_result and has_sums and may_copy:
            # The new peaks come last, so they can reuse the memory of the old sums.
            del arrays[0]
            arrays, peaks = self.tuning.materialize((arrays, state[0]))
            arrays[0] = self.tuning.materialize(run(type(state)(peaks, *state[1:]))[0])
        else:
            arrays = (self.tuning.around_merges if is_last else self.tuning.materialize)(arrays)
        return type(result)(*(arrays.get(i, part) for i, part in enumerate(result)))

    def reduced(self, cells: Array, reduction: Reduction) -> Array:
        """Returns the sum or the `highest` cell of whole axes. `cells` need not be stored."""

        def forward(stage: Stage, x: Array) -> Array:
            taps, stacked = stage.taps(x, reduction.identity(x.dtype)), stage.tap_axes
            is_sum = reduction is Reduction.SUM
            y = summed(taps, stacked) if is_sum else highest(taps, stacked)
            return self.tuning.materialize(y)

        pipeline = pipeline_for(Task.MERGE, self.tuning, self._geometry, self.shape)
        return walk(pipeline, cells, forward, reduction.combine)

    def merged(
        self, cells: State, absent: Sequence[Fill], merge: Merge[State], by_sums: bool = False
    ) -> State:
        """Returns the state of each window from that of each cell.

        `by_sums` is for a merge that only adds, and has barriers of its own. It gets the stages
        that suit a sum, and is never run a second time to save memory.
        """

        def forward(stage: Stage, state: State) -> State:
            is_last = stage is pipeline[-1]
            stage, state = self.with_padding(stage, state, absent)
            return self._pass(
                lambda state: merge(_split(stage.taps, state, absent), stage.tap_axes),
                state,
                may_copy=not by_sums and (state is not cells or self._overlaps),
                is_last=is_last,
            )

        task = Task.SUM if by_sums else Task.MERGE
        pipeline = pipeline_for(task, self.tuning, self._geometry, self.shape)
        windows = walk(pipeline, cells, forward, lambda *b: self.stored(merge(b, ()), absent))
        _, repeats = without_repeats(self.plan)
        return each_part(lambda y, fill: restored(y, repeats, fill), windows, absent)

    def merged_back(self, windows: State, absent: Sequence[Fill], merge: Merge[State]) -> State:
        """Returns for each cell the state of the windows that hold it, not materialized."""

        def covered(stage: Stage, state: State) -> State:
            parts, stacked = _split(stage.covers, state, absent), stage.cover_axes
            blocks = merge(parts, stacked) if len(parts) > 1 or stacked else parts[0]
            return each_part(lambda y, _: stage.flattened(y), blocks, absent)

        def back(stage: Stage, state: State) -> State:
            is_last = stage is pipeline[-1]
            stage, state = self.with_padding(stage, state, absent, is_back=True)
            run = functools.partial(covered, stage)
            return run(state) if is_last else self._pass(run, state)

        def without_copies(y: Array, fill: Fill) -> Array:
            """Merges the repeats of a window, which have one peak, and whose sums add up."""
            return condensed(y, repeats, Reduction.SUM if fill == 0 else Reduction.MIN)

        _, repeats = without_repeats(self.plan)
        pipeline = backwards(pipeline_for(Task.MERGE_BACK, self.tuning, self._geometry, self.shape))
        state = each_part(without_copies, windows, absent)
        return walk(pipeline, state, back, lambda *b: self.stored(merge(b, ()), absent))


def _is_full(window: Window | Bins) -> bool:
    """Whether every tap of every window has a cell, and the number of taps is concrete."""
    if isinstance(window, Window):
        return not window.is_padded
    return window.is_whole_axis and not is_symbolic_dim(window.length)
