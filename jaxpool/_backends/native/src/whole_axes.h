// Summarises a single window that holds a whole axis, in one or two passes over a task's cells.
#pragma once

#include "states.h"

// The results of one task. The lanes of each of its vectors are channels of one plane or, if there
// is one channel, neighbouring planes.
class Block {
 public:
  Size vectors;

  Block(const Summaries& call, Size threads, Size task) : call_(call) {
    if (call.channels == 1) {
      const Size first = task * call.planes_at_once();
      results_ = {first, std::min(first + call.planes_at_once(), call.planes)};
      const Size length = call.axis.length;
      ahead_ = length <= 2048 ? 2 * length * ceil_div(256, length) : 512;
    } else {
      const Size pieces = call.pieces(threads), piece = task % pieces;
      const auto cut = [&](Size i) { return call.channels * i / pieces / kMostLanes * kMostLanes; };
      plane_ = task / pieces;
      results_ = {cut(piece), piece + 1 == pieces ? call.channels : cut(piece + 1)};
    }
    vectors = ceil_div(results_.size(), kLanes);
  }

  // Sets each of `states` to the merged states of its cells, which are `state_of(cells, places,
  // reference)`. A reference is what an earlier pass found for the cell's window, such as its mean.
  // It comes from `references`, if those are given.
  template <class State, class StateOf>
  INLINE void fold(State* states, const Floats* references, StateOf state_of) const {
    if (call_.channels == 1)
      return call_.mask ? fold_planes<true>(states, references, state_of)
                        : fold_planes<false>(states, references, state_of);
    call_.mask_channels > 1 ? fold_channels<true>(states, references, state_of)
                            : fold_channels<false>(states, references, state_of);
  }

  INLINE void store(Size vector, const Results& results) const {
    const Size first = call_.channels == 1 ? results_.begin + vector * kLanes : channel(vector);
    for (Size i = 0; i < call_.result_count; ++i) {
      uint32_t* const to = call_.results[i] + plane_ * call_.channels + first;
      first + kLanes <= results_.end ? write(to, results[i])
                                     : store_first(to, (Words)results[i], results_.end - first);
    }
  }

 private:
  template <bool kIsMasked>
  static INLINE Cells read_cells(const float* cells, const uint8_t* mask) {
    return {read<Floats>(cells), kIsMasked ? (Ints)load(mask) > 0 : ~Ints{}};
  }

  // The last vector overlaps the one before.
  Size channel(Size vector) const {
    return std::min(results_.begin + vector * kLanes, results_.end - kLanes);
  }

  // Takes a few rows at a time across all the channels, so that it reads memory nearly in order.
  template <bool kMasksLanes, class State, class StateOf>
  void fold_channels(State* states, const Floats* references, StateOf state_of) const {
    constexpr Size kRows = 8;
    const Size length = call_.axis.length, channels = call_.channels;
    const float* const cells = call_.cells_of(plane_, 0);
    const uint8_t* const mask = call_.mask_of(plane_, 0);
    std::fill_n(states, vectors, State());
    for (Size row = 0; row < length;) {
      Size rows[kRows], count = 0;
      for (; row < length && count < kRows; ++row)
        rows[count] = row, count += kMasksLanes || !mask || mask[row];
      const auto fold_rows = [&](auto how_many, const Size* rows) ALWAYS {
        constexpr Size kCount = how_many;
        for (Size v = 0; v < vectors; ++v) {
          const Floats reference = references ? references[v] : Floats{};
          State state = states[v];
          UNROLL
          for (Size i = 0; i < kCount; ++i) {
            const Size at = rows[i] * channels + channel(v);
            prefetch(cells + at, kRows * channels);
            const Cells own =
                read_cells<kMasksLanes>(cells + at, kMasksLanes ? mask + at : nullptr);
            state = merged(state, state_of(own, (Ints)splat(rows[i]), reference));
          }
          states[v] = state;
        }
      };
      if (count == kRows) fold_rows(std::integral_constant<Size, kRows>(), rows);
      for (Size i = 0; i < count % kRows; ++i)
        fold_rows(std::integral_constant<Size, 1>(), rows + i);
    }
  }

  template <bool kIsMasked, class State, class StateOf>
  void fold_planes(State* states, const Floats* references, StateOf state_of) const {
    const auto* const each_reference = reinterpret_cast<const float*>(references);
    for (Size v = 0; v < vectors; ++v)
      states[v] = fold_group<kLanes, kIsMasked, State>(v * kLanes, each_reference, state_of);
  }

