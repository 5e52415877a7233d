// Pools the bins of boxes. A bin's taps are listed once, as every pair of a tap down the map and
// a tap across it, and then serve all the channels.
#pragma once

#include "vectors.h"

using BoxSide = RegionWorkspace::Side;

// Lists the cells beside the samples of each of `bins`. A cell that several samples read is listed
// once, and a cell with no weight is left out, so that a NaN there has no effect.
void list_samples(const Samples& samples, Size length, Range bins, BoxSide& side) {
  const double start = samples.start, width = samples.width, halves = 2.0 * samples.total;
  const double spacing = 2 * width / halves, last = length - 1;
  for (Size bin = bins.begin; bin < bins.end; ++bin) {
    const Size known = side.taps.size();
    side.starts.push_back(known);
    double first = samples.first + 1.0 * bin * samples.per_bin, stop = first + samples.per_bin;
    if (spacing > 0.25) {  // a bin may have a vast number of samples, but few lie near the map
      first = std::max(first, std::floor((-1 - start) / spacing) - 1);
      stop = std::min(stop, std::ceil((length - start) / spacing) + 1);
    }
    const auto add = [&](double cell, double weight) ALWAYS {
      const Tap tap{static_cast<int32_t>(cell), static_cast<float>(weight / samples.per_bin)};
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

void list_cells(const Edges* edges, Size length, Range bins, BoxSide& side) {
  for (Size bin = bins.begin; bin < bins.end; ++bin) {
    side.starts.push_back(side.taps.size());
    for (int32_t cell = std::max(edges[bin].start, 0);
         cell < std::min<Size>(edges[bin].stop, length); ++cell)
      side.taps.push_back({cell, 1});
  }
}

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
};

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

  // A single channel fills a vector too, since a branch on the data would often be mispredicted.
  INLINE void find() const {
    const auto fetch = [&](const Tap& tap, int i) ALWAYS {
      if constexpr (kWidth > 1) return read<Words>(cell(tap, i));
      return splat(read<uint32_t>(cell(tap, i)));
    };
    Words best[kCount], places[kCount];
    UNROLL
    for (int i = 0; i < kCount; ++i)
      best[i] = fetch(*taps.first, i), places[i] = splat(taps.first->cell);
    for (const Tap& tap : List<Tap>{taps.first + 1, taps.last}) {
      UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Words next = fetch(tap, i);
        const auto verdict = compare<false>((Floats)next, (Floats)best[i]);
        best[i] = choose(verdict, next, best[i]),
        places[i] = choose(verdict, splat(tap.cell), places[i]);
      }
    }
    UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Words offsets = places[i] + box.placed.origin;
      write(box.bins + bin(i), read<Value>(&best[i]));
      if (box.offsets) write(box.offsets + bin(i), read<Value>(&offsets));
    }
  }
};

template <RegionJob kJob>
INLINE void run_bin(const BoxView& box, List<Tap> taps, Size bin, Range channels) {
  Size c = channels.begin;
  const auto in_steps = [&](auto value, auto count) ALWAYS {
    using Step = Channels<decltype(value), count>;
    for (; c + Step::kAll <= channels.end; c += Step::kAll) {
      const Step step{box, taps, box.image + c * box.image_channel_pitch,
                      bin * box.pitch + c * box.bin_channel_pitch};
      kJob == RegionJob::kAverage  ? step.average()
      : kJob == RegionJob::kSpread ? step.spread()
                                   : step.find();
    }
  };
  if (box.pitch > 1) {
    in_steps(Floats{}, std::integral_constant<int, kUnrolled>());
    in_steps(Floats{}, std::integral_constant<int, 1>());
  }
  in_steps(0.f, std::integral_constant<int, 3>());
  in_steps(0.f, std::integral_constant<int, 1>());
}

