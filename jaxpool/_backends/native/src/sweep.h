// The inner loops. A *sweep* is one pass over a tile, in which each target folds its links and is
// stored once. So threads share nothing, sums have one order, and no value in an array ever becomes
// an address. `rows` are the links in depth and height, and `columns` are those in width.
#pragma once

#include "folds.h"

struct Sweep {
  const View &from, &to;
  const Rows& rows;
  const Links& columns;
  const Strips* strips;  // of the columns, unless the lanes are channels
  Size loads;
  bool unrolls_across_planes;
  Sources sources;
};

// A place in the sources and in the targets, or a step in both.
struct Place {
  Size source, target;
};

// Folds `kCount` vectors with the same links at once, so that none waits for its own last step.
// `reader(row, column)` gives a link's offset, its index, and a way to fetch from each source.
template <class Fold, int kCount, class Column, class Reader, class Writer>
INLINE void fold(const Sources& from, const std::array<Array, 3>& to, List<Link> rows,
                 List<Column> columns, Reader reader, Writer writer) {
  Fold folds[kCount];
  UNROLL
  for (Fold& each : folds) each.clear();
  const auto add = [&](auto is_first, const Link& row, const Column& column) ALWAYS {
    const auto link = reader(row, column);
    UNROLL
    for (int i = 0; i < kCount; ++i)
      folds[i].template add<is_first>(
          from, [&](auto* array) ALWAYS { return link.fetch(array, i); }, link.offset, link.index);
  };
  if (rows.size() && columns.size()) {
    const Link* row = rows.first;
    add(std::true_type(), *row, *columns.first);
    for (const Column* column = columns.first + 1; row != rows.last; ++row, column = columns.first)
      for (; column != columns.last; ++column) add(std::false_type(), *row, *column);
  }
  UNROLL
  for (int result = 0; result < Fold::kResults; ++result)
    typed(result, to[result], [&](auto* array) ALWAYS {
      UNROLL
      for (int i = 0; i < kCount; ++i) writer(array, i, folds[i].results[result]);
    });
}

// A window is too many streams for the processor's own prefetcher, so a sweep prefetches what it
// will read and write about this many values later.
constexpr Size kPrefetchDistance = 768;

// Whether a cache line could start within vector `i` of neighbouring ones, if one starts the first.
template <class T>
constexpr bool starts_a_line(int i) {
  return i * kLanes * sizeof(T) % 64 == 0;
}

template <bool kPrefetches>
struct ChannelLink {
  Words offset, index;
  Size at, step, ahead;

  template <class T>
  INLINE Words fetch(const T* array, int i) const {
    if (kPrefetches && starts_a_line<T>(i)) prefetch(array + at + i * step, ahead);
    return load(array + at + i * step);
  }
};

// Sweeps `planes` planes from `start`. With each it folds `kCount - 1` more, at steps of `apart`.
template <class Fold, int kCount>
void sweep_channels(const Sweep& sweep, Place start, Size planes, Place apart, Size) {
  const Sources from = sweep.sources;
  const std::array<Array, 3> to = sweep.to.arrays;
  const Size channels = sweep.to.box[kChannels].size(), width = sweep.to.box[kWidth].size();
  const bool streams = sweep.to.is_worth_streaming();
  const Place cell{sweep.from.shape[kChannels], sweep.to.shape[kChannels]};
  const Place plane{volume(sweep.from.shape, kDepth), volume(sweep.to.shape, kDepth)};
  const Size cells_ahead = ceil_div(kPrefetchDistance, channels);
  for (; planes--; start.source += plane.source, start.target += plane.target)
    for (const Rows::Row& row : sweep.rows.all)
      for (Size w = 0; w < width; ++w) {
        const List<Link> rows = row.links, columns = sweep.columns[w];
        const Size target = start.target + row.target + w * cell.target;
        const auto fold_from = [&](auto count, Size c, Place step) ALWAYS {
          // Going backwards, each window is the last link of its first cell.
          if constexpr (kCount == 1 && Fold::kReadsWindows) {
            if (rows.size() && columns.size()) {
              const Size last = rows.last[-1].source + columns.last[-1].source * cell.source;
              Fold::prefetch_windows(from, start.source + c + last + cells_ahead * cell.source,
                                     count * kLanes);
            }
          }
          fold<Fold, count>(
              from, to, rows, columns,
              [&](const Link& a, const Link& b) ALWAYS {
                return ChannelLink<kCount == 1 && Fold::kReadsCells>{
                    splat(a.offset + b.offset), splat(a.index + b.index),
                    start.source + c + a.source + b.source * cell.source, step.source,
                    cells_ahead * cell.source};
              },
              [&](auto* array, int i, Words v) ALWAYS {
                auto* const at = array + target + c + i * step.target;
                if (Fold::kResults == 1 && streams) return stream(at, v);
                if (kCount == 1 && starts_a_line<decltype(*at)>(i))
                  prefetch(at, cells_ahead * cell.target);
                store(at, v);
              });
        };
        Size c = 0;
        if constexpr (kCount == 1)
          for (; c + kUnrolled * kLanes <= channels; c += kUnrolled * kLanes)
            fold_from(std::integral_constant<int, kUnrolled>(), c, {kLanes, kLanes});
        for (; c < channels; c += kLanes)  // the last overlaps the one before
          fold_from(std::integral_constant<int, kCount>(), std::min(c, channels - kLanes), apart);
      }
  if (streams) finish_streams();
}

