// Runs numbered *tasks*, such as tiles, on XLA's threads. Each thread claims a batch at a time.
#pragma once

#include <atomic>

#include "links.h"
#include "xla/ffi/api/ffi.h"

namespace jaxpool {

namespace ffi = xla::ffi;

inline ffi::Future finished(ffi::Error error) {
  ffi::CountDownPromise promise(1);
  ffi::Future future(promise);
  promise.CountDown(std::move(error));
  return future;
}

// Calls `run(tasks, state)` for ranges that make up `[0, count)`, with a state for each thread.
// This thread works too, and waits for no other: whichever ends the last task completes the future.
template <class State, class Run>
ffi::Future in_parallel(ffi::ThreadPool& pool, Size count, Size bytes, Run run) {
  constexpr Size kLeastBytes = 1 << 17, kBatches = 16;  // for each thread
  if (count == 0) return finished(ffi::Error::Success());
  const Size threads =
      std::max<Size>(1, std::min({pool.num_threads(), count, bytes / kLeastBytes}));
  const Size batch = ceil_div(count, threads * kBatches);
  ffi::CountDownPromise promise(count);
  ffi::Future future(promise);
  auto work = [=, next = std::make_shared<std::atomic<Size>>(0)]() mutable {
    State state;
    for (Size first; (first = next->fetch_add(batch)) < count;) {
      const Range tasks{first, std::min(first + batch, count)};
      ffi::Error error;
      try {
        run(tasks, state);
      } catch (const std::bad_alloc&) {
        state = {};
        error = {ffi::ErrorCode::kResourceExhausted, "jaxpool is out of memory"};
      }
      promise.CountDown(tasks.size(), error);
    }
  };
  for (Size thread = 1; thread < threads; ++thread) pool.Schedule(decltype(work)(work));
  work();
  return future;
}

}  // namespace jaxpool
