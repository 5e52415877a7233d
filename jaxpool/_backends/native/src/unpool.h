// Unpooling. An index becomes an address only after it is checked.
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
  Bits spoiled;  // fills a channel in which an index is out of range
  bool backward;
  Size blocks = 1;  // of channels

  void share_among(Size threads) {
    blocks = std::clamp<Size>(channels / kLeastChannels, 1,
                              ceil_div(2 * threads, std::max<Size>(1, planes)));
  }

  Size count() const { return planes * blocks; }

  void run(Range tasks) const {
    std::vector<uint8_t> is_spoiled, is_taken;
    for (Size task = tasks.begin; task < tasks.end; ++task) {
      const Size plane = task / blocks, block = task % blocks;
      const Size first = channels / blocks * block;
      const Size width = block + 1 < blocks ? channels / blocks : channels - first;
      const Size value = plane * values * channels + first, cell = plane * cells * channels + first;
      is_spoiled.assign(width, false);
      if (backward) {
        is_taken.assign(cells * width, false);
        read_back(sources + cell, indices + value, targets + value, width, is_spoiled.data(),
                  is_taken.data());
      } else {
        write_out(sources + value, indices + value, targets + cell, width, is_spoiled.data());
      }
      for (Size c = 0; c < width; ++c)
        for (Size i = 0; is_spoiled[c] && i < (backward ? values : cells); ++i)
          targets[(backward ? value : cell) + i * channels + c] = spoiled;
    }
  }

 private:
  // In order, so the last of a repeated index stays. Cells are zeroed just ahead of the indices,
  // which mostly rise, so they are still in the cache when they are written.
  void write_out(const Bits* from, const int32_t* places, Bits* to, Size width,
                 uint8_t* is_spoiled) const {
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
        if (index < 0 || index >= cells) return void(is_spoiled[c] |= index != -1);
        zero_up_to(std::min(cells, index + ahead));
      }
      to[index * pitch + c] = from[at];
    });
    zero_up_to(cells);
  }

  // In reverse, so the first to take a cell is the one that was kept.
  void read_back(const Bits* from, const int32_t* places, Bits* to, Size width, uint8_t* is_spoiled,
                 uint8_t* is_taken) const {
    const Size limit = cells, pitch = channels;
    each_value(width, true, [&](Size at, Size c) {
      const Size index = places[at];
      if (index < 0 || index >= limit) return void((to[at] = 0, is_spoiled[c] |= index != -1));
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