  // Returns a state in which each of `kCount` planes from `first` on has an equal share of the
  // lanes.
  template <int kCount, bool kIsMasked, class State, class StateOf>
  State fold_group(Size first, const float* references, StateOf state_of) const {
    State a, b;
    if (first >= results_.size()) return a;
    if constexpr (kCount == 2) {
      fold_pair<kIsMasked>(first, references, state_of, a, b);
    } else {
      a = fold_group<kCount / 2, kIsMasked, State>(first, references, state_of);
      b = fold_group<kCount / 2, kIsMasked, State>(first + kCount / 2, references, state_of);
    }
    return merged(alternate<0>(a, b), alternate<1>(a, b));
  }

  // Folds two planes at once, so that neither waits for its own last step. The lanes hold
  // neighbouring cells. If there is no second plane, the first stands in for it.
  template <bool kIsMasked, class State, class StateOf>
  INLINE void fold_pair(Size first, const float* references, StateOf state_of, State& a,
                        State& b) const {
    const Size length = call_.axis.length,
               numbers[] = {first, std::min(first + 1, results_.size() - 1)};
    const float* cells[2];
    const uint8_t* masks[2];
    for (const int i : {0, 1}) {
      cells[i] = call_.cells_of(results_.begin + numbers[i], 0);
      masks[i] = kIsMasked ? call_.mask_of(results_.begin + numbers[i], 0) : nullptr;
    }
    Ints lanes;
    UNROLL
    for (int i = 0; i < kLanes; ++i) lanes[i] = i;
    const auto add = [&](State& state, int i, Size at, Ints is_new) ALWAYS {
      Cells next = read_cells<kIsMasked>(cells[i] + at, kIsMasked ? masks[i] + at : nullptr);
      next.present &= is_new;
      prefetch(cells[i] + at, ahead_);
      const Floats reference = Floats{} + (references ? references[numbers[i]] : 0);
      state = merged(state, state_of(next, lanes + (int32_t)at, reference));
    };
    Size at = 0;
    for (; at + kLanes <= length; at += kLanes) add(a, 0, at, ~Ints{}), add(b, 1, at, ~Ints{});
    if (at == length) return;
    const Ints is_new = lanes >= (int32_t)(at + kLanes - length);
    add(a, 0, length - kLanes, is_new), add(b, 1, length - kLanes, is_new);
  }

  const Summaries& call_;
  Size plane_ = 0, ahead_ = 0;  // `ahead_` is how far ahead to prefetch the cells of planes
  Range results_;               // the channels of that plane, or else planes
};

INLINE Floats flipped(Floats v, uint32_t sign) { return (Floats)((Words)v ^ sign); }

// A minimum is the negative of the highest negative.
void find_peaks(const Block& block, uint32_t sign, Peak* peaks) {
  block.fold(peaks, nullptr, [=](Cells cells, Ints, Floats) ALWAYS {
    return Peak{Cells{flipped(cells.values, sign), cells.present}.or_else(Peak().value)};
  });
}

void find_totals(const Block& block, Total* totals) {
  block.fold(totals, nullptr, [](Cells cells, Ints, Floats) ALWAYS { return Total::of(cells); });
}

void run_extremes(const Summaries& call, const Block& block, SummaryWorkspace& work) {
  const uint32_t sign = call.kind == Kind::kMin ? 1u << 31 : 0;
  if (call.result_count == 1) {
    Peak* const peaks = work.states.array<Peak>(block.vectors);
    find_peaks(block, sign, peaks);
    for (Size v = 0; v < block.vectors; ++v) block.store(v, {flipped(peaks[v].value, sign)});
    return;
  }
  Winner* const winners = work.states.array<Winner>(block.vectors);
  block.fold(winners, nullptr, [=](Cells cells, Ints places, Floats) ALWAYS {
    return Winner::of({flipped(cells.values, sign), cells.present}, places);
  });
  for (Size v = 0; v < block.vectors; ++v)
    block.store(v, {flipped(winners[v].value, sign), (Floats)winners[v].place()});
}

void run_sums(const Summaries& call, const Block& block, SummaryWorkspace& work) {
  Total* const totals = work.states.array<Total>(block.vectors);
  find_totals(block, totals);
  for (Size v = 0; v < block.vectors; ++v) block.store(v, results_of(call, totals[v]));
}

