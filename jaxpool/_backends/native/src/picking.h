// Runs one tile of quantiles.h: it sorts the cells once, and slides windows over their ranks.
#pragma once

#include "radix_sort.h"
#include "sliding.h"

template <class Key>
class RankedTile {
 public:
  RankedTile(const Quantiles& call, Size number, std::vector<uint64_t>& memory) : call_(call) {
    for (int i = 2; i >= 0; number /= call.sides[i--].count())
      sides_[i] = call.sides[i][number % call.sides[i].count()];
    plane_ = number;
    for (const int i : {1, 2})
      if (call.sides[order_[i]].overlap() >= call.sides[order_[0]].overlap())
        std::swap(order_[0], order_[i]);
    if (sides_[order_[1]].size > sides_[order_[2]].size) std::swap(order_[1], order_[2]);
    for (int i = 2; i >= 0; --i) pitches_[order_[i]] = cells_, cells_ *= sides_[order_[i]].cells;
    const size_t words = 2 * cells_ * sizeof(Keyed<Key>) / 8 + kLanes;
    if (memory.size() < words) memory = std::vector<uint64_t>(), memory.resize(words);
    rank(reinterpret_cast<Keyed<Key>*>(memory.data()));
  }

  void pick(Size q, std::vector<uint64_t>& memory) const {
    const auto [a, b, c] = order_;
    const Size width = call_.sides[2].axis.outputs;
    const Size spacings[] = {call_.sides[1].axis.outputs * width, width, 1};
    const Size windows = call_.sides[0].axis.outputs * spacings[0];
    const auto window = [&](int axis, Size j) {
      return (sides_[axis].first_window + j * sides_[axis].period) * spacings[axis];
    };
    for (Size i = 0; i < sides_[b].windows; ++i)
      for (Size j = 0; j < sides_[c].windows; ++j) {
        const Range rows = sides_[b].run(i), columns = sides_[c].run(j);
        const uint32_t* const ranks =
            ranks_ + std::min(cells_, rows.begin * pitches_[b] + columns.begin);
        const Line line{sides_[a],   ranks,          pitches_[a], columns.size() ? rows.size() : 0,
                        pitches_[b], columns.size(), numbers_,    present_,
                        call_.qs[q], call_.rounding, call_.picks};
        const Size first = window(a, 0) + window(b, i) + window(c, j);
        const Size result = (plane_ * call_.qs.size() + q) * windows + first;
        const Writer writer{call_.counts + plane_ * windows + first,
                            call_.picked,
                            call_.places,
                            result,
                            window(a, 1) - window(a, 0),
                            sorted_,
                            ranks_ + cells_};
        slide(line, numbers_ < cells_, memory, writer);
      }
  }

 private:
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  // Stores the results of a line. It holds copies, which the compiler can keep in registers.
  struct Writer {
    uint32_t* counts;
    std::array<void*, 2> picked;
    std::array<uint32_t*, 2> places;
    Size first, spacing;
    const Keyed<Key>* sorted;
    const uint32_t* cell_places;

    INLINE void operator()(Size j, Size count, uint32_t lower, uint32_t upper) const {
      counts[j * spacing] = count;
      const Size at = first + j * spacing;
      UNROLL
      for (int pick = 0; pick < 2; ++pick) {
        const uint32_t rank = pick ? upper : lower;
        static_cast<Key*>(picked[pick])[at] = lower == kNoRank ? kHighest : sorted[rank].key;
        if (places[0])
          places[pick][at] = lower == kNoRank ? kNoRank : cell_places[sorted[rank].cell];
      }
    }
  };

  // Calls `visit(cell, place)` in row-major order, with a cell's number in the tile and the plane.
  template <class Visit>
  INLINE void each_cell(Visit visit) const {
    const auto [d, h, w] = sides_;
    const Size height = call_.sides[1].axis.length, width = call_.sides[2].axis.length;
    for (Size i = 0; i < d.cells; ++i)
      for (Size j = 0; j < h.cells; ++j) {
        const Size row = (d.first_cell + i * d.dilation) * height + h.first_cell + j * h.dilation;
        const Size cell = i * pitches_[0] + j * pitches_[1], pitch = pitches_[2];
        for (Size k = 0; k < w.cells; ++k)
          visit(cell + k * pitch, row * width + w.first_cell + k * w.dilation);
      }
  }

  // Sorts the unmasked cells. The half of `items` that is left over then gets each cell's rank,
  // followed by each cell's place if the call wants those.
  void rank(Keyed<Key>* items) {
    Size origin = plane_, present = 0;
    for (const Sides& each : call_.sides) origin *= each.axis.length;
    const Key* const keys = static_cast<const Key*>(call_.keys) + origin;
    const bool* const mask = call_.mask ? call_.mask + origin : nullptr;
    each_cell([&](uint32_t cell, Size place) ALWAYS {
      items[present] = {keys[place], cell};
      present += !mask || mask[place];
    });
    const Keyed<Key>* const sorted = radix_sort(items, items + cells_, present);
    uint32_t* const ranks = reinterpret_cast<uint32_t*>(sorted == items ? items + cells_ : items);
    if (present < cells_) std::fill_n(ranks, cells_, present);
    for (Size i = 0; i < present; ++i) ranks[sorted[i].cell] = i;
    if (call_.places[0])
      each_cell([places = ranks + cells_](Size cell, Size place) ALWAYS { places[cell] = place; });
    sorted_ = sorted, ranks_ = ranks, numbers_ = present_ = present;
    while (call_.has_nan && numbers_ && sorted[numbers_ - 1].key == kHighest) --numbers_;
  }

  const Quantiles& call_;
  std::array<Side, 3> sides_;
  // The axes in the order in which ranks are stored. Windows slide along the first, where they
  // overlap most, and are longest along the last.
  std::array<int, 3> order_{0, 1, 2};
  Size plane_, pitches_[3], cells_ = 1;
  uint32_t numbers_, present_;
  const Keyed<Key>* sorted_;
  const uint32_t* ranks_;
};

template <class Key>
void pick_from_tile(const Quantiles& call, Size number, QuantileWorkspace& work) {
  const RankedTile<Key> tile(call, number, work.items);
  for (size_t q = 0; q < call.qs.size(); ++q) tile.pick(q, work.set);
}

void run_tile(const Quantiles& call, Size number, QuantileWorkspace& work) {
  (call.key_bytes == 4 ? pick_from_tile<int32_t> : pick_from_tile<int64_t>)(call, number, work);
}
