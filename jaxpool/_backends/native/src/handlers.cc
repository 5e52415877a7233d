// The functions that XLA calls, and the handlers of searches, unpooling and quantiles.
#include <variant>

#include "handling.h"
#include "region_handler.h"
#include "summary_handler.h"
#include "unpool.h"

namespace jaxpool {
namespace {

// Returns null data unless the dtype suits `place`: 0 for values, 1 for offsets, 2 for indices.
Array array_of(const AnyBuffer& buffer, int place) {
  const ffi::DataType dtype = buffer.element_type(), words[] = {ffi::F32, ffi::U32, ffi::S32};
  if (dtype == words[place]) return {buffer.untyped_data(), Type::kWord};
  if (place == 0 && dtype == ffi::BF16) return {buffer.untyped_data(), Type::kBFloat16};
  if (place == 0 && dtype == ffi::F16) return {buffer.untyped_data(), Type::kFloat16};
  if (place == 1 && dtype == ffi::U8) return {buffer.untyped_data(), Type::kByte};
  return {};
}

// `windows` has the first pooled axis of the buffers, then each `Axis` from its `size` on.
std::optional<Pool> pool_of(Numbers from, Numbers to, Numbers windows, bool backward) {
  const Size ndim = from.size(), rank = windows.size() / 6;
  if (to.size() != from.size() || windows.size() % 6 != 1 || rank < 1 || rank > 3) return {};
  const Size first = windows[0];
  if (first < 0 || first > ndim - rank) return {};
  Pool pool{{}, backward};
  pool.axes.fill({1, 1, 1, 1, 1, 0, 0, 0});
  for (Size i = 0; i < ndim; ++i) {
    if (i < first || i >= first + rank) {
      Axis& axis = pool.axes[i < first ? kPlanes : kChannels];
      if (from[i] != to[i] || from[i] < 1) return {};
      axis.outputs = axis.length *= from[i];
      continue;
    }
    const int64_t* const rest = windows.begin() + 1 + 6 * (i - first);
    const uint32_t per_tap = rest[4], per_cell = rest[5];
    const Axis axis{from[i], to[i], rest[0], rest[1], rest[2], rest[3], per_tap, per_cell};
    if (!is_in_range(axis)) return {};
    pool.axes[kChannels - rank + i - first] = axis;
  }
  return pool;
}

// `pooled` are the values, and then their offsets, their indices, or both.
ffi::Future launch(ffi::ThreadPool& threads, Size instruction_set, Numbers windows, bool backward,
                   bool is_min, const AnyBuffer& cells, const std::vector<AnyBuffer>& pooled) {
  if (pooled.size() < 2 || pooled.size() > 3) return refused();
  const bool indexes_alone =
      !backward && pooled.size() == 2 && pooled[1].element_type() == ffi::S32;
  std::array<Array, 3> large{array_of(cells, 0)}, small;
  for (int i = 0; i < static_cast<int>(pooled.size()); ++i) {
    small[i] = array_of(pooled[i], i + (i && indexes_alone));
    if (!small[i].data || !(pooled[i].dimensions() == pooled[0].dimensions())) return refused();
  }
  std::optional<Pool> pool = pool_of(cells.dimensions(), pooled[0].dimensions(), windows, backward);
  if (!pool || cells.element_type() != pooled[0].element_type()) return refused();
  for (Axis& axis : pool->axes) axis.indexes_alone = indexes_alone;
  Size number = available(instruction_set);
  const Size channels = pool->axes[kChannels].length;
  if (channels > 8 && channels < kInstructionSets[number].lanes) --number;  // so they fill a vector
  const InstructionSet set = kInstructionSets[number];
  const Call call{*pool, Tiling(*pool, set.lanes, count_of(threads)), is_min,
                  backward ? small : large, backward ? large : small};
  return in_parallel<Workspace>(
      threads, call.tiling.count(), cells.size_bytes() + pooled[0].size_bytes(),
      [call, set](Range tiles, Workspace& work) { set.run(call, tiles, work); });
}

ffi::Future search(ffi::ThreadPool threads, int64_t instruction_set, Numbers windows, bool is_min,
                   AnyBuffer x, ffi::RemainingRets results) {
  return launch(threads, instruction_set, windows, false, is_min, x, buffers_of(results));
}

ffi::Future send_back(ffi::ThreadPool threads, int64_t instruction_set, Numbers windows,
                      AnyBuffer cotangents, AnyBuffer offsets, ffi::Result<AnyBuffer> gradient) {
  return launch(threads, instruction_set, windows, true, false, *gradient, {cotangents, offsets});
}

ffi::Future unpool(ffi::ThreadPool threads, bool backward, int64_t error_fill, AnyBuffer x,
                   ffi::BufferR3<ffi::S32> indices, ffi::Result<AnyBuffer> y) {
  const Numbers values = (backward ? *y : x).dimensions(), cells = (backward ? x : *y).dimensions();
  if (!(values == indices.dimensions()) || cells.size() != 3 || cells[0] != values[0] ||
      cells[2] != values[2] || x.element_type() != y->element_type() || !array_of(x, 0).data)
    return refused();
  const auto launch = [&](auto bits) {
    using Bits = decltype(bits);
    const auto from = static_cast<const Bits*>(x.untyped_data());
    const auto to = static_cast<Bits*>(y->untyped_data());
    const int32_t* const places = indices.typed_data();
    Unpool<Bits> job{values[0], values[1], cells[1], values[2], from, places, to, bits, backward};
    job.split_among(count_of(threads));
    return in_parallel<std::monostate>(threads, job.count(), x.size_bytes() + y->size_bytes(),
                                       [job](Range tasks, std::monostate) { job.run(tasks); });
  };
  return x.element_type() == ffi::F32 ? launch(static_cast<uint32_t>(error_fill))
                                      : launch(static_cast<uint16_t>(error_fill));
}

// `windows` has each pooled `Axis`, up to its `low`. The results are the counts, the keys of each
// pick, and then the places of each, if those are wanted.
ffi::Future quantiles(ffi::ThreadPool threads, int64_t instruction_set, Numbers windows,
                      ffi::Span<const double> q, int64_t rounding, int64_t picks, bool has_nan,
                      AnyBuffer keys, ffi::RemainingArgs masks, ffi::RemainingRets rest) {
  const std::vector<AnyBuffer> results = buffers_of(rest);
  const Size rank = windows.size() / 6, given = results.size(),
             key_bytes = ffi::ByteWidth(keys.element_type());
  if (windows.size() % 6 || rank > 3 || picks < 1 || picks > 2) return refused();
  if (given != 1 + picks && given != 1 + 2 * picks) return refused();
  if (key_bytes != 4 && key_bytes != 8) return refused();
  for (const double each : q)
    if (!(0 <= each && each <= 1)) return refused();
  std::array<Axis, 3> axes;
  axes.fill({1, 1, 1, 1, 1, 0, 0, 0});
  Size cells = 1, outputs = 1;
  for (Size i = 0; i < rank; ++i) {
    const int64_t* const n = windows.begin() + 6 * i;
    const Axis& axis = axes[3 - rank + i] = {n[0], n[1], n[2], n[3], n[4], n[5], 0, 0};
    if (!is_in_range(axis) || axis.is_adaptive()) return refused();
    if ((cells *= axis.length) >= kMost || (outputs *= axis.outputs) > kMost) return refused();
  }
  const Size planes = keys.element_count() / cells, per_pick = planes * outputs * q.size();
  for (Size i = 0; i < given; ++i) {
    const size_t bytes = i == 0 ? 4 * planes * outputs : per_pick * (i <= picks ? key_bytes : 4);
    if (results[i].size_bytes() != bytes) return refused();
  }
  const auto mask = masks.get<ffi::Buffer<ffi::PRED>>(0);
  if (!masks.empty() && (!mask || mask->element_count() != keys.element_count())) return refused();
  const auto words = [&](Size i) {
    return static_cast<uint32_t*>(i < given ? results[i].untyped_data() : nullptr);
  };
  const Quantiles call{planes,
                       {axes[0], axes[1], axes[2]},
                       {q.begin(), q.end()},
                       rounding,
                       picks,
                       key_bytes,
                       has_nan,
                       keys.untyped_data(),
                       mask ? mask->typed_data() : nullptr,
                       words(0),
                       {results[1].untyped_data(), results[picks].untyped_data()},
                       {words(picks + 1), words(2 * picks)}};
  const auto run = kInstructionSets[available(instruction_set)].run_quantiles;
  constexpr Size kBytesPerCell = 64;  // a cell takes at least as long as moving this many would
  return in_parallel<QuantileWorkspace>(
      threads, call.tiles(), kBytesPerCell * planes * cells,
      [call, run](Range tiles, QuantileWorkspace& work) { run(call, tiles, work); });
}

auto with_threads() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>(); }
auto with_instructions() { return with_threads().Attr<int64_t>("instruction_set"); }
auto with_windows() { return with_instructions().Attr<Numbers>("windows"); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" int jaxpool_instruction_sets() { return static_cast<int>(kInstructionSets.size()); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_search, search,
                              with_windows().Attr<bool>("is_min").Arg<AnyBuffer>().RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_send_back, send_back,
                              with_windows().Arg<AnyBuffer>().Arg<AnyBuffer>().Ret<AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_unpool, unpool,
                              with_threads()
                                  .Attr<bool>("backward")
                                  .Attr<int64_t>("error_fill")
                                  .Arg<AnyBuffer>()
                                  .Arg<ffi::BufferR3<ffi::S32>>()
                                  .Ret<AnyBuffer>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_quantiles, quantiles,
                              with_windows()
                                  .Attr<ffi::Span<const double>>("q")
                                  .Attr<int64_t>("rounding")
                                  .Attr<int64_t>("picks")
                                  .Attr<bool>("has_nan")
                                  .Arg<AnyBuffer>()
                                  .RemainingArgs()
                                  .RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_summaries, summaries,
                              with_instructions()
                                  .Attr<Numbers>("window")
                                  .Attr<int64_t>("kind")
                                  .Attr<bool>("counts_padding")
                                  .Attr<double>("ddof")
                                  .Attr<double>("floor")
                                  .Attr<int64_t>("power")
                                  .Arg<ffi::BufferR3<ffi::F32>>()
                                  .RemainingArgs()
                                  .RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_presence, presence,
                              with_threads()
                                  .Attr<Numbers>("window")
                                  .Attr<int64_t>("least")
                                  .Arg<ffi::BufferR3<ffi::PRED>>()
                                  .Ret<ffi::BufferR3<ffi::PRED>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxpool_regions, regions,
                              with_instructions()
                                  .Attr<Numbers>("sizes")
                                  .Attr<int64_t>("job")
                                  .Attr<bool>("channels_last")
                                  .Arg<ffi::BufferR3<ffi::S32>>()
                                  .Arg<AnyBuffer>()
                                  .Arg<ffi::BufferR2<ffi::F32>>()
                                  .RemainingArgs()
                                  .Ret<ffi::BufferR2<ffi::F32>>()
                                  .RemainingRets());
#pragma GCC visibility pop

}  // namespace jaxpool
