// A stable sort of cells by their keys.
#pragma once

template <class Key>
struct Keyed {
  Key key;  // a signed integer
  uint32_t cell;

  INLINE unsigned digit(unsigned byte) const {
    return static_cast<uint8_t>(key >> 8 * byte) ^ (byte == sizeof(Key) - 1 ? 0x80 : 0);
  }
};

// Moves `kCount` items to where their digits start. It is faster to load them all first.
template <int kCount, class Item>
INLINE void distribute(const Item* from, Item* to, uint32_t* starts, unsigned byte) {
  Item items[kCount];
  uint32_t targets[kCount];
  UNROLL
  for (int i = 0; i < kCount; ++i) items[i] = from[i];
  UNROLL
  for (int i = 0; i < kCount; ++i) targets[i] = starts[items[i].digit(byte)]++;
  UNROLL
  for (int i = 0; i < kCount; ++i) to[targets[i]] = items[i];
}

// Sorts by one byte at a time. Returns whichever of `items` and `spare` then holds the result.
template <class Key>
Keyed<Key>* radix_sort(Keyed<Key>* items, Keyed<Key>* spare, Size count) {
  constexpr unsigned kBytes = sizeof(Key);
  uint32_t tallies[kBytes][256] = {};
  for (Size i = 0; i < count; ++i) {
    const Keyed<Key> item = items[i];
    UNROLL
    for (unsigned byte = 0; byte < kBytes; ++byte) ++tallies[byte][item.digit(byte)];
  }
  UNROLL
  for (unsigned byte = 0; byte < kBytes; ++byte) {
    auto& starts = tallies[byte];
    if (count == 0 || starts[items[0].digit(byte)] == count) continue;  // all have this digit
    uint32_t total = 0;
    for (uint32_t& start : starts) total += std::exchange(start, total);
    Size i = 0;
    for (; i + 4 <= count; i += 4) distribute<4>(items + i, spare, starts, byte);
    for (; i < count; ++i) distribute<1>(items + i, spare, starts, byte);
    std::swap(items, spare);
  }
  return items;
}
