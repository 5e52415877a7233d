// A *state* summarises some cells in each lane. `merged` joins the states of two sets of cells, and
// `alternate<0>` and `alternate<1>` take the even and the odd lanes of two states.
#pragma once

#include "doubles.h"

// One cell for each lane. `present` is all ones unless the cell is masked.
struct Cells {
  Floats values;
  Ints present;

  INLINE Floats or_else(Floats fill) const {
    return (Floats)choose_by(present, (Words)values, (Words)fill);
  }
  INLINE Floats or_zero() const { return (Floats)((Ints)values & present); }
};

// The highest cell, or NaN if there is one.
struct Peak {
  Floats value = Floats{} - INFINITY;
};

INLINE Peak merged(Peak a, Peak b) {
  return {(Floats)((Ints)(b.value > a.value ? b.value : a.value) | (b.value != b.value))};
}

template <int kOdd>
INLINE Peak alternate(Peak a, Peak b) {
  return {alternate<kOdd>(a.value, b.value)};
}

// The last NaN, or else the first highest cell. A `rank` settles what values cannot: it is the
// place of a NaN, and the complement of any other place.
struct Winner {
  Floats value = Floats{} - INFINITY;
  Ints rank = Ints{} + INT32_MIN;

  static INLINE Winner of(Cells cells, Ints places) {
    const Ints ranks = places ^ (cells.values == cells.values);
    return {cells.or_else(Winner().value),
            (Ints)choose_by(cells.present, (Words)ranks, (Words)Winner().rank)};
  }

  INLINE Ints place() const { return (rank < 0 ? ~rank : rank) | (rank == INT32_MIN); }
};

INLINE Winner merged(Winner a, Winner b) {
  const Ints wins = (b.value > a.value) | (~(b.value < a.value) & (b.rank > a.rank));
  return {(Floats)choose_by(wins, (Words)b.value, (Words)a.value),
          (Ints)choose_by(wins, (Words)b.rank, (Words)a.rank)};
}

template <int kOdd>
INLINE Winner alternate(Winner a, Winner b) {
  return {alternate<kOdd>(a.value, b.value), alternate<kOdd>(a.rank, b.rank)};
}

struct Total {
  Doubles sum{};
  Ints count{};

  static INLINE Total of(Cells cells) { return {to_doubles(cells.or_zero()), -cells.present}; }
  INLINE void add(Cells cells) { sum = sum + of(cells).sum, count -= cells.present; }
  INLINE Doubles mean() const { return sum / to_doubles(count > 0 ? count : 1); }
};

INLINE Total merged(Total a, Total b) { return {a.sum + b.sum, a.count + b.count}; }

template <int kOdd>
INLINE Total alternate(Total a, Total b) {
  return {alternate<kOdd>(a.sum, b.sum), alternate<kOdd>(a.count, b.count)};
}

// The sums of `x - anchor` and of its square. The anchor is one of the cells, so the squares exceed
// those about the mean by at most a factor of the count, and constant cells give exactly 0.
struct Moments {
  Floats anchor{};
  Total total;
  Doubles squares{};

  INLINE void add(Cells cells) {
    anchor = Cells{cells.values, cells.present & (total.count == 0)}.or_else(anchor);
    const Doubles deviation = to_doubles(cells.or_else(anchor)) - to_doubles(anchor);
    total = merged(total, {deviation, -cells.present}), squares = squares + deviation * deviation;
  }
};

INLINE Moments merged(Moments a, Moments b) {
  const Floats anchor = Cells{a.anchor, a.total.count > 0}.or_else(b.anchor);
  const Doubles shift = to_doubles(b.anchor) - to_doubles(anchor);
  const Doubles sum = b.total.sum + shift * to_doubles(b.total.count);
  return {anchor, merged(a.total, {sum, b.total.count}),
          a.squares + b.squares + shift * (b.total.sum + sum)};
}

using Results = std::array<Floats, kMostResults>;

INLINE Results results_of(const Summaries& call, const Total& total) {
  return {to_floats(call.kind == Kind::kMean ? total.mean() : total.sum)};
}

// Returns the value and the residuals of `xla/statistics/variances.py`, with the mean as anchor.
INLINE Results results_of(const Summaries& call, const Moments& moments) {
  const Doubles offset = moments.total.mean(), anchor = to_doubles(moments.anchor);
  const Doubles squares = at_least_zero(moments.squares - offset * moments.total.sum);
  const Doubles divisor = to_doubles(moments.total.count) - all_of(call.ddof),
                mean = anchor + offset;
  const Ints has_enough = to_floats(divisor) > 0;
  const Floats centre = Cells{to_floats(mean), has_enough}.or_zero();
  const Doubles gap = to_doubles(centre) - anchor - offset;
  if (call.kind == Kind::kVariance) {
    const Floats variance = Cells{to_floats(squares / divisor), has_enough}.or_zero();
    return {variance, centre, to_floats(gap), variance};
  }
  const Floats unit = binary_unit(to_floats(rough_root(mean * mean + squares, 2)));
  const Doubles scale = to_doubles(reciprocal(unit));
  const Floats root =
      Cells{square_root(to_floats(squares * scale * scale / divisor)), has_enough}.or_zero();
  return {root * unit, centre, to_floats(gap * scale), root, unit};
}
