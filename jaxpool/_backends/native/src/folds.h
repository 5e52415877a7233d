// A *fold* combines the links of a vector of targets, one `add` for each, into `results`: values,
// then any offsets and indices. `fetch(array)` loads what the link names in an array of `Sources`.
// A strip picks its lanes from up to `kMostLoads` vectors. With 0, one load has them in order.
#pragma once

#include "vectors.h"

struct Sources {
  const void *values, *offsets;
  const uint32_t* indices;
  uint32_t row_size;  // the taps in one row of a window
};

// Finds the last NaN, or else the first best cell. A `kSecond` pass chooses among rows' winners.
template <class Value, bool kIsMin, bool kWithIndices, bool kSecond>
struct Search {
  static constexpr int kResults = 2 + kWithIndices;
  static constexpr bool kReadsCells = !kSecond, kReadsWindows = false;
  static constexpr int kMostLoads = kSecond ? 0 : 2;
  Words results[kResults];

  INLINE void clear() {
    results[0] = (Words)(Floats{} + (kIsMin ? INFINITY : -INFINITY));
    for (int i = 1; i < kResults; ++i) results[i] = ~Words{};
  }

  template <bool kIsFirst, class Fetch>
  INLINE void add(const Sources& from, Fetch fetch, Words offset, Words index) {
    const Words cell = fetch(static_cast<const Value*>(from.values));
    if (kSecond) offset += fetch(static_cast<const uint32_t*>(from.offsets));
    if (kSecond && kWithIndices) index += fetch(from.indices);
    const Words link[] = {cell, offset, index};
    const auto verdict = compare<kIsMin>((Floats)cell, (Floats)results[0]);
    UNROLL
    for (int i = 0; i < kResults; ++i)
      results[i] = kIsFirst ? link[i] : choose(verdict, link[i], results[i]);
  }
};

// Gives each cell the sum of the cotangents of the windows whose offsets name it. A `kToRows` pass
// sends them only to the winner's row, and keeps the offset within that row for the next pass.
template <class Value, class Offset, bool kToRows>
struct SendBack {
  static constexpr int kResults = 1 + kToRows;
  static constexpr bool kReadsCells = false, kReadsWindows = kToRows || sizeof(Offset) == 1;
  static constexpr int kMostLoads = kToRows ? 0 : 1;
  Words results[kResults];

  INLINE void clear() {
    for (Words& result : results) result = Words{};
  }

  static INLINE void prefetch_windows(const Sources& from, Size first, Size count) {
    prefetch(static_cast<const Offset*>(from.offsets), first);
    UNROLL
    for (Size i = 0; i < count; i += 64 / sizeof(Value))
      prefetch(static_cast<const Value*>(from.values), first + i);
  }

  template <bool kIsFirst, class Fetch>
  INLINE void add(const Sources& from, Fetch fetch, Words offset, Words) {
    const Floats cotangent = (Floats)fetch(static_cast<const Value*>(from.values));
    const Words named = fetch(static_cast<const Offset*>(from.offsets));
    const Ints is_named = kToRows ? named - offset < from.row_size : named == offset;
    const Floats contribution = is_named ? cotangent : Floats{};
    results[0] = (Words)(kIsFirst ? contribution : (Floats)results[0] + contribution);
    if constexpr (kToRows) results[1] = is_named ? named - offset : results[1];
  }
};
