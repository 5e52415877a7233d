// Lists what a kernel reads along one axis. It writes *targets* and reads *sources*: going forward
// those are windows and their cells, and going backward they are cells and the windows over them.
// A *link* joins a target to one of its sources.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace jaxpool {

using Size = int64_t;

inline Size ceil_div(Size a, Size b) { return a > 0 ? (a + b - 1) / b : a / b; }

struct Range {
  Size begin = 0, end = 0;
  Size size() const { return end - begin; }
  bool operator==(Range other) const { return begin == other.begin && end == other.end; }
};

// Tap `t` of window `i` is cell `i * stride + t * dilation - low`. A stride of 0 is adaptive.
struct Axis {
  Size length, outputs, size, stride, dilation, low;
  uint32_t offset_stride, index_stride;  // what a tap adds to an offset, and a cell to an index
  bool indexes_alone = false;            // no offset is wanted, so the index takes its place

  bool is_adaptive() const { return stride == 0; }
  Size span() const { return (size - 1) * dilation + 1; }

  bool fills_every_window() const {
    return dilation <= length && extent(0).end > 0 && extent(outputs - 1).begin < length;
  }

  // Returns the cells from window `i`'s first tap to its last, padding included.
  Range extent(Size i) const {
    if (is_adaptive()) return {i * length / outputs, ceil_div((i + 1) * length, outputs)};
    return {i * stride - low, i * stride - low + span()};
  }

  Range windows_over(Range cells) const {
    if (is_adaptive())
      return {cells.begin * outputs / length, ceil_div(cells.end * outputs, length)};
    return {std::max<Size>(0, ceil_div(cells.begin + low - span() + 1, stride)),
            std::min(outputs, ceil_div(cells.end + low, stride))};
  }

  // Calls `visit(window, cell, tap)` in order, for each tap that lands on one of `cells`.
  template <class Visit>
  void each_tap(Range windows, Range cells, Visit visit) const {
    for (Size i = windows.begin; i < windows.end; ++i) {
      const auto [start, stop] = extent(i);
      Size tap = start < cells.begin ? ceil_div(cells.begin - start, dilation) : 0;
      for (; start + tap * dilation < std::min(stop, cells.end); ++tap)
        visit(i, start + tap * dilation, tap);
    }
  }
};

struct Link {
  Size source;
  uint32_t offset, index;  // what this axis adds to those of the cell
};

template <class T>
struct List {
  const T *first, *last;
  const T* begin() const { return first; }
  const T* end() const { return last; }
  Size size() const { return last - first; }
};

// The links of a range of targets. None leads outside the array, whatever the axis says.
class Links {
 public:
  Range targets, sources;

  List<Link> operator[](Size target) const {
    return {links_.data() + starts_[target], links_.data() + starts_[target + 1]};
  }

  Size count() const { return links_.size(); }

  // Every call must pass the same axis. A link's source counts from `sources.begin`.
  void make(const Axis& axis, bool backward, Range wanted) {
    if (wanted == targets) return;
    targets = wanted;
    const Range windows = backward ? axis.windows_over(targets) : targets;
    const Range cells = backward ? targets : Range{0, axis.length};
    sources = {INT64_MAX, 0};
    starts_.assign(targets.size() + 2, 0);
    axis.each_tap(windows, cells, [&](Size window, Size cell, Size) {
      const Size source = backward ? window : cell;
      sources = {std::min(sources.begin, source), std::max(sources.end, source + 1)};
      ++starts_[(backward ? cell : window) - targets.begin + 2];
    });
    sources.begin = std::min(sources.begin, sources.end);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    links_.resize(starts_.back());
    axis.each_tap(windows, cells, [&](Size window, Size cell, Size tap) {
      const uint32_t offset = static_cast<uint32_t>(tap) * axis.offset_stride;
      const uint32_t index = static_cast<uint32_t>(cell) * axis.index_stride;
      links_[starts_[(backward ? cell : window) - targets.begin + 1]++] = {
          (backward ? window : cell) - sources.begin, axis.indexes_alone ? index : offset, index};
    });
  }

  // Links each target to itself, for a pass that does not pool this axis.
  void make_identity(Size count) { make({count, count, 1, 1, 1, 0, 0, 0}, false, {0, count}); }

 private:
  std::vector<Size> starts_;
  std::vector<Link> links_;
};

}  // namespace jaxpool
