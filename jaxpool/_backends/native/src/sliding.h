// Slides a window along one axis of a tile. The window is a set of its cells' ranks in the tile,
// and changes only by the *slabs* that enter or leave: its cells at one position along that axis.
#pragma once

#include "rank_set.h"

constexpr uint32_t kNoRank = UINT32_MAX;  // the pick of a window that is empty or holds a NaN

struct Line {
  Side side;
  const uint32_t* ranks;
  Size pitch, rows, row_pitch, columns;  // the distance between slabs, and the shape of one
  uint32_t numbers, present;  // NaN have the ranks from `numbers`, and masked cells have `present`
  double q;
  Size rounding, picks;
};

// Calls `found(j, count, first, second)` for each window, with the ranks of its picks. A slab has
// `kAxes` axes or fewer. With `kHasGaps`, the tile has a cell that is masked or NaN.
template <int kAxes, bool kHasGaps, class Found>
void slide(const Line line, std::vector<uint64_t>& memory, Found found) {
  const Size rows = kAxes < 2 ? 1 : line.rows, columns = kAxes < 1 ? 1 : line.columns;
  RankSet set(memory, line.present, std::max<Size>(1, rows * columns));
  Size count = 0, nans = 0;
  const auto flip = [&](Size slab, int change) ALWAYS {
    for (Size row = 0; row < rows; ++row) {
      const uint32_t* const ranks = line.ranks + slab * line.pitch + row * line.row_pitch;
      const Size present = kHasGaps ? count_under(ranks, columns, line.present) : columns;
      set.flip(ranks, columns, change), count += change * present;
      if (kHasGaps && line.numbers < line.present)
        nans += change * (present - count_under(ranks, columns, line.numbers));
    }
  };
  const Side& side = line.side;
  Size head = 0, tail = 0, last_count = 0, first = 0, second = 0;
  for (Size j = 0, start = -side.lead; j < side.windows; ++j, start += side.step) {
    while (head < std::min(start + side.size, side.cells)) flip(head++, 1);
    while (tail < std::min(start, head)) flip(tail++, -1);
    if (count == 0 || nans) {
      found(j, count, kNoRank, kNoRank);
      continue;
    }
    if (kHasGaps || count != last_count) {  // with gaps, that test would be hard to predict
      const double exact = (count - 1) * line.q;
      last_count = count, second = std::ceil(exact);
      first = line.rounding == kFloor ? exact : line.rounding == kCeil ? second : std::rint(exact);
    }
    const uint32_t rank = set.nth(first);
    found(j, count, rank, line.picks == 2 ? set.nth(second) : rank);
  }
}

// Runs the copy of `slide` that is compiled for such a line.
template <class Found>
void slide(const Line& line, bool has_gaps, std::vector<uint64_t>& memory, Found found) {
  constexpr decltype(&slide<0, false, Found>) kCopies[][3] = {
      {slide<0, false>, slide<1, false>, slide<2, false>},
      {slide<0, true>, slide<1, true>, slide<2, true>}};
  kCopies[has_gaps][line.rows != 1 ? 2 : line.columns != 1](line, memory, found);
}
