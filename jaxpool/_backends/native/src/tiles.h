// Chooses how to run a pool, and cuts its targets into *tiles*: disjoint boxes that fit a core's
// cache with their sources. links.h defines *target*, *source* and *link*. In the C++, a plane
// keeps its channels, so it is one entry of the first axis.
#pragma once

#include <array>
#include <functional>
#include <utility>

#include "links.h"

namespace jaxpool {

// Arrays have five axes. The middle three are pooled.
enum Dimension { kPlanes, kDepth, kHeight, kWidth, kChannels };
using Shape = std::array<Size, 5>;
using Box = std::array<Range, 5>;

inline Size volume(const Shape& shape, int from = kPlanes) {
  return std::accumulate(shape.begin() + from, shape.end(), Size{1}, std::multiplies<>());
}

struct Pool {
  std::array<Axis, 5> axes;  // the first and the last have windows of one cell
  bool backward;

  Shape shape(bool pooled) const {
    Shape shape;
    for (int i = 0; i < 5; ++i) shape[i] = pooled ? axes[i].outputs : axes[i].length;
    return shape;
  }
  Shape sources() const { return shape(backward); }
  Shape targets() const { return shape(!backward); }

  // Returns how many links a target has along axis `i`, on average.
  double links(int i) const { return 1.0 * axes[i].size * axes[i].outputs / targets()[i]; }

  // Returns the most sources that `count` neighbouring targets read along axis `i`.
  Size reach(int i, Size count) const {
    const Axis& axis = axes[i];
    const Size all = sources()[i];
    if (axis.is_adaptive()) return std::min(all, count * all / targets()[i] + 1);
    return std::min(all, backward ? ceil_div(count + axis.span() - 1, axis.stride)
                                  : (count - 1) * axis.stride + axis.span());
  }
};

constexpr int kUnrolled = 4;  // vectors that are folded at once

constexpr Size kSmallPlane = 512;  // with so few values, a plane for each lane fits the L1 cache

// What the lanes of a vector hold.
enum class Lanes {
  kChannels,
  kStrip,   // neighbours in a row: see strips.h
  kPlanes,  // see transposes.h
};

class Tiling {
 public:
  // Whether rows are pooled in a pass of their own, whose results several windows then share.
  // It sets the order of a gradient's sums, so it must not depend on the processor.
  const bool is_separate;
  const Size loads;  // how many vectors a strip loads to fetch its sources for one link
  const Lanes lanes;
  // Whether the `kUnrolled` vectors come from different planes, or else from neighbouring channels.
  const bool unrolls_across_planes;

  Tiling(const Pool& pool, Size width, Size threads)
      : is_separate(pays_to_separate(pool)),
        loads(!pool.backward && pool.axes[kWidth].stride != 1 ? 2 : 1),
        lanes(cheapest_lanes(pool, width)),
        unrolls_across_planes(pool.axes[kChannels].length < kUnrolled * width),
        targets_(pool.targets()),
        tile_(targets_) {
    // A transposed tile needs a plane for each lane. Other tiles keep their rows or channels long.
    const bool transposes = lanes == Lanes::kPlanes;
    const Size step = ceil_div(pool.sources()[kWidth], targets_[kWidth]) * targets_[kChannels];
    const Size planes = transposes ? width : unrolls_across_planes ? kUnrolled : 1;
    const Shape least{planes, 1, 1, ceil_div(transposes ? 128 : 512, step), is_separate ? 64 : 256};
    const Size per_thread = (volume(targets_) + volume(pool.sources())) / (2 * threads);
    while (halve(pool, least, std::clamp(per_thread, kMostValues / 8, kMostValues))) continue;
    for (int i = 0; i < 5; ++i) pieces_[i] = ceil_div(targets_[i], tile_[i]);
  }

  Size count() const { return volume(pieces_); }

  Box operator[](Size number) const {
    Box box;
    // The width changes last, since its links cost the most to make.
    for (const int i : {kChannels, kHeight, kDepth, kPlanes, kWidth}) {
      box[i] = {0, targets_[i]};
      if (pieces_[i] == 1) continue;
      const Size piece = std::exchange(number, number / pieces_[i]) % pieces_[i];
      box[i] = {piece * tile_[i], std::min(targets_[i], (piece + 1) * tile_[i])};
      if (i == kChannels)  // cut them evenly, so that no piece is shorter than a vector
        box[i] = {cut_channels(piece), cut_channels(piece + 1)};
    }
    return box;
  }

