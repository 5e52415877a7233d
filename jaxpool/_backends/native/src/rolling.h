// Summarises windows at a stride of 1, in a time that does not depend on their size. The axis is
// cut into blocks of that size, so a window is the end of one block and the start of the next. One
// scan backwards and one forwards summarise all of those. Nothing is ever subtracted, so no cell
// affects a window that does not hold it.
#pragma once

#include "states.h"

// A task copies its cells to a thread's own memory. There this NaN marks an absent cell, so a real
// cell with the same bits becomes another NaN.
constexpr uint32_t kAbsent = ~uint32_t{0};

INLINE Words marked(Words values, Ints present) {
  return (values < kAbsent ? values : kAbsent - 1) | ~(Words)present;
}

INLINE Cells unmarked(Words cells) { return {(Floats)cells, cells != kAbsent}; }

// Sets `results[i * count + j]` to result `i` of the window that starts at `cells[j]`.
template <class State>
void scan(const Summaries& call, const Words* cells, Size count, Scratch& scratch, Words* results) {
  const Size size = call.axis.size, wanted = call.result_count;
  State* const ends = scratch.array<State>(std::min(size, count));
  for (Size first = 0; first < count; first += size) {
    const Size windows = std::min(size, count - first);
    State end, start;
    for (Size j = size; j-- > 0;) {
      end.add(unmarked(cells[first + j]));
      ends[std::min(j, windows - 1)] = end;
    }
    for (Size j = 0; j < windows; ++j) {
      if (j) start.add(unmarked(cells[first + size + j - 1]));
      const Results own = results_of(call, merged(ends[j], start));
      UNROLL
      for (Size i = 0; i < kMostResults; ++i)
        if (i < wanted) results[i * count + first + j] = (Words)own[i];
    }
  }
}

// Copies a task's cells and results, if its lanes are the channels of one run.
struct ChannelLanes {
  static constexpr Size kRowsAhead = 16;  // of the row that is copied, to prefetch
  const Summaries& call;
  Size plane, first, channel, count;  // the run has `count` windows from `first` on

  ChannelLanes(const Summaries& call, Size task) : call(call) {
    const Size vectors = ceil_div(call.channels, kLanes), run = task / vectors;
    plane = run / call.runs(), first = run % call.runs() * call.run_length();
    channel = task % vectors * kLanes,
    count = std::min(call.run_length(), call.axis.outputs - first);
  }

  // The last vector's spare lanes read other cells, and are not stored.
  void gather(Words* cells, Size rows, Words padding) const {
    const Size length = call.axis.length, channels = call.channels;
    const auto* const values = reinterpret_cast<const uint32_t*>(call.cells_of(plane, 0));
    const uint8_t* const mask = call.mask_of(plane, 0);
    for (Size i = 0, row = first - call.axis.low; i < rows; ++i, ++row) {
      cells[i] = padding;
      if (row < 0 || row >= length) continue;
      const Size at = row * channels + channel, end = length * channels;
      const Words flags =
          call.mask_channels > 1 ? load_before(mask, at, end) : splat(!mask || mask[row]);
      prefetch(values + at, kRowsAhead * channels);
      cells[i] = marked(load_before(values, at, end), (Ints)flags > 0);
    }
  }

  void scatter(const Words* results, uint32_t* to) const {
    const Size lanes = call.channels - channel;
    to += (plane * call.axis.outputs + first) * call.channels + channel;
    for (Size i = 0; i < count; ++i, to += call.channels) {
      prefetch(to, kRowsAhead * call.channels);
      lanes >= kLanes ? store(to, results[i]) : store_first(to, results[i], lanes);
    }
  }
};

// Does the same if there is one channel. Each lane then has a run of its own, so it transposes.
struct RunLanes {
  const Summaries& call;
  Size planes[kLanes], firsts[kLanes], lanes, count;

  RunLanes(const Summaries& call, Size task) : call(call) {
    lanes = std::min(kLanes, call.planes * call.runs() - task * kLanes);
    count = std::min(call.run_length(), call.axis.outputs);
    for (Size i = 0; i < kLanes; ++i) {  // spare lanes repeat the last run
      const Size run = task * kLanes + std::min(i, lanes - 1);
      planes[i] = run / call.runs(), firsts[i] = run % call.runs() * call.run_length();
    }
  }

  void gather(Words* cells, Size rows, Words padding) const {
    const Size length = call.axis.length;
    const float* values[kLanes];
    const uint8_t* masks[kLanes];
    for (Size i = 0; i < kLanes; ++i)
      values[i] = call.cells_of(planes[i], 0), masks[i] = call.mask_of(planes[i], 0);
    for (Size done = 0; done < rows; done += kLanes) {
      Words square[kLanes];
      UNROLL
      for (Size i = 0; i < kLanes; ++i) {
        const Size at = firsts[i] - call.axis.low + done;
        if (__builtin_expect(at < 0 || at + kLanes > length, false)) {
          square[i] = at <= -kLanes || at >= length
                          ? padding
                          : across_an_end(values[i], masks[i], at, padding);
          continue;
        }
        prefetch(values[i] + at, kLanes * count);  // about where the next task reads
        square[i] =
            marked(read<Words>(values[i] + at), masks[i] ? (Ints)load(masks[i] + at) > 0 : ~Ints{});
      }
      transpose(square);
      UNROLL
      for (Size i = 0; i < kLanes; ++i) cells[done + i] = square[i];
    }
  }

  void scatter(const Words* results, uint32_t* to) const {
    const Size outputs = call.axis.outputs;
    for (Size done = 0; done < count; done += kLanes) {
      Words square[kLanes];
      UNROLL
      for (Size i = 0; i < kLanes; ++i) square[i] = results[done + i];
      transpose(square);
      UNROLL
      for (Size i = 0; i < kLanes; ++i) {
        const Size at = firsts[i] + done, left = std::min(count - done, outputs - at);
        if (i >= lanes || left <= 0) continue;
        uint32_t* const place = to + planes[i] * outputs + at;
        prefetch(place, kLanes * count);
        left >= kLanes ? store(place, square[i]) : store_first(place, square[i], left);
      }
    }
  }

 private:
  __attribute__((noinline)) Words across_an_end(const float* values, const uint8_t* mask, Size at,
                                                Words padding) const {
    Words cells = padding;
    for (Size i = std::max<Size>(0, -at); i < std::min(kLanes, call.axis.length - at); ++i)
      cells[i] =
          mask && !mask[at + i] ? kAbsent : std::min(read<uint32_t>(values + at + i), kAbsent - 1);
    return cells;
  }
};

template <class Lanes>
void run_rolling(const Summaries& call, const Lanes& lanes, SummaryWorkspace& work) {
  const Size count = lanes.count, rows = count + call.axis.size - 1;
  // A transposed square may reach past the last row or result.
  Words* const cells = work.cells.array<Words>(rows + kLanes);
  Words* const results = work.results.array<Words>(call.result_count * count + kLanes);
  lanes.gather(cells, rows, splat(call.counts_padding ? 0 : kAbsent));
  (call.kind <= Kind::kMean ? scan<Total> : scan<Moments>)(call, cells, count, work.states,
                                                           results);
  for (Size i = 0; i < call.result_count; ++i) lanes.scatter(results + i * count, call.results[i]);
}
