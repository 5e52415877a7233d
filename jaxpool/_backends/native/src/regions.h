// The arguments of a call on regions, and its tasks. bins.h runs them.
#pragma once

#include "call.h"

namespace jaxpool {

// `Placed` in `xla/regions/boxes.py` says what these numbers mean.
struct PlacedBox {
  int32_t origin, height, width;
  int32_t kind;  // 1 if the box is real, 0 if it gives zeros, and -1 if it gives NaN
};

// The fields of `Samples` in `xla/regions/samples.py`, for one box along one axis.
struct Samples {
  float start, width, total, per_bin, first;
};

struct Edges {
  int32_t start, stop;
};

enum class RegionJob { kAverage, kSpread, kFind, kSendBack };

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
  // channels. Otherwise a task is one row of a box's bins.
  Size channel_step() const { return channels_last ? kMostLanes : 1; }
  Size pieces(Size threads) const {
    return std::clamp<Size>(channels / channel_step(), 1, threads);
  }
  Size tasks(Size threads) const {
    return groups * (writes_maps() ? pieces(threads) : boxes * rows);
  }
};

// A cell that a bin reads, and its weight in an average.
struct Tap {
  int32_t cell;
  float weight;
};

// What a thread keeps from one task to the next.
struct RegionWorkspace {
  struct Side {
    std::vector<Tap> taps;
    std::vector<Size> starts;  // of each bin's taps
  } down, across;
  Scratch taps;
};

template <int kLanes>
void run(const Regions& call, Size threads, Range tasks, RegionWorkspace& work);

}  // namespace jaxpool
