// Finds the windows, at a stride of 1, that hold enough true cells of a mask. Counts are exact, so
// unlike a sum of floats, a count can add the cell that enters and subtract the one that leaves.
#pragma once

#include "links.h"

namespace jaxpool {

// The mask is `[planes][length][channels]`. A task is a run of windows, for a piece of the
// channels.
struct Presence {
  Size channels;
  Axis axis;
  Size least;
  const uint8_t* mask;
  bool* filled;

  static constexpr Size kPiece = 16;
  Size run_length() const { return std::max<Size>(8 * axis.size, 2048); }
  Size runs() const { return ceil_div(axis.outputs, run_length()); }
  Size tasks_per_plane() const { return runs() * ceil_div(channels, kPiece); }

  void run(Size task) const {
    const Size plane = task / tasks_per_plane(), piece = task % tasks_per_plane() / runs();
    const Size first = task % runs() * run_length();
    const Range windows{first, std::min(first + run_length(), axis.outputs)};
    if (channels >= kPiece && (piece + 1) * kPiece <= channels)
      return slide<kPiece>(plane, piece * kPiece, windows);
    for (Size channel = piece * kPiece; channel < channels; ++channel)
      slide<1>(plane, channel, windows);
  }

 private:
  static constexpr Size kBatch = 32;

  // Settles a batch of neighbouring windows at once, if their counts cannot cross `wanted`. `count`
  // is that of the first window without its last cell, and is moved past the batch.
  static bool skips(const uint8_t* cells, Size size, int32_t wanted, int32_t& count,
                    bool* results) {
    uint8_t entering = 0, leaving = 0, losses = 0;
    for (int i = 0; i < kBatch; ++i) {
      entering += cells[size - 1 + i], leaving += cells[i];
      losses += cells[i] > cells[size + i];
    }
    const bool all_have_enough = count + cells[size - 1] - losses >= wanted;
    if (!all_have_enough && count + entering >= wanted) return false;
    std::fill_n(results, kBatch, all_have_enough);
    count += entering - leaving;
    return true;
  }

  // Compilers turn the loops over a constant number of channels into vector instructions.
  template <int kChannels>
  void slide(Size plane, Size channel, Range windows) const {
    static constexpr uint8_t kPadding[kChannels] = {};
    const Size pitch = channels, length = axis.length, size = axis.size, low = axis.low;
    const uint8_t* const cells = mask + plane * length * pitch + channel;
    bool* const results = filled + plane * axis.outputs * pitch + channel;
    const auto row = [&](Size i) {
      return uint64_t(i) < uint64_t(length) ? cells + i * pitch : kPadding;
    };
    const int32_t wanted = std::min(least, size + 1);
    int32_t counts[kChannels] = {};
    const Size start = windows.begin - low;
    for (Size i = std::max<Size>(start, 0); i < std::min(start + size - 1, length); ++i)
      for (int c = 0; c < kChannels; ++c) counts[c] += cells[i * pitch + c];
    for (Size i = windows.begin; i < windows.end; ++i) {
      if (kChannels == 1 && pitch == 1 && (i - windows.begin) % kBatch == 0) {
        while (i - low >= 0 && i + kBatch < windows.end && i - low + size + kBatch <= length &&
               skips(cells + i - low, size, wanted, counts[0], results + i))
          i += kBatch;
      }
      const uint8_t *const last = row(i - low + size - 1), *const first = row(i - low);
      bool has_enough[kChannels];
      for (int c = 0; c < kChannels; ++c) {
        has_enough[c] = counts[c] + last[c] >= wanted;
        counts[c] += last[c] - first[c];
      }
      std::copy_n(has_enough, kChannels, results + i * pitch);
    }
  }
};

}  // namespace jaxpool
