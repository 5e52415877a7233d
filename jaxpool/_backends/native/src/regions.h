// The arguments of a call on regions, and its tasks. region_samples.h and region_maxima.h run
// them.
#pragma once

#include <cmath>

#include "call.h"

namespace jaxpool {

// `Placed` in `xla/regions/boxes.py` says what these numbers mean.
struct PlacedBox {
  int32_t origin, height, width;
  int32_t kind;  // 1 if the box is real, 0 if it gives zeros, and -1 if it gives NaN
};

// The fields of `Samples` in `xla/regions/samples.py`, for one box along one axis.
struct Samples {
  float start, width, total, per_bin, first, first_bin;
};

struct Edges {
  int32_t start, stop;
};

enum class RegionJob { kAverage, kSpread, kFind, kSendBack };

// A *group* is some maps and the boxes on them, such as one item of a `vmap`.
// Each group has its maps in turn, each map has its images, and each box has its bins. The channels
// come after or before the cells of an image, and the bins of a box.
struct Regions {
  RegionJob job;
  Size groups, boxes, cells, channels;  // `boxes` and `cells` are those of one group
  Size rows, columns;                   // of a box's bins
  bool channels_last;
  const PlacedBox* placed;  // `[groups][boxes]`
  const Samples* samples;   // `[groups][boxes][2]`, for an average in either direction
  const Edges* edges;       // `[groups][boxes][rows + columns]`, to find maxima
  float *maps, *bins;
  int32_t* offsets;  // like `bins`, or null

  bool writes_maps() const { return job == RegionJob::kSpread || job == RegionJob::kSendBack; }

  // Boxes overlap, so each task of a gradient takes all of a group's boxes, for a piece of the
  // channels, and adds to maps that the caller has filled with zeros. Otherwise a task is one row
  // of a box's bins.
  Size channel_step() const { return channels_last ? kMostLanes : 1; }
  Size pieces(Size threads) const {
    return std::clamp<Size>(channels / channel_step(), 1, threads);
  }
  Size tasks(Size threads) const {
    return groups * (writes_maps() ? pieces(threads) : boxes * rows);
  }
  Range boxes_of(Size task, Size threads) const {
    const Size group = task / pieces(threads);
    return {group * boxes, (group + 1) * boxes};
  }
  Range channels_of(Size task, Size threads) const {
    const Size count = pieces(threads), step = channel_step();
    const auto cut = [&](Size i) {
      return i == count ? channels : channels / step * i / count * step;
    };
    return {cut(task % count), cut(task % count + 1)};
  }
};

// One box's image and bins. A pitch is the distance between neighbours in memory.
struct BoxView {
  PlacedBox placed;
  float *image, *bins;
  int32_t* offsets;
  Size area, pitch, image_channel_pitch, bin_channel_pitch;

  BoxView(const Regions& call, Size box) : placed(call.placed[box]) {
    const Size count = call.rows * call.columns, first = box * count * call.channels;
    area = Size{placed.height} * placed.width;
    const bool fits = placed.origin >= 0 && placed.height > 0 && placed.width > 0 &&
                      placed.origin + area <= call.cells;
    if (!fits) placed = {0, 0, 0, std::min(placed.kind, 0)};
    image = call.maps + (box / call.boxes * call.cells + placed.origin) * call.channels;
    bins = call.bins + first, offsets = call.offsets ? call.offsets + first : nullptr;
    pitch = call.channels_last ? call.channels : 1;
    image_channel_pitch = call.channels_last ? 1 : area;
    bin_channel_pitch = call.channels_last ? 1 : count;
  }

  Size place_of(Size bin, Size channel) const { return bin * pitch + channel * bin_channel_pitch; }

  void leave_empty(Size bin, Range channels) const {
    for (Size c = channels.begin; c < channels.end; ++c) {
      bins[place_of(bin, c)] = placed.kind < 0 ? NAN : 0;
      if (offsets) offsets[place_of(bin, c)] = -1;
    }
  }
};

// A cell that a bin reads, and its weight in an average.
struct Tap {
  int32_t cell;
  float weight;
};

// The same along one side of a bin. Its weight may be the sum of thousands of samples' weights.
struct SideTap {
  Size cell;
  double weight;
};

// What a thread keeps from one task to the next.
struct RegionWorkspace {
  struct Side {
    std::vector<SideTap> taps;
    std::vector<Size> starts;  // of each bin's taps
  } down, across;
  Scratch taps, columns;
};

template <int kLanes>
void run(const Regions& call, Size threads, Range tasks, RegionWorkspace& work);

}  // namespace jaxpool