template <RegionJob kJob>
void run_box(const Regions& call, Size number, Range rows, Range channels, RegionWorkspace& work) {
  const BoxView box(call, number);
  const Size width = box.placed.width;
  const auto list = [&](int axis, Size length, Range bins, BoxSide& side) {
    side.taps.clear(), side.starts.clear();
    if (box.placed.kind > 0 && kJob == RegionJob::kFind)
      list_cells(call.edges + number * (call.rows + call.columns) + axis * call.rows, length, bins,
                 side);
    else if (box.placed.kind > 0)
      list_samples(call.samples[2 * number + axis], length, bins, side);
    side.starts.resize(bins.size() + 1, side.taps.size());
  };
  list(0, box.placed.height, rows, work.down), list(1, width, {0, call.columns}, work.across);
  const auto taps_of = [](const BoxSide& side, Size bin) ALWAYS {
    return List<Tap>{side.taps.data() + side.starts[bin], side.taps.data() + side.starts[bin + 1]};
  };
  for (Size row = rows.begin; row < rows.end; ++row)
    for (Size column = 0; column < call.columns; ++column) {
      const List<Tap> down = taps_of(work.down, row - rows.begin),
                      across = taps_of(work.across, column);
      const Size bin = row * call.columns + column, count = down.size() * across.size();
      Tap* const taps = work.taps.array<Tap>(count);
      Tap* tap = taps;
      for (const Tap a : down)
        for (const Tap b : across)
          *tap++ = {static_cast<int32_t>(a.cell * width + b.cell), a.weight * b.weight};
      if (count) run_bin<kJob>(box, {taps, tap}, bin, channels);
      for (Size c = channels.begin; c < channels.end && !count && kJob != RegionJob::kSpread; ++c) {
        const Size at = bin * box.pitch + c * box.bin_channel_pitch;
        box.bins[at] = box.placed.kind < 0 ? NAN : 0;
        if (box.offsets) box.offsets[at] = -1;
      }
    }
}

// An offset that lies outside the box's own image sends nothing back.
void send_box_back(const Regions& call, Size number, Range channels) {
  const BoxView box(call, number);
  const Size bins = call.rows * call.columns;
  const auto send = [&](Size bin, Size c) ALWAYS {
    const Size at = bin * box.pitch + c * box.bin_channel_pitch,
               cell = Size{box.offsets[at]} - box.placed.origin;
    if (0 <= cell && cell < box.area && box.placed.kind > 0)
      box.image[cell * box.pitch + c * box.image_channel_pitch] += box.bins[at];
  };
  if (box.pitch > 1) {
    for (Size bin = 0; bin < bins; ++bin)
      for (Size c = channels.begin; c < channels.end; ++c) send(bin, c);
  } else {
    for (Size c = channels.begin; c < channels.end; ++c)
      for (Size bin = 0; bin < bins; ++bin) send(bin, c);
  }
}

void run_forward(const Regions& call, Range tasks, RegionWorkspace& work) {
  const auto run =
      call.job == RegionJob::kFind ? run_box<RegionJob::kFind> : run_box<RegionJob::kAverage>;
  for (Size box = tasks.begin / call.rows; box * call.rows < tasks.end; ++box) {
    const Size first = box * call.rows;
    run(call, box, {std::max<Size>(tasks.begin - first, 0), std::min(tasks.end - first, call.rows)},
        {0, call.channels}, work);
  }
}

// Adds to the maps, which the caller has filled with zeros.
void run_backward(const Regions& call, Size threads, Size task, RegionWorkspace& work) {
  const Size pieces = call.pieces(threads), piece = task % pieces, step = call.channel_step();
  const auto cut = [&](Size i) {
    return i == pieces ? call.channels : call.channels / step * i / pieces * step;
  };
  const Range channels{cut(piece), cut(piece + 1)};
  for (Size box = task / pieces * call.boxes, stop = box + call.boxes; box < stop; ++box)
    call.job == RegionJob::kSpread
        ? run_box<RegionJob::kSpread>(call, box, {0, call.rows}, channels, work)
        : send_box_back(call, box, channels);
}
