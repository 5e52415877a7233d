// The arguments of a call that summarises windows along one axis, and its tasks. The array is
// `[planes][length][channels]`. whole_axes.h runs a single window, and rolling.h runs many.
#pragma once

#include <array>

#include "call.h"

namespace jaxpool {

// Each kind gives the results of its job in `_jobs.py`, or as many of them as are wanted.
enum class Kind { kMax, kMin, kSum, kMean, kVariance, kDeviation, kNorm, kPowerMean, kLogSumExp };
constexpr int kMostResults = 5;

struct Summaries {
  Kind kind;
  Size planes, channels;
  Axis axis;            // its stride and its dilation are 1
  bool counts_padding;  // whether padding is cells of 0, or else absent
  double ddof, floor;   // of a variance, and of a power mean's cells
  Size power;           // of a norm or a power mean
  const float* cells;
  const uint8_t* mask;  // null, or `[planes / planes_per_mask][length][mask_channels]`
  Size planes_per_mask;
  Size mask_channels;  // `channels`, or 1 if they share the mask
  Size result_count;
  std::array<uint32_t*, kMostResults> results;  // `[planes][outputs][channels]`

  bool is_whole_axis() const { return axis.outputs == 1 && axis.size == axis.length && !axis.low; }

  const float* cells_of(Size plane, Size channel) const {
    return cells + plane * axis.length * channels + channel;
  }

  const uint8_t* mask_of(Size plane, Size channel) const {
    if (!mask) return nullptr;
    const Size first = plane / planes_per_mask * axis.length * mask_channels;
    return mask + first + (mask_channels > 1 ? channel : 0);
  }

  // A task of whole axes takes some planes if there is one channel, or else a piece of a plane's
  // channels. Wide pieces read memory in long runs, but there must be enough for all the threads.
  static constexpr Size kWidestPiece = 1024, kCachedCells = 1 << 15;
  Size planes_at_once() const {
    return std::clamp<Size>(kCachedCells / axis.length / 8 * 8, 2, 256);
  }
  Size pieces(Size threads) const {
    const Size wanted = std::max(ceil_div(channels, kWidestPiece), ceil_div(threads, planes));
    return std::clamp<Size>(channels / (2 * kMostLanes), 1, wanted);
  }

  // Rolling windows are cut into runs, each a whole number of times the window's size. A task
  // takes one run, for a vector of channels, or else a different run in each lane.
  Size run_length() const {
    return axis.size * ceil_div(std::min<Size>(512, axis.outputs), axis.size);
  }
  Size runs() const { return ceil_div(axis.outputs, run_length()); }

  Size tasks(Size lanes, Size threads) const {
    if (is_whole_axis())
      return channels == 1 ? ceil_div(planes, planes_at_once()) : planes * pieces(threads);
    return channels == 1 ? ceil_div(planes * runs(), lanes)
                         : planes * runs() * ceil_div(channels, lanes);
  }
};

// What a thread keeps from one task to the next.
struct SummaryWorkspace {
  Scratch cells, states, results;
};

template <int kLanes>
void run(const Summaries& call, Size threads, Range tasks, SummaryWorkspace& work);

}  // namespace jaxpool
