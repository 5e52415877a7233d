// A set of ranks that finds its n-th. It has a bit for each rank, and a *cursor* that stays at the
// word in which the last search ended, since the next one mostly ends near there.
#pragma once

#include "vectors.h"

// Returns how many of `count` ranks are under `limit`. It reads up to a vector past their end.
INLINE Size count_under(const uint32_t* ranks, Size count, uint32_t limit) {
  if (count == 1) return *ranks < limit;
  Size total = 0;
  for (; count > kLanes; count -= kLanes, ranks += kLanes)
    total += __builtin_popcount(lanes_under(load(ranks), limit));
  return total + __builtin_popcount(lanes_under(load(ranks), limit) & ((1u << count) - 1));
}

class RankSet {
 public:
  // Makes an empty set in `memory` for the ranks up to `last`. About `flips` of them will come or
  // go between two searches, so a search may as well take that many times longer.
  INLINE RankSet(std::vector<uint64_t>& memory, Size last, Size flips) {
    const Size words = last / 64 + 1;
    while (words > 64 * flips * span(levels_)) ++levels_;
    blocks_per_level_ = words / span(1) + 1;
    memory.assign(words + levels_ * blocks_per_level_, 0);
    words_ = memory.data(), blocks_ = words_ + words;
  }

  // Adds `count` ranks if `change` is 1, or removes them if it is -1.
  INLINE void flip(const uint32_t* ranks, Size count, int change) {
    below_ += change * count_under(ranks, count, 64 * cursor_);
    PRAGMA(GCC unroll 4)
    for (Size i = 0; i < count; ++i) words_[ranks[i] / 64] ^= uint64_t{1} << ranks[i] % 64;
    for (int level = 1; level <= levels_; ++level)
      for (Size i = 0; i < count; ++i) block(level, ranks[i] / 64) += change;
  }

  // Returns the rank that has `n` others below it. The set must have one.
  INLINE uint32_t nth(Size n) {
    while (n < below_) skip(-1, below_ - n);
    while (n >= below_ + __builtin_popcountll(words_[cursor_])) skip(1, n - below_);
    return 64 * cursor_ + nth_one(words_[cursor_], n - below_);
  }

 private:
  static constexpr int kBits = 5;

  // A *block* counts the ranks in this many words, so that the cursor can cross a gap in few steps.
  static Size span(int level) { return Size{1} << kBits * level; }

  INLINE uint64_t& block(int level, Size word) {
    return blocks_[(level - 1) * blocks_per_level_ + (word >> kBits * level)];
  }

  // Moves the cursor one `way`, past the largest block with at most `most` ranks, or else a word.
  INLINE void skip(int way, uint64_t most) {
    const Size next = cursor_ - (way < 0);
    Size ranks = __builtin_popcountll(words_[next]);
    int level = 0;
    while (level < levels_ && !(cursor_ & (span(level + 1) - 1)) && block(level + 1, next) <= most)
      ranks = block(++level, next);
    cursor_ += way * span(level), below_ += way * ranks;
  }

  uint64_t *words_, *blocks_;
  int levels_ = 0;
  Size blocks_per_level_, cursor_ = 0, below_ = 0;  // the last counts the ranks before the cursor
};
