// What the handlers share. They take every length from a buffer, and refuse a call that does not
// fit its buffers.
#pragma once

#include "call.h"
#include "quantiles.h"
#include "regions.h"
#include "summaries.h"
#include "threads.h"

namespace jaxpool {

using ffi::AnyBuffer;
using Numbers = ffi::Span<const int64_t>;

struct InstructionSet {
  Size lanes;
  void (*run)(const Call&, Range, Workspace&);
  void (*run_quantiles)(const Quantiles&, Range, QuantileWorkspace&);
  void (*run_summaries)(const Summaries&, Size, Range, SummaryWorkspace&);
  void (*run_regions)(const Regions&, Size, Range, RegionWorkspace&);

  template <int kLanes>
  static InstructionSet of() {
    return {kLanes, jaxpool::run<kLanes>, jaxpool::run<kLanes>, jaxpool::run<kLanes>,
            jaxpool::run<kLanes>};
  }
};

// Returns the instruction sets that this processor has, narrowest first.
inline std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets{InstructionSet::of<4>()};
#ifdef __x86_64__
  __builtin_cpu_init();
  // AVX2 implies F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma"))
    return sets;
  sets.push_back(InstructionSet::of<8>());
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    sets.push_back(InstructionSet::of<16>());
#endif
  return sets;
}

inline const std::vector<InstructionSet> kInstructionSets = instruction_sets();

// The program may have been compiled on a processor with wider vectors.
inline Size available(Size wanted) {
  return std::clamp<Size>(wanted, 0, kInstructionSets.size() - 1);
}

inline Size count_of(ffi::ThreadPool& threads) { return std::max<Size>(1, threads.num_threads()); }

inline std::vector<AnyBuffer> buffers_of(const ffi::RemainingRets& results) {
  std::vector<AnyBuffer> buffers;
  for (size_t i = 0; i < results.size(); ++i)
    if (auto result = results.get<AnyBuffer>(i)) buffers.push_back(**result);
  return buffers;
}

inline bool has_shape(Numbers dimensions, std::initializer_list<Size> shape) {
  return std::equal(dimensions.begin(), dimensions.end(), shape.begin(), shape.end());
}

inline ffi::Future refused() {
  return finished(ffi::Error::InvalidArgument("jaxpool's kernel does not fit these buffers"));
}

constexpr Size kMost = Size{1} << 31;  // so that no product of two overflows

inline bool is_in_range(const Axis& axis) {
  for (const Size count : {axis.length, axis.outputs, axis.size, axis.dilation})
    if (count < 1 || count > kMost) return false;
  return 0 <= axis.stride && axis.stride <= kMost && -kMost <= axis.low && axis.low <= kMost &&
         axis.span() <= kMost;
}

}  // namespace jaxpool
