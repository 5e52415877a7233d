// The kernels of `roi_align`. A bin's taps are listed once, as every pair of a tap down the map and
// a tap across it, and then serve all the channels.
#pragma once

#include "vectors.h"

using BoxSide = RegionWorkspace::Side;

// Lists the cells beside the samples of each of `bins`. Neighbouring samples share their taps,
// and a cell with no weight is left out, so that a NaN there has no effect.
void list_samples(const Samples& samples, Size length, Range bins, BoxSide& side) {
  const double start = samples.start, width = samples.width, halves = 2.0 * samples.total;
  const double spacing = 2 * width / halves, last = length - 1;
  for (Size bin = bins.begin; bin < bins.end; ++bin) {
    const Size known = side.taps.size();
    side.starts.push_back(known);
    double first = samples.first + (bin - double{samples.first_bin}) * samples.per_bin,
           stop = first + samples.per_bin;
    // At the default ratio a bin may have a vast number of samples, but they are then about a cell
    // apart, so few lie near the map.
    if (spacing > 0.25) {
      first = std::max(first, std::floor((-1 - start) / spacing) - 1);
      stop = std::min(stop, std::ceil((length - start) / spacing) + 1);
    }
    const auto add = [&](double cell, double weight) ALWAYS {
      const SideTap tap{static_cast<Size>(cell), weight / samples.per_bin};
      if (!(tap.weight > 0)) return;
      const Size size = side.taps.size();
      for (Size i = std::max(known, size - 2); i < size; ++i)
        if (side.taps[i].cell == tap.cell) return void(side.taps[i].weight += tap.weight);
      side.taps.push_back(tap);
    };
    for (Size i = 0; i < stop - first; ++i) {
      const double position = start + (2 * (first + i) + 1) * width / halves;
      if (!(-1 <= position && position <= length)) continue;
      const double clamped = std::clamp(position, 0.0, last), cell = static_cast<Size>(clamped);
      add(cell, 1 - (clamped - cell)), add(cell + 1, clamped - cell);
    }
  }
}

// Each of these handles `kCount` neighbouring channels, or vectors of them, of one bin. `cells` is
// the image's first cell in the first channel, and `at` is the bin's place in the box.
template <class Value, int kCount>
struct Channels {
  static constexpr Size kWidth = sizeof(Value) / sizeof(float), kAll = kWidth * kCount;
  const BoxView& box;
  List<Tap> taps;
  float* cells;
  Size at;

  INLINE float* cell(const Tap& tap, int i) const {
    return cells + tap.cell * box.pitch + i * kWidth * box.image_channel_pitch;
  }
  INLINE Size bin(int i) const { return at + i * kWidth * box.bin_channel_pitch; }

  // A long sum goes in runs, to keep its error small.
  INLINE void average() const {
    const Size run = taps.size() <= 1024 ? 32 : static_cast<Size>(std::sqrt(taps.size()));
    Value totals[kCount] = {};
    for (const Tap* tap = taps.first; tap != taps.last;) {
      Value parts[kCount] = {};
      for (const Tap* const stop = tap + std::min<Size>(run, taps.last - tap); tap != stop; ++tap) {
        UNROLL
        for (int i = 0; i < kCount; ++i) parts[i] += tap->weight * read<Value>(cell(*tap, i));
      }
      UNROLL
      for (int i = 0; i < kCount; ++i) totals[i] += parts[i];
    }
    UNROLL
    for (int i = 0; i < kCount; ++i) write(box.bins + bin(i), totals[i]);
  }

  INLINE void spread() const {
    Value cotangents[kCount];
    UNROLL
    for (int i = 0; i < kCount; ++i) cotangents[i] = read<Value>(box.bins + bin(i));
    for (const Tap tap : taps) {
      UNROLL
      for (int i = 0; i < kCount; ++i)
        write(cell(tap, i), read<Value>(cell(tap, i)) + tap.weight * cotangents[i]);
    }
  }
};

template <bool kSpreads>
INLINE void run_bin(const BoxView& box, List<Tap> taps, Size bin, Range channels) {
  Size c = channels.begin;
  const auto in_steps = [&](auto value, auto count) ALWAYS {
    using Step = Channels<decltype(value), count>;
    for (; c + Step::kAll <= channels.end; c += Step::kAll) {
      const Step step{box, taps, box.image + c * box.image_channel_pitch, box.place_of(bin, c)};
      kSpreads ? step.spread() : step.average();
    }
  };
  if (box.pitch > 1) {
    in_steps(Floats{}, std::integral_constant<int, kUnrolled>());
    in_steps(Floats{}, std::integral_constant<int, 1>());
  }
  in_steps(0.f, std::integral_constant<int, 3>());
  in_steps(0.f, std::integral_constant<int, 1>());
}

template <bool kSpreads>
void sample_box(const Regions& call, Size number, Range rows, Range channels,
                RegionWorkspace& work) {
  const BoxView box(call, number);
  const Size width = box.placed.width;
  const auto list = [&](int axis, Size length, Range bins, BoxSide& side) {
    side.taps.clear(), side.starts.clear();
    if (box.placed.kind > 0) list_samples(call.samples[2 * number + axis], length, bins, side);
    side.starts.resize(bins.size() + 1, side.taps.size());
  };
  list(0, box.placed.height, rows, work.down), list(1, width, {0, call.columns}, work.across);
  const auto taps_of = [](const BoxSide& side, Size bin) ALWAYS {
    return List<SideTap>{side.taps.data() + side.starts[bin],
                         side.taps.data() + side.starts[bin + 1]};
  };
  for (Size row = rows.begin; row < rows.end; ++row)
    for (Size column = 0; column < call.columns; ++column) {
      const List<SideTap> down = taps_of(work.down, row - rows.begin),
                          across = taps_of(work.across, column);
      const Size bin = row * call.columns + column, count = down.size() * across.size();
      Tap* const taps = work.taps.array<Tap>(count);
      Tap* tap = taps;
      for (const SideTap a : down)
        for (const SideTap b : across)
          *tap++ = {static_cast<int32_t>(a.cell * width + b.cell),
                    static_cast<float>(a.weight * b.weight)};
      if (count) run_bin<kSpreads>(box, {taps, tap}, bin, channels);
      if (!count && !kSpreads) box.leave_empty(bin, channels);
    }
}
