// Unpooling writes each *value* to the *cell* that its index names, and its gradient reads it back.
// A task is a block of channels of one plane. An index is checked before it becomes an address.
#pragma once

#include <utility>

#include "links.h"

namespace jaxpool {

// Arrays are [planes][values or cells][channels]. `Bits` is an integer as wide as their floats.
template <class Bits>
struct Unpool {
  static constexpr Size kLeastChannels = 16;  // so that threads seldom share a cache line

  Size planes, values, cells, channels;
  const Bits* sources;
  const int32_t* indices;
  Bits* targets;
  Bits error_fill;  // fills a channel in which an index is out of range
  bool backward;
  Size blocks = 1;  // of channels

  void split_among(Size threads) {
    blocks = std::clamp<Size>(channels / kLeastChannels, 1,
                              ceil_div(2 * threads, std::max<Size>(1, planes)));
  }

  Size count() const { return planes * blocks; }

  void run(Range tasks) const {
    std::vector<uint8_t> has_error, is_taken;
    for (Size task = tasks.begin; task < tasks.end; ++task) {
      const Size plane = task / blocks, block = task % blocks;
      const Size first = channels / blocks * block;
      const Size width = block + 1 < blocks ? channels / blocks : channels - first;
      const Size value = plane * values * channels + first, cell = plane * cells * channels + first;
      has_error.assign(width, false);
      if (backward) {
        is_taken.assign(cells * width, false);
        gather(sources + cell, indices + value, targets + value, width, has_error.data(),
               is_taken.data());
      } else {
        scatter(sources + value, indices + value, targets + cell, width, has_error.data());
      }
      for (Size c = 0; c < width; ++c)
        for (Size i = 0; has_error[c] && i < (backward ? values : cells); ++i)
          targets[(backward ? value : cell) + i * channels + c] = error_fill;
    }
  }

 private:
  // Goes in order, so the last of a repeated index stays. Cells are zeroed just ahead of the
  // indices, which mostly rise, so they are still in the cache when they are written.
  void scatter(const Bits* from, const int32_t* places, Bits* to, Size width,
               uint8_t* has_error) const {
    Size zeroed = 0;
    const auto zero_up_to = [&](Size end) {
      if (width == channels)
        std::fill(to + zeroed * width, to + end * width, Bits{});
      else
        for (Size i = zeroed; i < end; ++i) std::fill_n(to + i * channels, width, Bits{});
      zeroed = end;
    };
    const Size ahead = ceil_div(1024, width), pitch = channels;
    each_value(width, false, [&](Size at, Size c) {
      const Size index = places[at];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(zeroed)) {
        if (index < 0 || index >= cells) return void(has_error[c] |= index != -1);
        zero_up_to(std::min(cells, index + ahead));
      }
      to[index * pitch + c] = from[at];
    });
    zero_up_to(cells);
  }

  // Goes in reverse, so the first value to take a cell is the one that `scatter` kept.
  void gather(const Bits* from, const int32_t* places, Bits* to, Size width, uint8_t* has_error,
              uint8_t* is_taken) const {
    const Size limit = cells, pitch = channels;
    each_value(width, true, [&](Size at, Size c) {
      const Size index = places[at];
      if (index < 0 || index >= limit) return void((to[at] = 0, has_error[c] |= index != -1));
      to[at] = from[index * pitch + c] & (std::exchange(is_taken[index * width + c], 1) - Bits{1});
    });
  }

  template <class Visit>
  void each_value(Size width, bool reversed, Visit visit) const {
    const Size step = reversed ? -channels : channels;
    Size at = reversed ? (values - 1) * channels : 0;
    if (width == 1)
      for (Size left = values; left--; at += step) visit(at, 0);
    else
      for (Size left = values; left--; at += step)
        for (Size c = 0; c < width; ++c) visit(at + c, c);
  }
};

}  // namespace jaxpool