 private:
  static constexpr Size kMostValues = 1 << 17;  // that a tile reads and writes

  Size cut_channels(Size piece) const {
    if (piece == pieces_[kChannels]) return targets_[kChannels];
    return targets_[kChannels] / pieces_[kChannels] * piece / 16 * 16;
  }

  static bool pays_to_separate(const Pool& pool) {
    const Axis &depth = pool.axes[kDepth], &height = pool.axes[kHeight], &width = pool.axes[kWidth];
    const double rows = 1.0 * depth.size * height.size;
    const double rows_read = 1.0 * depth.length * height.length / depth.outputs / height.outputs;
    return width.fills_every_window() &&
           rows * width.size > rows_read * (width.size + 3) + 1.5 * rows + 6;
  }

  // Compares rough counts of the cycles for each target.
  Lanes cheapest_lanes(const Pool& pool, Size width) const {
    const Shape targets = pool.targets(), sources = pool.sources();
    const Size channels = targets[kChannels];
    if (channels >= width) return Lanes::kChannels;
    // Four lanes gain little from a permutation, and the baseline of x86 has none.
    if (width < 8 || !pool.axes[kWidth].fills_every_window()) return Lanes::kPlanes;
    const double rows = pool.links(kDepth) * pool.links(kHeight), columns = pool.links(kWidth);
    const double links = is_separate ? rows + columns + 3 : rows * columns;
    Size strip = width / channels;
    while (strip > 1 &&
           (pool.reach(kWidth, strip) - pool.reach(kWidth, 1) + 1) * channels > loads * width)
      --strip;
    const double pick = loads == 2 && width == 8 ? 6 : 4;  // AVX2 shuffles one vector at a time
    const double in_strips =
        (pick * links + 8) * ceil_div(targets[kWidth], strip) / targets[kWidth] / channels;
    const double copy_in = 12.0 * volume(sources, kDepth) / volume(targets, kDepth);
    const double copy_out = volume(targets, kDepth) <= kSmallPlane ? 14 : 28;
    const double in_planes =
        (3 * links + copy_in + copy_out) * ceil_div(targets[kPlanes], width) / targets[kPlanes];
    return in_strips < in_planes ? Lanes::kStrip : Lanes::kPlanes;
  }

  // Halves a tile that is too large, along the axis that most reduces its reading. Returns false
  // if the tile is small enough, or no axis reduces that enough.
  bool halve(const Pool& pool, const Shape& least, Size most) {
    Shape read;
    for (int i = 0; i < 5; ++i) read[i] = pool.reach(i, tile_[i]);
    const double row_links =
        tile_[kDepth] * pool.links(kDepth) * tile_[kHeight] * pool.links(kHeight);
    const double values = volume(tile_) + volume(read) + 4 * row_links;
    if (values <= most) return false;
    const auto half_of = [&](int i) {
      if (i == kPlanes) return ceil_div(tile_[i], 2 * least[i]) * least[i];
      return tile_[i] < 2 * least[i] ? tile_[i] : ceil_div(tile_[i], 2);
    };
    int best = -1;
    // With a separate pass over rows, each half pools the rows that both read, so halve less often.
    double best_score = is_separate && values < 4 * most ? 0.62 : 0.8;
    for (int i = 0; i < 5; ++i) {
      const Size half = half_of(i);
      if (half >= tile_[i]) continue;
      const double fraction = 1.0 * pool.reach(i, half) / read[i] * tile_[i] / (2 * half);
      const double score = (tile_[i] >= 2 * read[i] ? 0.5 : fraction) +
                           (i >= kWidth ? 0.06 : 0);  // prefer to keep rows long
      if (score < best_score - 0.01) best = i, best_score = score;
    }
    if (best >= 0) tile_[best] = half_of(best);
    return best >= 0;
  }

  Shape targets_, tile_, pieces_;
};

}  // namespace jaxpool
