// Checks and runs a call on regions.
#pragma once

#include "handling.h"

namespace jaxpool {

// `sizes` are the rows and columns of a box's bins, and the channels. The arrays are the operands
// and then the results. Whichever of those they are, the job has maps, bins, and perhaps offsets:
//
//   average     samples, maps; bins
//   spread      samples, bins, zeros; maps, which take the place of the zeros
//   find        edges, maps; bins, and perhaps offsets
//   send back   offsets, bins, zeros; maps
inline ffi::Future regions(ffi::ThreadPool threads, int64_t instruction_set, Numbers sizes,
                           int64_t job, bool channels_last, ffi::BufferR3<ffi::S32> placed,
                           AnyBuffer guide, ffi::BufferR2<ffi::F32> input, ffi::RemainingArgs,
                           ffi::Result<ffi::BufferR2<ffi::F32>> output, ffi::RemainingRets rest) {
  if (sizes.size() != 3 || job < 0 || job > static_cast<Size>(RegionJob::kSendBack))
    return refused();
  const Size groups = placed.dimensions()[0], boxes = placed.dimensions()[1];
  const Size rows = sizes[0], columns = sizes[1], channels = sizes[2];
  for (const Size count : {groups, boxes, rows, columns, channels})
    if (count < 1 || count >= kMost) return refused();
  Regions call{static_cast<RegionJob>(job),
               groups,
               boxes,
               0,
               channels,
               rows,
               columns,
               channels_last,
               static_cast<const PlacedBox*>(placed.untyped_data()),
               static_cast<const Samples*>(guide.untyped_data()),
               static_cast<const Edges*>(guide.untyped_data()),
               nullptr,
               nullptr,
               nullptr};
  const auto &maps = call.writes_maps() ? *output : input,
             &bins = call.writes_maps() ? input : *output;
  call.cells = maps.dimensions()[1] / channels, call.maps = maps.typed_data(),
  call.bins = bins.typed_data();
  const Size per_group = bins.dimensions()[1];
  if (placed.dimensions()[2] != 4 || maps.dimensions()[0] != groups ||
      bins.dimensions()[0] != groups)
    return refused();
  if (maps.dimensions()[1] % channels || per_group % (boxes * channels) ||
      per_group / (boxes * channels) != rows * columns)
    return refused();
  const size_t per_box =
      call.job == RegionJob::kFind ? (rows + columns) * sizeof(Edges) : 2 * sizeof(Samples);
  const bool sends_back = call.job == RegionJob::kSendBack;
  if (guide.size_bytes() != (sends_back ? bins.size_bytes() : groups * boxes * per_box))
    return refused();
  for (const AnyBuffer& offsets : sends_back ? std::vector{guide} : buffers_of(rest)) {
    if (offsets.size_bytes() != bins.size_bytes()) return refused();
    call.offsets = static_cast<int32_t*>(offsets.untyped_data());
  }
  const InstructionSet set = kInstructionSets[available(instruction_set)];
  const Size count = count_of(threads);
  constexpr Size kLikelyTaps = 8;
  return in_parallel<RegionWorkspace>(
      threads, call.tasks(count), kLikelyTaps * bins.size_bytes(),
      [=](Range tasks, RegionWorkspace& work) { set.run_regions(call, count, tasks, work); });
}

}  // namespace jaxpool
