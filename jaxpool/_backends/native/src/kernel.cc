// Runs tiles. This file is compiled once for each instruction set, with LANES set to its width.
#include <cmath>
#include <limits>
#include <type_traits>

#include "call.h"
#include "quantiles.h"
#include "regions.h"
#include "summaries.h"

#define ALWAYS __attribute__((always_inline))
#define INLINE inline ALWAYS
#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(GCC unroll 16)

// Pragmas set the instruction set. A flag would apply to the standard library's inline functions
// too, and the linker could then give their wide copies to the baseline.
#ifdef __clang__
#define BEGIN_TARGET(names) \
  PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(names) PRAGMA(GCC push_options) PRAGMA(GCC target(names))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

#if LANES == 16
#include <immintrin.h>
BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,bmi2,fma")
#elif LANES == 8
#include <immintrin.h>
BEGIN_TARGET("avx2,f16c,bmi2,fma")
#endif

namespace jaxpool {
namespace {

// These headers must be compiled for the instruction set, so they come after its pragma.
#include "picking.h"
#include "region_maxima.h"
#include "region_samples.h"
#include "rolling.h"
#include "sweep.h"
#include "transposes.h"
#include "whole_axes.h"

enum class Pass { kWhole, kAlongRows, kAcrossRows };

template <class Value, bool kSecond>
void search(const Sweep& sweep, bool is_min) {
  if (sweep.to.arrays[2].data)
    return (is_min ? run_sweep<Search<Value, true, true, kSecond>>
                   : run_sweep<Search<Value, false, true, kSecond>>)(sweep);
  return (is_min ? run_sweep<Search<Value, true, false, kSecond>>
                 : run_sweep<Search<Value, false, false, kSecond>>)(sweep);
}

template <class Value, bool kToRows>
void send_back(const Sweep& sweep) {
  const bool has_bytes = sweep.from.arrays[1].type == Type::kByte;
  return (has_bytes ? run_sweep<SendBack<Value, uint8_t, kToRows>>
                    : run_sweep<SendBack<Value, uint32_t, kToRows>>)(sweep);
}

void run_pass(Pass pass, const Call& call, const View& from, const View& to, Workspace& work) {
  const bool backward = call.pool.backward, across = pass == Pass::kAcrossRows;
  Workspace::Pass& rows = pass == Pass::kAlongRows ? work.identity : work.pooling;
  Workspace::Pass& columns = across ? work.identity : work.pooling;
  const Size loads = across ? 1 : call.tiling.loads;
  const bool in_strips = call.tiling.lanes == Lanes::kStrip;
  if (in_strips)
    columns.strips.make(columns.links[kWidth], backward, to.shape[kChannels], kLanes, loads);
  work.rows.make(rows.links[kDepth], rows.links[kHeight], from, to);
  const Sources sources{from.arrays[0].data, from.arrays[1].data,
                        static_cast<uint32_t*>(from.arrays[2].data),
                        static_cast<uint32_t>(call.pool.axes[kWidth].size)};
  const Strips* const strips = in_strips ? &columns.strips : nullptr;
  const bool by_planes = call.tiling.unrolls_across_planes;
  const Sweep sweep{from, to, work.rows, columns.links[kWidth], strips, loads, by_planes, sources};
  typed(0, from.arrays[0], [&](auto* values) {
    using Value = std::remove_pointer_t<decltype(values)>;
    if constexpr (!std::is_same_v<Value, uint8_t>) {
      if (backward) return (across ? send_back<Value, true> : send_back<Value, false>)(sweep);
      (across ? search<uint32_t, true> : search<Value, false>)(sweep, call.is_min);
    }
  });
}

int count_arrays(const View& view) { return 1 + !!view.arrays[1].data + !!view.arrays[2].data; }

// Of two passes, the first finds the winner of each row of each window, and the second chooses
// among those. A gradient runs them in reverse.
void run_passes(const Call& call, const View& from, const View& to, Workspace& work) {
  if (!call.tiling.is_separate) return run_pass(Pass::kWhole, call, from, to, work);
  const bool backward = call.pool.backward;
  const View& pooled = backward ? from : to;
  Shape shape = (backward ? to : from).size();
  shape[kWidth] = pooled.box[kWidth].size();
  for (const int i : {kDepth, kHeight, kWidth}) work.identity.links[i].make_identity(shape[i]);
  const View between = work.between.view(shape, count_arrays(pooled));
  run_pass(backward ? Pass::kAcrossRows : Pass::kAlongRows, call, from, between, work);
  run_pass(backward ? Pass::kAlongRows : Pass::kAcrossRows, call, between, to, work);
}

View transposed_like(const View& view, Scratch& scratch) {
  Shape shape = view.size();
  shape[kPlanes] = ceil_div(shape[kPlanes], kLanes), shape[kChannels] *= kLanes;
  return scratch.view(shape, count_arrays(view));
}

void run_tile(const Call& call, const Box& box, Workspace& work) {
  View from{call.sources, call.pool.sources(), box};
  const View to{call.targets, call.pool.targets(), box};
  for (const int i : {kDepth, kHeight, kWidth}) {
    work.pooling.links[i].make(call.pool.axes[i], call.pool.backward, box[i]);
    from.box[i] = work.pooling.links[i].sources;
  }
  if (call.tiling.lanes != Lanes::kPlanes) return run_passes(call, from, to, work);
  const View sources = transposed_like(from, work.sources),
             targets = transposed_like(to, work.targets);
  transpose_box<true>(from, sources);
  run_passes(call, sources, targets, work);
  transpose_box<false>(to, targets);
}

}  // namespace
}  // namespace jaxpool

#if LANES > 4
END_TARGET
#endif

template <>
void jaxpool::run<LANES>(const Call& call, Range tiles, Workspace& work) {
  for (Size number = tiles.begin; number < tiles.end; ++number)
    run_tile(call, call.tiling[number], work);
}

template <>
void jaxpool::run<LANES>(const Quantiles& call, Range tiles, QuantileWorkspace& work) {
  for (Size number = tiles.begin; number < tiles.end; ++number) run_tile(call, number, work);
}

template <>
void jaxpool::run<LANES>(const Summaries& call, Size threads, Range tasks, SummaryWorkspace& work) {
  for (Size task = tasks.begin; task < tasks.end; ++task) {
    if (call.is_whole_axis())
      run_whole_axes(call, Block(call, threads, task), work);
    else if (call.channels == 1)
      run_rolling(call, RunLanes(call, task), work);
    else
      run_rolling(call, ChannelLanes(call, task), work);
  }
}

template <>
void jaxpool::run<LANES>(const Regions& call, Size threads, Range tasks, RegionWorkspace& work) {
  if (call.writes_maps()) {
    for (Size task = tasks.begin; task < tasks.end; ++task) {
      const Range boxes = call.boxes_of(task, threads), channels = call.channels_of(task, threads);
      for (Size box = boxes.begin; box < boxes.end; ++box)
        call.job == RegionJob::kSpread ? sample_box<true>(call, box, {0, call.rows}, channels, work)
                                       : send_box_back(call, box, channels);
    }
    return;
  }
  for (Size box = tasks.begin / call.rows; box * call.rows < tasks.end; ++box) {
    const Size first = box * call.rows;
    const Range rows{std::max<Size>(tasks.begin - first, 0),
                     std::min(tasks.end - first, call.rows)};
    call.job == RegionJob::kFind ? find_in_box(call, box, rows, work)
                                 : sample_box<false>(call, box, rows, {0, call.channels}, work);
  }
}
