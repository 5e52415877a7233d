// Checks and runs the calls for summaries and for presence. `window` is a size, and the padding
// before the axis.
#pragma once

#include <variant>

#include "handling.h"
#include "presence.h"

namespace jaxpool {

inline ffi::Future summaries(ffi::ThreadPool threads, int64_t instruction_set, Numbers window,
                             int64_t kind, bool counts_padding, double ddof, double floor,
                             int64_t power, ffi::BufferR3<ffi::F32> x, ffi::RemainingArgs masks,
                             ffi::RemainingRets rest) {
  const std::vector<AnyBuffer> results = buffers_of(rest);
  if (window.size() != 2 || results.empty() || results.size() > kMostResults) return refused();
  if (results[0].dimensions().size() != 3 || kind < 0 || kind > static_cast<Size>(Kind::kLogSumExp))
    return refused();
  const Size planes = x.dimensions()[0], length = x.dimensions()[1], channels = x.dimensions()[2];
  const Axis axis{length, results[0].dimensions()[1], window[0], 1, 1, window[1], 0, 0};
  if (!is_in_range(axis) || length >= kMost || !planes || !channels || power < 1) return refused();
  Summaries call{static_cast<Kind>(kind),
                 planes,
                 channels,
                 axis,
                 counts_padding,
                 ddof,
                 floor,
                 power,
                 x.typed_data(),
                 nullptr,
                 1,
                 1,
                 static_cast<Size>(results.size()),
                 {}};
  for (size_t i = 0; i < results.size(); ++i) {
    const bool has_words = ffi::ByteWidth(results[i].element_type()) == 4;
    if (!has_words || !has_shape(results[i].dimensions(), {planes, axis.outputs, channels}))
      return refused();
    call.results[i] = static_cast<uint32_t*>(results[i].untyped_data());
  }
  if (!masks.empty()) {
    const auto mask = masks.get<ffi::BufferR3<ffi::PRED>>(0);
    if (!mask || !mask->element_count()) return refused();
    const Numbers own = mask->dimensions();
    if (planes % own[0] || own[1] != length || (own[2] != 1 && own[2] != channels))
      return refused();
    call.mask = static_cast<const uint8_t*>(mask->untyped_data());
    call.planes_per_mask = planes / own[0], call.mask_channels = own[2];
  }
  const bool fills_vectors = (channels == 1 ? length : channels) >= kMostLanes;
  const bool can_roll = Kind::kSum <= call.kind && call.kind <= Kind::kDeviation;
  if (!(call.is_whole_axis() ? fills_vectors : can_roll)) return refused();
  const InstructionSet set = kInstructionSets[available(instruction_set)];
  const Size count = count_of(threads);
  return in_parallel<SummaryWorkspace>(
      threads, call.tasks(set.lanes, count), x.size_bytes(),
      [=](Range tasks, SummaryWorkspace& work) { set.run_summaries(call, count, tasks, work); });
}

inline ffi::Future presence(ffi::ThreadPool threads, Numbers window, int64_t least,
                            ffi::BufferR3<ffi::PRED> mask,
                            ffi::Result<ffi::BufferR3<ffi::PRED>> filled) {
  if (window.size() != 2 || window[0] >= kMost - 1 || least < 1) return refused();
  const Size planes = mask.dimensions()[0], channels = mask.dimensions()[2];
  const Axis axis{mask.dimensions()[1], filled->dimensions()[1], window[0], 1, 1, window[1], 0, 0};
  if (!is_in_range(axis) || !has_shape(filled->dimensions(), {planes, axis.outputs, channels}))
    return refused();
  const Presence call{channels, axis, least, static_cast<const uint8_t*>(mask.untyped_data()),
                      filled->typed_data()};
  return in_parallel<std::monostate>(threads, planes * call.tasks_per_plane(),
                                     4 * mask.size_bytes(), [call](Range tasks, std::monostate) {
                                       for (Size task = tasks.begin; task < tasks.end; ++task)
                                         call.run(task);
                                     });
}

}  // namespace jaxpool
