// The arguments of a call for quantiles, and its *tiles*: boxes of windows whose cells are sorted
// together. picking.h runs them.
#pragma once

#include <array>

#include "links.h"

namespace jaxpool {

// One axis of a tile: some windows, and the cells under them, which lie a dilation apart.
struct Side {
  Size first_window, period, windows;  // window `j` is `first_window + j * period`
  Size first_cell, dilation, cells;
  Size size, step, lead;  // window `j` starts at the side's cell `j * step - lead`

  Range run(Size j) const {
    const Size start = j * step - lead;
    return {std::clamp<Size>(start, 0, cells), std::clamp<Size>(start + size, 0, cells)};
  }
};

// Cuts an axis into sides. Windows share cells only if they are a multiple of `period` apart.
struct Sides {
  static constexpr Size kLength = 3;  // in windows, so that a cell is sorted 4/3 times an axis

  Axis axis;
  Size period, step, windows, parts;

  Sides(const Axis& axis) : axis(axis) {
    const Size grid = std::gcd(axis.stride, axis.dilation);
    period = axis.dilation / grid, step = axis.stride / grid;
    const Size all = ceil_div(axis.outputs, period);
    parts = ceil_div(all, step >= axis.size ? 1 : ceil_div(kLength * axis.size, step));
    windows = ceil_div(all, parts);
  }

  Size count() const { return std::min(period, axis.outputs) * parts; }

  // Returns for how many windows in a row a cell stays.
  double overlap() const { return std::min<double>(windows, 1.0 * axis.size / step); }

  Side operator[](Size number) const {
    const Size first = number / parts + number % parts * windows * period, gap = axis.dilation;
    const Size count = std::clamp<Size>(ceil_div(axis.outputs - first, period), 0, windows);
    const Size start = std::min(first, axis.outputs) * axis.stride - axis.low;
    const Size lead = std::max<Size>(0, ceil_div(-start, gap));
    const Size end = std::min((count - 1) * step + axis.size, ceil_div(axis.length - start, gap));
    const Size cells = std::max<Size>(0, end - lead);
    return {first, period, count, start + lead * gap, gap, cells, axis.size, step, lead};
  }
};

enum Rounding { kFloor, kCeil, kRound };

// A window has one *pick* for each quantile, or two. The first rounds `(cells - 1) * q` as
// `rounding` says, and the second rounds it up.
struct Quantiles {
  Size planes;
  std::array<Sides, 3> sides;
  std::vector<double> qs;
  Size rounding, picks, key_bytes;
  bool has_nan;                     // whether the highest key stands for NaN
  const void* keys;                 // [planes][cells]
  const bool* mask;                 // the same, or null
  uint32_t* counts;                 // [planes][windows]
  std::array<void*, 2> picked;      // [planes][qs][windows]. For one pick, both are the same
  std::array<uint32_t*, 2> places;  // the same, but the first may be null

  Size tiles() const { return planes * sides[0].count() * sides[1].count() * sides[2].count(); }
};

// What a thread keeps from one tile to the next.
struct QuantileWorkspace {
  std::vector<uint64_t> items, set;
};

template <int kLanes>
void run(const Quantiles& call, Range tiles, QuantileWorkspace& work);

}  // namespace jaxpool
