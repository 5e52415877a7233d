// A stable sort of cells by their keys.
#pragma once

template <class Key>
struct Keyed {
  Key key;  // a signed integer
  uint32_t cell;

  INLINE unsigned digit(unsigned place) const {
    return static_cast<uint8_t>(key >> 8 * place) ^ (place == sizeof(Key) - 1 ? 0x80 : 0);
  }
};

// Moves `kCount` items to where their digits start. It is faster to load them all first.
template <int kCount, class Item>
INLINE void distribute(const Item* from, Item* to, uint32_t* starts, unsigned place) {
  Item items[kCount];
  uint32_t targets[kCount];
  UNROLL
  for (int i = 0; i < kCount; ++i) items[i] = from[i];
  UNROLL
  for (int i = 0; i < kCount; ++i) targets[i] = starts[items[i].digit(place)]++;
  UNROLL
  for (int i = 0; i < kCount; ++i) to[targets[i]] = items[i];
}

// Sorts by one byte at a time. Returns whichever of `items` and `spare` then holds the result.
template <class Key>
Keyed<Key>* radix_sort(Keyed<Key>* items, Keyed<Key>* spare, Size count) {
  constexpr unsigned kPlaces = sizeof(Key);
  uint32_t tallies[kPlaces][256] = {};
  for (Size i = 0; i < count; ++i) {
    const Keyed<Key> item = items[i];
    UNROLL
    for (unsigned place = 0; place < kPlaces; ++place) ++tallies[place][item.digit(place)];
  }
  UNROLL
  for (unsigned place = 0; place < kPlaces; ++place) {
    auto& starts = tallies[place];
    if (count == 0 || starts[items[0].digit(place)] == count) continue;  // all have this digit
    uint32_t total = 0;
    for (uint32_t& start : starts) total += std::exchange(start, total);
    Size i = 0;
    for (; i + 4 <= count; i += 4) distribute<4>(items + i, spare, starts, place);
    for (; i < count; ++i) distribute<1>(items + i, spare, starts, place);
    std::swap(items, spare);
  }
  return items;
}