#if LANES > 4
template <int kLoads, bool kIsNearEnd>
struct StripLink {
  Words offset, index;
  Ints picks;
  Size at, step, end;

  template <class T>
  INLINE Words fetch(const T* array, int i) const {
    const auto vector = [&](Size first) ALWAYS {
      return kIsNearEnd ? load_before(array, first, end) : load(array + first);
    };
    const Size first = at + i * step;
    if (kLoads == 0) return vector(first);
    return kLoads == 1 ? pick(vector(first), picks)
                       : pick(vector(first), vector(first + kLanes), picks);
  }
};

// Does the same for strips. It stores spare lanes too, if they land on targets still to be written.
template <class Fold, int kCount, int kLoads>
void sweep_strips(const Sweep& sweep, Place start, Size planes, Place apart, Size end) {
  const Sources from = sweep.sources;
  const std::array<Array, 3> to = sweep.to.arrays;
  const LaneLinks* const links = sweep.strips->links.data();
  const Place plane{volume(sweep.from.shape, kDepth), volume(sweep.to.shape, kDepth)};
  const Size adjoining = sweep.to.contiguous_from() == kPlanes ? plane.target : 0;
  for (; planes--; start.source += plane.source, start.target += plane.target)
    for (const Rows::Row& row : sweep.rows.all)
      for (const Strip& strip : sweep.strips->all) {
        const Size source = start.source + strip.source,
                   target = start.target + row.target + strip.target;
        const bool may_spill = strip.target + kLanes <= row.room + planes * adjoining;
        fold<Fold, kCount>(
            from, to, row.links,
            List<LaneLinks>{links + strip.links.begin, links + strip.links.end},
            [&](const Link& a, const LaneLinks& b) ALWAYS {
              return StripLink<kLoads, kCount == 1>{load(b.offsets) + (a.offset + strip.offset),
                                                    load(b.indices) + (a.index + strip.index),
                                                    read<Ints>(b.picks),
                                                    source + a.source + b.source,
                                                    apart.source,
                                                    end};
            },
            [&](auto* array, int i, Words v) ALWAYS {
              auto* const at = array + target + i * apart.target;
              __builtin_expect(may_spill, true) ? store(at, v) : store_first(at, v, strip.count);
            });
      }
}
#endif

template <class Fold>
void run_sweep(const Sweep& sweep) {
  auto alone = sweep_channels<Fold, 1>, together = sweep_channels<Fold, kUnrolled>;
  const Place start{sweep.from.origin(), sweep.to.origin()};
  const Place plane{volume(sweep.from.shape, kDepth), volume(sweep.to.shape, kDepth)};
  const Size planes = sweep.to.box[kPlanes].size(), end = volume(sweep.from.shape);
  Size each = sweep.unrolls_across_planes ? planes / kUnrolled : 0;
#if LANES > 4
  if (sweep.strips) {
    constexpr int kMost = Fold::kMostLoads, kLeast = std::min(kMost, 1);
    alone = sweep.loads == 1 ? sweep_strips<Fold, 1, kLeast> : sweep_strips<Fold, 1, kMost>;
    together = sweep.loads == 1 ? sweep_strips<Fold, kUnrolled, kLeast>
                                : sweep_strips<Fold, kUnrolled, kMost>;
    // Only `alone` checks its loads against the end of the array, so it takes the last planes.
    const Size excess = sweep.from.last() + sweep.loads * kLanes - end - sweep.from.spare;
    if (excess > 0 && plane.source)
      each = std::max<Size>(0, planes - ceil_div(excess, plane.source)) / kUnrolled;
  }
#endif
  if (each) together(sweep, start, each, {each * plane.source, each * plane.target}, end);
  const Size done = each * kUnrolled;
  if (done < planes)
    alone(sweep, {start.source + done * plane.source, start.target + done * plane.target},
          planes - done, {}, end);
}
