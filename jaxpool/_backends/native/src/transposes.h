// Copies a box between an array and *scratch*, a thread's own memory, in which neighbouring planes
// are the lanes of a vector. Short rows can then be pooled as if they had many channels.
#pragma once

#include "vectors.h"

// Moves `count` cells from each of `starts` on. Short runs may read, or write, as far as `end`.
template <bool kToScratch, class T>
void transpose_cells(T* array, const Size (&starts)[kLanes], Size count, Size end, Size next,
                     uint32_t* scratch) {
  Words rows[kLanes];
  if (count < kLanes) {
    UNROLL
    for (int i = 0; i < kLanes; ++i)
      rows[i] = kToScratch  ? load_before(array, starts[i], end)
                : i < count ? load(scratch + i * kLanes)
                            : Words{};
    transpose(rows);
    UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (kToScratch && i < count) store(scratch + i * kLanes, rows[i]);
      if (!kToScratch)
        starts[i] + kLanes <= end ? store(array + starts[i], rows[i])
                                  : store_first(array + starts[i], rows[i], count);
    }
    return;
  }
  for (Size done = 0; done < count; done += kLanes) {
    const Size at = std::min(done, count - kLanes);  // the last square overlaps the one before
    UNROLL
    for (int i = 0; i < kLanes; ++i) {
      // The processor's own prefetcher cannot follow so many streams.
      prefetch(array + starts[i] + at, next);
      rows[i] = kToScratch ? load(array + starts[i] + at) : load(scratch + (at + i) * kLanes);
    }
    transpose(rows);
    UNROLL
    for (int i = 0; i < kLanes; ++i)
      kToScratch ? store(scratch + (at + i) * kLanes, rows[i])
                 : store(array + starts[i] + at, rows[i]);
  }
}

template <bool kToScratch>
void transpose_box(const View& view, const View& scratch) {
  const Shape size = view.size(), pitches = view.pitches();
  const bool is_whole = view.contiguous_from() == kPlanes;
  const int first = std::max<int>(kDepth, view.contiguous_from());
  const Size count = volume(size, first), origin = view.origin();
  const Size end = kToScratch ? volume(view.shape) : is_whole ? origin + volume(size) : 0;
  // What to prefetch: the next planes if they are small, or else further along these.
  const Size next = is_whole && count <= kSmallPlane ? kLanes * count : 64;
  for (int i = 0; i < 3 && view.arrays[i].data && count; ++i)
    typed(i, view.arrays[i], [&](auto* array) {
      uint32_t* copy = static_cast<uint32_t*>(scratch.arrays[i].data);
      for (Size p = 0; p < size[kPlanes]; p += kLanes)
        for (Size d = 0; d < (first > kDepth ? size[kDepth] : 1); ++d)
          for (Size h = 0; h < (first > kHeight ? size[kHeight] : 1); ++h, copy += count * kLanes) {
            Size starts[kLanes];  // spare lanes repeat the last plane
            for (Size lane = 0; lane < kLanes; ++lane)
              starts[lane] = origin + std::min(p + lane, size[kPlanes] - 1) * pitches[kPlanes] +
                             d * pitches[kDepth] + h * pitches[kHeight];
            transpose_cells<kToScratch>(array, starts, count, end, next, copy);
          }
    });
}