// The anchor is the float nearest to the mean. No cell is nearer, so the squares cannot cancel.
void run_variances(const Summaries& call, const Block& block, SummaryWorkspace& work) {
  Total *const totals = work.states.array<Total>(2 * block.vectors), *const squares =
                                                                         totals + block.vectors;
  Floats* const anchors = work.cells.array<Floats>(block.vectors);
  find_totals(block, totals);
  for (Size v = 0; v < block.vectors; ++v) anchors[v] = to_floats(totals[v].mean());
  block.fold(squares, anchors, [](Cells cells, Ints, Floats anchor) ALWAYS {
    const Doubles deviation = to_doubles(cells.or_else(anchor)) - to_doubles(anchor);
    return Total{deviation * deviation};
  });
  for (Size v = 0; v < block.vectors; ++v) {
    const auto [sum, count] = totals[v];
    const Total deviations{sum - to_doubles(anchors[v]) * to_doubles(count), count};
    block.store(v, results_of(call, Moments{anchors[v], deviations, squares[v].sum}));
  }
}

// The residuals are those of `_OfRatios` in `xla/statistics/powers.py`. They scale each window
// by a number that no cell exceeds, which here is its norm.
void run_powers(const Summaries& call, const Block& block, SummaryWorkspace& work) {
  Total* const totals = work.states.array<Total>(block.vectors);
  const Size power = call.power;
  const bool is_mean = call.kind == Kind::kPowerMean;
  const Floats floor = Floats{} + static_cast<float>(call.floor);
  if (!is_mean && power == 2) {
    block.fold(totals, nullptr, [](Cells cells, Ints, Floats) ALWAYS {
      return Total{raised(to_doubles(cells.or_zero()), 2)};
    });
  } else {
    block.fold(totals, nullptr, [=](Cells cells, Ints, Floats) ALWAYS {
      const Floats x = is_mean ? cells.values : magnitude(cells.values);
      const Total cell = Total::of({x < floor ? floor : x, cells.present});
      return Total{raised(cell.sum, power), cell.count};
    });
  }
  for (Size v = 0; v < block.vectors; ++v) {
    const Floats values = nth_root(is_mean ? totals[v].mean() : totals[v].sum, power);
    const Floats norm = is_mean && call.result_count > 1 ? nth_root(totals[v].sum, power) : values;
    const Doubles scale = raised(to_doubles(reciprocal(binary_unit(norm))), power);
    block.store(v, {values, norm, to_floats(totals[v].sum * scale)});
  }
}

// This follows `_InOnePiece` in `xla/statistics/logsumexp.py`. It counts the cells that equal the
// peak instead of adding them, which keeps the digits of a result near 0.
void run_logsumexps(const Block& block, SummaryWorkspace& work) {
  Peak* const peaks = work.results.array<Peak>(block.vectors);
  Floats* const references = work.cells.array<Floats>(block.vectors);
  Total* const totals = work.states.array<Total>(block.vectors);
  find_peaks(block, 0, peaks);
  for (Size v = 0; v < block.vectors; ++v)
    references[v] = Cells{peaks[v].value, peaks[v].value != -INFINITY}.or_zero();
  block.fold(totals, references, [](Cells cells, Ints, Floats peak) ALWAYS {
    const Ints is_peak = cells.present & (cells.values == peak);
    const Cells terms{exp_of_negative(cells.values - peak), cells.present & ~is_peak};
    return Total{Total::of(terms).sum, -is_peak};
  });
  for (Size v = 0; v < block.vectors; ++v) {
    const Floats excess = to_floats(totals[v].sum + to_doubles(totals[v].count - 1)),
                 total = excess + 1;
    const Floats logs = log_of_one_plus(Cells{excess, excess > 0}.or_zero());
    block.store(v, {peaks[v].value + logs, references[v], Cells{1 / total, total != 0}.or_zero()});
  }
}

void run_whole_axes(const Summaries& call, const Block& block, SummaryWorkspace& work) {
  if (call.kind <= Kind::kMin) return run_extremes(call, block, work);
  if (call.kind <= Kind::kMean) return run_sums(call, block, work);
  if (call.kind <= Kind::kDeviation) return run_variances(call, block, work);
  if (call.kind <= Kind::kPowerMean) return run_powers(call, block, work);
  run_logsumexps(block, work);
}
