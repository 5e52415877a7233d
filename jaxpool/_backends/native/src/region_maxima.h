// The kernels of `roi_pool`. A bin's winner is its last NaN, or else its first highest cell.
#pragma once

#include "vectors.h"

// The values and the places of the winners so far, in `kCount` vectors.
template <int kCount>
struct Leaders {
  Words values[kCount], places[kCount];

  // Visits the cells in row-major order. `fetch(place, i)` loads vector `i` for one of them.
  template <class Fetch>
  INLINE Leaders(Range down, Range across, Size width, Fetch fetch) {
    const Size first = down.begin * width + across.begin;
    UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = fetch(first, i), places[i] = splat(first);
    for (Size row = down.begin; row < down.end; ++row)
      for (Size place = row * width + across.begin; place < row * width + across.end; ++place) {
        UNROLL
        for (int i = 0; i < kCount; ++i) {
          const Words next = fetch(place, i);
          const auto verdict = compare<false>((Floats)next, (Floats)values[i]);
          values[i] = choose(verdict, next, values[i]);
          places[i] = choose(verdict, splat(place), places[i]);
        }
      }
  }
};

INLINE Range cells_within(Edges edges, Size length) {
  const Size start = std::clamp<Size>(edges.start, 0, length);
  return {start, std::clamp<Size>(edges.stop, start, length)};
}

// Searches one bin, with channels in the lanes. The last vector overlaps the one before.
INLINE void find_in_channels(const BoxView& box, Range down, Range across, Size bin) {
  const auto find = [&](auto count, Size c) ALWAYS {
    const Leaders<count> winners(down, across, box.placed.width, [&](Size place, int i) ALWAYS {
      return read<Words>(box.image + place * box.pitch + c + i * kLanes);
    });
    UNROLL
    for (int i = 0; i < decltype(count)::value; ++i) {
      const Size at = box.place_of(bin, c + i * kLanes);
      write(box.bins + at, winners.values[i]);
      if (box.offsets) write(box.offsets + at, winners.places[i] + box.placed.origin);
    }
  };
  Size c = 0;
  for (; c + kUnrolled * kLanes <= box.pitch; c += kUnrolled * kLanes)
    find(std::integral_constant<int, kUnrolled>(), c);
  for (; c < box.pitch; c += kLanes)
    find(std::integral_constant<int, 1>(), std::min(c, box.pitch - kLanes));
}

// Returns a number that is highest for the winner. Its low half is the place of a NaN, or else the
// complement of the place.
INLINE uint64_t key_of(float value, uint32_t place) {
  if (value != value) return ~uint64_t{0} << 32 | place;
  value += 0.f;  // so that the two zeros tie
  const int32_t bits = read<int32_t>(&value);
  return uint64_t{static_cast<uint32_t>(bits ^ (bits >> 31 | INT32_MIN))} << 32 | ~place;
}

// Searches a row of bins, if neighbouring channels cannot fill a vector. It finds the winner of
// each column, with neighbouring columns in the lanes, and then the best of those in each bin.
void find_in_columns(const Regions& call, const BoxView& box, Range down, const Edges* edges,
                     Size first_bin, Scratch& scratch) {
  const Size width = box.placed.width, pitch = box.pitch;
  Range all{width, 0};
  for (Size bin = 0; bin < call.columns; ++bin)
    if (const Range own = cells_within(edges[bin], width); own.size())
      all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
  const Size count = std::max<Size>(0, all.size()) * pitch;
  float* const values = scratch.array<float>(2 * (count + kLanes));
  uint32_t* const row_starts = reinterpret_cast<uint32_t*>(values + count + kLanes);
  for (Size first = 0; first < call.channels; first += pitch) {
    const auto* const image = reinterpret_cast<uint32_t*>(box.image) + first * box.area;
    for (Size i = 0; i < count; i += kLanes) {
      const Leaders<1> winners(down, {0, 1}, width, [&](Size place, int) ALWAYS {
        return load_before(image, (place + all.begin) * pitch + i, box.area * pitch);
      });
      write(values + i, winners.values[0]), write(row_starts + i, winners.places[0]);
    }
    for (Size bin = 0; bin < call.columns; ++bin) {
      const Range across = cells_within(edges[bin], width);
      for (Size c = 0; c < pitch && across.size(); ++c) {
        uint64_t best = 0;
        for (Size column = across.begin; column < across.end; ++column) {
          const Size i = (column - all.begin) * pitch + c;
          best = std::max(best, key_of(values[i], row_starts[i] + column));
        }
        const int32_t rank = static_cast<int32_t>(best), place = rank < 0 ? ~rank : rank;
        const Size at = box.place_of(first_bin + bin, first + c);
        write(box.bins + at, image[place * pitch + c]);
        if (box.offsets) box.offsets[at] = place + box.placed.origin;
      }
    }
  }
}

void find_in_box(const Regions& call, Size number, Range rows, RegionWorkspace& work) {
  const BoxView box(call, number);
  const Edges *const tops = call.edges + number * (call.rows + call.columns), *const sides =
                                                                                  tops + call.rows;
  for (Size row = rows.begin; row < rows.end; ++row) {
    const Range down = cells_within(tops[row], box.placed.kind > 0 ? box.placed.height : 0);
    if (down.size() && box.pitch < kLanes)
      find_in_columns(call, box, down, sides, row * call.columns, work.columns);
    for (Size column = 0; column < call.columns; ++column) {
      const Range across = cells_within(sides[column], box.placed.width);
      if (!down.size() || !across.size())
        box.leave_empty(row * call.columns + column, {0, call.channels});
      else if (box.pitch >= kLanes)
        find_in_channels(box, down, across, row * call.columns + column);
    }
  }
}

// An offset that lies outside the box's own image sends nothing back.
void send_box_back(const Regions& call, Size number, Range channels) {
  const BoxView box(call, number);
  const Size bins = call.rows * call.columns;
  const auto send = [&](Size bin, Size c) ALWAYS {
    const Size at = box.place_of(bin, c), cell = Size{box.offsets[at]} - box.placed.origin;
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
